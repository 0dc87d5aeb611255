// One text on its way through /v1/stream. Each has its own socket, so none is left to go stale between turns.
import { NoAnswer, PATIENCE_MS, ask } from "./http.js";

const SPEECH = "speech";
const PROBE = "probe";

export class Stream {
  #socket;
  #listener;
  #timer;
  #isReady = false;
  #isOver = false;

  // `listener` has sent(), audio(bytes), word(message) and end(error), where `error` is a message or undefined.
  constructor(key, settings, text, listener) {
    const url = new URL("v1/stream", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    url.search = new URLSearchParams({ wire: "json", api_key: key });
    this.#listener = listener;
    this.#socket = new WebSocket(url);
    this.#socket.onmessage = ({ data }) => {
      this.#wait(() => this.#probe());
      this.#receive(JSON.parse(data), settings, text);
    };
    this.#socket.onclose = async ({ reason }) => {
      clearTimeout(this.#timer);
      if (!this.#isReady) this.#end(await whyRefused(key));
      else this.#end(reason ? `The connection was closed: ${reason}.` : "The connection was lost.");
    };
    this.#wait(() => this.#giveUp());
  }

  cancel(playedSeconds) {
    if (this.#isReady && !this.#isOver) this.#send(SPEECH, { type: "cancel", played_s: playedSeconds });
    this.#close();
  }

  #receive(message, settings, text) {
    if (message.context === PROBE) return;
    if (message.type === "ready") {
      this.#isReady = true;
      this.#listener.sent();
      this.#send(SPEECH, { type: "open", ...settings }, { type: "text", text }, { type: "end" });
    } else if (message.type === "audio") {
      this.#listener.audio(decode(message.data));
    } else if (message.type === "word") {
      this.#listener.word(message);
    } else if (message.type === "done") {
      this.#end();
    } else if (message.type === "error") {
      this.#end(`The server could not speak: ${message.message}`);
    }
  }

  // Silence may be a queue or a voice's download, or it may be a hang. A page cannot ping, but a server that
  // is alive answers a cancel at once.
  #probe() {
    this.#send(PROBE, { type: "open" }, { type: "cancel" });
    this.#wait(() => this.#giveUp());
  }

  #giveUp() {
    this.#end("The server stopped answering.");
  }

  #wait(then) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(then, PATIENCE_MS);
  }

  #send(context, ...messages) {
    for (const message of messages) this.#socket.send(JSON.stringify({ ...message, context }));
  }

  #end(error) {
    if (this.#isOver) return;
    this.#close();
    this.#listener.end(error);
  }

  #close() {
    this.#isOver = true;
    clearTimeout(this.#timer);
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }
}

async function whyRefused(key) {
  try {
    const { reason } = await ask("playground/socket/refusal", key);
    if (reason) return `The server refused the connection: ${reason}.`;
    return "The server has room, but its websocket did not open. If that happens again, check any proxy on the way.";
  } catch (error) {
    return error instanceof NoAnswer ? error.message : `The server refused the connection: ${error.message}.`;
  }
}

function decode(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}
