// One press of Speak, from the request to the last sound.
import { Player } from "./player.js";
import { Recording, SAMPLE_RATE } from "./recording.js";
import { Stream } from "./stream.js";
import { Words } from "./words.js";

const LIGHT_MS = 30;

export class Turn {
  state = "Waiting…";
  error;
  firstAudioMs;
  secondsToSave = 0;
  isOver = false;

  #recording = new Recording();
  #words = new Words();
  #player = new Player(this.#recording, (error) => this.#cannotPlay(error));
  #timer = setInterval(() => this.#advance(), LIGHT_MS);
  #onChange;
  #stream;
  #sentAt;
  #hasAllAudio = false;
  #isCutShort = false;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  start(key, settings, text) {
    this.#stream = new Stream(key, settings, text, {
      sent: () => (this.#sentAt = performance.now()),
      audio: (bytes) => this.#add(bytes),
      word: (word) => this.#words.add(word),
      end: (error) => this.#end(error),
    });
  }

  abandon() {
    this.#finish("Not spoken", 0);
  }

  interrupt() {
    if (this.isOver) return;
    const { played } = this.#player;
    this.#finish(`Interrupted at ${duration(played)}`, played);
  }

  asWav() {
    return this.#recording.asWav(this.secondsToSave);
  }

  get #received() {
    return this.#recording.samples / SAMPLE_RATE;
  }

  #add(bytes) {
    this.#recording.add(bytes);
    this.#player.fill();
    if (this.firstAudioMs !== undefined) return;
    this.firstAudioMs = performance.now() - this.#sentAt;
    this.state = "Speaking";
    this.#onChange();
  }

  // After an error, the audio that has arrived still plays.
  #end(error) {
    this.error = error;
    this.#hasAllAudio = true;
    this.#isCutShort = Boolean(error);
    this.secondsToSave = this.#received;
    if (error) this.state = `Speaking the ${duration(this.#received)} that arrived`;
    this.#advance();
    if (!this.isOver) this.#onChange();
  }

  #cannotPlay(error) {
    const { played } = this.#player;
    this.error = `The browser could not play the audio: ${error.message}`;
    this.#finish(`Cut short at ${duration(played)}`, played);
  }

  #advance() {
    const { played } = this.#player;
    if (!this.#hasAllAudio || played < this.#received) this.#words.light(played);
    else if (this.#isCutShort) this.#finish(played ? `Cut short at ${duration(played)}` : "Not spoken", played);
    else this.#finish(played ? `Spoke ${duration(played)}` : "There was nothing to say", played, Infinity);
  }

  #finish(state, played, heardUntil = played) {
    clearInterval(this.#timer);
    this.#stream?.cancel(played);
    this.#player.stop();
    this.#words.finish(heardUntil);
    Object.assign(this, { state, secondsToSave: played, isOver: true });
    this.#onChange();
  }
}

export function duration(seconds) {
  const whole = Math.round(seconds);
  return whole < 60 ? `${seconds.toFixed(1)} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`;
}
