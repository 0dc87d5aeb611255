// Addresses are relative, so that the page also works behind a proxy's path prefix.
import { Player } from "./player.js";

const STATUS_MS = 1000;
const HIGHLIGHT_MS = 30;
const $ = (id) => document.getElementById(id);

let socket; // a promise of one that is ready
let turn; // what is being spoken
let turns = 0;
let hasVoices = false;

async function get(path) {
  const key = $("key").value.trim();
  // Not in the query, which proxies log. A header holds bytes, so the key goes as UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  const response = await fetch(path, { headers: key ? { Authorization: `Bearer ${bytes}` } : {} });
  if (response.status === 401) {
    $("key-field").hidden = false;
    throw new Error(key ? "That API key is wrong." : "This server needs its API key.");
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

async function loadVoices() {
  const { voices } = await get("v1/voices");
  const chosen = $("voice").value;
  const names = voices.map((voice) => voice.name);
  if (names.join("\n") !== [...$("voice").options].map((option) => option.value).join("\n")) {
    $("voice").replaceChildren(...voices.map((voice) => new Option(voice.name, voice.name, false, voice.default)));
    if (names.includes(chosen)) $("voice").value = chosen;
  }
  if (!hasVoices) $("error").textContent = "";
  hasVoices = true;
}

async function showStatus() {
  try {
    const { slots, queued, workers } = await get("v1/status");
    $("slots").textContent = `${slots.used} of ${slots.total}${queued ? `, ${queued} waiting` : ""}`;
    $("model").textContent = `${workers[0].model} on ${workers[0].device}`;
  } catch {
    $("slots").textContent = "no server";
  }
}

function connect() {
  return new Promise((resolve, reject) => {
    const url = new URL("v1/stream", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    url.search = new URLSearchParams({ wire: "json", api_key: $("key").value.trim() });
    const opened = new WebSocket(url);
    opened.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "ready") resolve(opened);
      else if (turn && message.context === turn.context) receive(message);
    };
    opened.onclose = () => {
      socket = undefined;
      reject(new Error("The server refused the connection: it may be full."));
      if (turn?.socket && !turn.generated) fail(new Error("The connection was lost."));
    };
  });
}

function send(message) {
  turn.socket.send(JSON.stringify({ ...message, context: turn.context }));
}

async function speak() {
  interrupt();
  for (const id of ["error", "words"]) $(id).replaceChildren();
  $("first-audio").textContent = "–";
  $("state").textContent = "Waiting…";
  $("stop").disabled = false;
  const mine = (turn = { context: ++turns, player: new Player(), words: [], next: 0 });
  try {
    await loadVoices(); // A browser does not say why a websocket was refused, and this does.
    mine.socket = await (socket ??= connect());
  } catch (error) {
    if (turn === mine) fail(error);
  }
  if (turn !== mine) return;
  turn.askedAt = performance.now();
  const language = $("language").value === "voice" ? null : $("language").value;
  const settings = { voice: $("voice").value, language, speed: $("speed").valueAsNumber };
  send({ type: "open", ...settings });
  send({ type: "text", text: $("text").value });
  send({ type: "end" });
}

function receive(message) {
  if (message.type === "audio") {
    if (!turn.player.received) {
      $("first-audio").textContent = `${Math.round(performance.now() - turn.askedAt)} ms`;
      $("state").textContent = "Speaking";
      showStatus();
    }
    turn.player.add(message.data);
  } else if (message.type === "word") {
    const span = Object.assign(document.createElement("span"), { textContent: message.text, title: message.spoken });
    $("words").append(span, " ");
    turn.words.push({ ...message, span });
  } else if (message.type === "done") {
    turn.generated = true;
  } else if (message.type === "error") {
    fail(new Error(message.message));
  }
}

function highlight() {
  if (!turn) return;
  const { played, received } = turn.player;
  const over = turn.generated && played >= received;
  for (let word; (word = turn.words[turn.next]) && (over || word.start_s < played); turn.next++) {
    word.span.className = over || word.stop_s <= played ? "heard" : "now";
    if (word.span.className === "now") break;
  }
  if (over) finish(received ? `Spoke ${received.toFixed(1)} s` : "There was nothing to say");
}

function interrupt() {
  if (!turn) return;
  const { played } = turn.player;
  if (turn.socket && !turn.generated) send({ type: "cancel", played_s: played });
  finish(`Interrupted at ${played.toFixed(1)} s`);
}

function fail(error) {
  if (turn) finish("");
  $("error").textContent = error instanceof TypeError ? "Cannot reach the server." : error.message;
}

function finish(state) {
  const { played } = turn.player;
  for (const word of turn.words.slice(turn.next)) {
    word.span.className = (word.start_s + word.stop_s) / 2 <= played ? "heard" : "cut";
  }
  turn.player.stop();
  turn = undefined;
  $("stop").disabled = true;
  $("state").textContent = state;
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  speak();
};
$("stop").onclick = interrupt;
$("key").onchange = () => loadVoices().catch(fail);
$("speed").oninput = () => ($("speed-value").value = $("speed").value);
document.onkeydown = ({ key, ctrlKey, metaKey }) => {
  if (key === "Escape") interrupt();
  if (key === "Enter" && (ctrlKey || metaKey)) speak();
};

showStatus();
loadVoices().catch(fail);
setInterval(showStatus, STATUS_MS);
setInterval(highlight, HIGHLIGHT_MS);
