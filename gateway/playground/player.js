// Plays frames back to back, and knows how much of them has been heard.

const SAMPLE_RATE = 24000;
const JITTER_SECONDS = 0.06;
const FADE_SECONDS = 0.02;

// At the stream's own rate: the browser would resample each frame on its own, with a click at every join.
let audio;

export class Player {
  #gain;
  #frames = []; // {at, offset, duration} of each that has not finished playing
  #endsAt = 0;
  received = 0;

  constructor() {
    audio ??= new AudioContext({ sampleRate: SAMPLE_RATE });
    audio.resume();
    this.#gain = new GainNode(audio);
    this.#gain.connect(audio.destination);
  }

  add(base64) {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const samples = Float32Array.from(new Int16Array(bytes.buffer), (sample) => sample / 32768);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: SAMPLE_RATE });
    buffer.copyToChannel(samples, 0);
    if (this.#endsAt <= audio.currentTime) {
      this.#endsAt = Math.ceil((audio.currentTime + JITTER_SECONDS) * SAMPLE_RATE) / SAMPLE_RATE;
    }
    const source = new AudioBufferSourceNode(audio, { buffer });
    source.connect(this.#gain);
    source.start(this.#endsAt);
    this.#frames.push({ at: this.#endsAt, offset: this.received, duration: buffer.duration });
    this.#endsAt += buffer.duration;
    this.received += buffer.duration;
  }

  get played() {
    const now = audio.currentTime;
    while (this.#frames.length && this.#frames[0].at + this.#frames[0].duration <= now) this.#frames.shift();
    const [frame] = this.#frames;
    return frame ? frame.offset + Math.max(0, now - frame.at) : this.received;
  }

  stop() {
    this.#gain.gain.setTargetAtTime(0, audio.currentTime, FADE_SECONDS / 4);
    setTimeout(() => this.#gain.disconnect(), 5000 * FADE_SECONDS);
  }
}
