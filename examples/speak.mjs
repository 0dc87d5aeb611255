// Speaks standard input into a WAV file as the text arrives, and prints each word with its time.
//
//   echo "That is 4.75 in all." | node examples/speak.mjs speech.wav [VOICE]
import { writeFileSync } from "node:fs";

const SAMPLE_RATE = 24000;
process.on("uncaughtException", (error) => fail(error.message));
const [file, voice] = process.argv.slice(2);
if (!file) fail("usage: node speak.mjs FILE.wav [VOICE] < TEXT");

const address = process.env.VOXTICK_URL ?? "127.0.0.1:8080";
const server = address.includes("://") ? address : `ws://${address}`;
const query = new URLSearchParams({ wire: "json", api_key: process.env.VOXTICK_API_KEY ?? "" });
const socket = new WebSocket(`${server.replace(/\/$/, "")}/v1/stream?${query}`);
const send = (message) => socket.send(JSON.stringify({ context: "turn", ...message }));
const frames = [];

socket.onmessage = async ({ data }) => {
  const message = JSON.parse(data);
  if (message.type === "ready") {
    // Nobody listens to a file as it is made. Leave out `background` if you play the audio.
    send({ type: "open", voice, sample_rate: SAMPLE_RATE, background: true });
    // The text may be cut anywhere, so a language model's deltas can go out as they come.
    for await (const text of process.stdin.setEncoding("utf8")) send({ type: "text", text });
    send({ type: "end" });
  } else if (message.type === "audio") {
    frames.push(Buffer.from(message.data, "base64"));
  } else if (message.type === "word") {
    console.log(`${message.start_s.toFixed(2)}\t${message.text}`);
  } else if (message.type === "error") {
    fail(`${message.code}: ${message.message}`);
  } else if (message.type === "done") {
    socket.onclose = socket.onerror = null;
    socket.close();
    writeFileSync(file, wav(Buffer.concat(frames)));
  }
};
// A WebSocket does not tell why it was refused.
socket.onerror = socket.onclose = ({ reason }) =>
  fail(reason || `no connection to ${server}: the server may be down or full, or need VOXTICK_API_KEY`);

function wav(samples) {
  const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part.buffer ?? part)));
  const chunk = (name, body) => Buffer.concat([bytes(name, Uint32Array.of(body.length)), body]);
  // One channel of 16-bit PCM.
  const format = bytes(Uint16Array.of(1, 1), Uint32Array.of(SAMPLE_RATE, 2 * SAMPLE_RATE), Uint16Array.of(2, 16));
  return chunk("RIFF", Buffer.concat([bytes("WAVE"), chunk("fmt ", format), chunk("data", samples)]));
}

function fail(message) {
  console.error(message);
  process.exit(1);
}
