// A turn's audio, as 16-bit samples. Hours of it may arrive in minutes, so all but the latest goes into a Blob,
// which the browser can keep on disk.

export const SAMPLE_RATE = 24000;
const RECENT_BYTES = 2 ** 20;

export class Recording {
  #stored = new Blob();
  #recent = new Uint8Array(RECENT_BYTES);
  #recentBytes = 0;

  get samples() {
    return (this.#stored.size + this.#recentBytes) / 2;
  }

  add(bytes) {
    if (this.#recentBytes + bytes.length > RECENT_BYTES) {
      this.#stored = new Blob([this.#whole(), bytes]);
      this.#recentBytes = 0;
    } else {
      this.#recent.set(bytes, this.#recentBytes);
      this.#recentBytes += bytes.length;
    }
  }

  // Gives at least one sample from `start` on, and at most `count`.
  async read(start, count) {
    const [from, to, stored] = [2 * start, 2 * (start + count), this.#stored.size];
    if (from < stored) return new Int16Array(await this.#stored.slice(from, to).arrayBuffer());
    return new Int16Array(this.#recent.buffer.slice(from - stored, Math.min(to - stored, this.#recentBytes)));
  }

  asWav(seconds) {
    const data = this.#whole().slice(0, 2 * Math.round(seconds * SAMPLE_RATE));
    const format = [Uint16Array.of(1, 1), Uint32Array.of(SAMPLE_RATE, 2 * SAMPLE_RATE), Uint16Array.of(2, 16)];
    const chunk = (name, body) => new Blob([name, Uint32Array.of(body.size), body], { type: "audio/wav" });
    return chunk("RIFF", new Blob(["WAVE", chunk("fmt ", new Blob(format)), chunk("data", data)]));
  }

  #whole() {
    return new Blob([this.#stored, this.#recent.subarray(0, this.#recentBytes)]);
  }
}
