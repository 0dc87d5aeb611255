// Shows a turn's words, lights the one that is being spoken, and keeps it in view.

// Laying out a whole book, or one endless paragraph, would hold up the page.
const WORDS_AHEAD = 300;
const PARAGRAPH_WORDS = 200; // It ends at the next sentence, or else at twice as many.
const READER_MS = 4000; // For this long after the reader scrolls, the box stays where it is.

const box = document.getElementById("words");
let scrolledAt = -Infinity;
for (const type of ["wheel", "touchmove", "pointerdown", "keydown"]) {
  box.addEventListener(type, () => (scrolledAt = performance.now()), { passive: true });
}

export class Words {
  #words = [];
  #spans = [];
  #next = 0; // the first that is not over
  #paragraph;
  // The page itself moves only while the box grows, so that the form can still be used.
  #growth = new ResizeObserver(() => box.scrollIntoView({ block: "nearest" }));

  constructor() {
    box.replaceChildren();
    this.#growth.observe(box);
  }

  add(word) {
    this.#words.push(word);
  }

  light(played) {
    for (let word; (word = this.#words[this.#next]) && word.start_s < played; this.#next++) {
      const span = this.#span(this.#next);
      if (word.stop_s > played) {
        if (span.className !== "now") follow(Object.assign(span, { className: "now" }));
        break;
      }
      span.className = "heard";
    }
    this.#span(this.#next + WORDS_AHEAD);
  }

  // As on the server, a word counts as heard once half of it has played.
  finish(played) {
    this.light(played);
    for (let index = this.#next; index < this.#spans.length; index++) {
      const { start_s, stop_s } = this.#words[index];
      this.#spans[index].className = (start_s + stop_s) / 2 <= played ? "heard" : "cut";
    }
    this.#growth.disconnect();
  }

  // It first shows the words up to that one.
  #span(index) {
    while (this.#spans.length <= Math.min(index, this.#words.length - 1)) {
      const { text, spoken } = this.#words[this.#spans.length];
      const span = Object.assign(document.createElement("span"), { textContent: text, title: spoken });
      this.#paragraph ??= box.appendChild(Object.assign(document.createElement("p"), { dir: "auto" }));
      this.#paragraph.append(span, " ");
      this.#spans.push(span);
      const most = /[.!?。]$/.test(text) ? PARAGRAPH_WORDS : 2 * PARAGRAPH_WORDS;
      if (this.#paragraph.childElementCount >= most) this.#paragraph = undefined;
    }
    return this.#spans[index];
  }
}

function follow(span) {
  if (performance.now() - scrolledAt < READER_MS) return;
  const top = span.offsetTop - box.scrollTop;
  const room = box.clientHeight - span.offsetHeight;
  if (top < 0 || top > 0.8 * room) box.scrollTop = span.offsetTop - Math.max(0, 0.2 * room);
}
