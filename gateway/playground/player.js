// Plays a recording while it grows, and knows how much of it has been heard.
import { SAMPLE_RATE } from "./recording.js";

const JITTER_SECONDS = 0.06;
const FADE_SECONDS = 0.02;
// The browser visits every scheduled piece for each block that it plays, so thousands would slow the sound.
const AHEAD_SECONDS = 3;
const PIECE_SAMPLES = SAMPLE_RATE / 2;

// At the stream's own rate: the browser would resample each piece on its own, with a click at every join.
let audio;

export class Player {
  #recording;
  #onError;
  #gain;
  #pieces = []; // {at, offset, length} of each that has not finished playing, in samples
  #scheduled = 0;
  #endsAt = 0;
  #isFilling = false;
  #isStopped = false;

  // A browser lets sound start only in answer to a click or a key, so make it then.
  constructor(recording, onError) {
    audio ??= new AudioContext({ sampleRate: SAMPLE_RATE });
    audio.resume();
    this.#recording = recording;
    this.#onError = onError;
    this.#gain = new GainNode(audio);
    this.#gain.connect(audio.destination);
  }

  // Call it when the recording has grown.
  async fill() {
    if (this.#isFilling) return;
    this.#isFilling = true;
    try {
      while (this.#wantsMore()) this.#schedule(await this.#recording.read(this.#scheduled, PIECE_SAMPLES));
    } catch (error) {
      if (!this.#isStopped) this.#onError(error);
    }
    this.#isFilling = false;
  }

  get played() {
    const now = audio.currentTime * SAMPLE_RATE;
    while (this.#pieces.length && this.#pieces[0].at + this.#pieces[0].length <= now) this.#pieces.shift();
    const [piece] = this.#pieces;
    return (piece ? piece.offset + Math.max(0, now - piece.at) : this.#scheduled) / SAMPLE_RATE;
  }

  stop() {
    this.#isStopped = true;
    this.#gain.gain.setTargetAtTime(0, audio.currentTime, FADE_SECONDS / 4);
    setTimeout(() => this.#gain.disconnect(), 5000 * FADE_SECONDS);
  }

  #wantsMore() {
    const ahead = this.#endsAt / SAMPLE_RATE - audio.currentTime;
    return !this.#isStopped && this.#scheduled < this.#recording.samples && ahead < AHEAD_SECONDS;
  }

  #schedule(samples) {
    const { length } = samples;
    const buffer = new AudioBuffer({ length, sampleRate: SAMPLE_RATE });
    const channel = buffer.getChannelData(0);
    for (let index = 0; index < length; index++) channel[index] = samples[index] / 32768;
    if (this.#endsAt <= audio.currentTime * SAMPLE_RATE) {
      this.#endsAt = Math.ceil((audio.currentTime + JITTER_SECONDS) * SAMPLE_RATE);
    }
    const source = new AudioBufferSourceNode(audio, { buffer });
    source.connect(this.#gain);
    source.onended = () => this.fill(); // A timer would be slowed in a hidden tab.
    source.start(this.#endsAt / SAMPLE_RATE);
    this.#pieces.push({ at: this.#endsAt, offset: this.#scheduled, length });
    this.#endsAt += length;
    this.#scheduled += length;
  }
}
