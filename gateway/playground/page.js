// Joins the form, the header and the buttons to the server and the turn that is being spoken.
import { chosenModel, chosenVoice, onChoice, showChoices } from "./choices.js";
import { look, tryKeyAgain } from "./server.js";
import { Turn, duration } from "./turn.js";

const LOOK_MS = 2000;
const $ = (id) => document.getElementById(id);
const key = () => $("key").value.trim();

let view = {}; // of the server
let turn; // the latest
let looksBegun = 0;
let lookShown = 0;

async function refresh() {
  const [number, usedKey, model] = [++looksBegun, key(), chosenModel()];
  const seen = await look(usedKey, model);
  if (number < lookShown) return;
  if (usedKey !== key() || model !== chosenModel()) return refresh();
  const voiceProblem = showChoices(seen);
  seen.problem ??= voiceProblem;
  // The trouble that ended the turn is over.
  if (turn && view.problem && !seen.problem) turn.error = undefined;
  [view, lookShown] = [seen, number];
  show();
}

async function watch() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(watch, LOOK_MS);
  }
}

function show() {
  const { state, problem, model, slots } = view;
  write("server", state ?? "–");
  $("server").classList.toggle("unready", Boolean(problem) && !view.voices);
  write("running", model ? `${model.name} on ${model.devices.join(", ")}` : "–");
  write("slots", slots ? `${slots.used} of ${slots.total}` : "–");
  $("slots-field").hidden = view.hasSlots === false;
  if (view.needsKey) $("key-field").hidden = false;
  write("error", problem ?? turn?.error ?? "");
  write("first-audio", turn?.firstAudioMs === undefined ? "–" : `${Math.round(turn.firstAudioMs)} ms`);
  write("state", turn?.state ?? "");
  write("save", turn?.secondsToSave ? `Save ${duration(turn.secondsToSave)}` : "Save");
  $("save").disabled = !turn?.secondsToSave;
  $("stop").disabled = !turn || turn.isOver;
}

// A screen reader would read out the same text again.
function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

async function speak() {
  turn?.interrupt();
  const mine = (turn = new Turn(() => {
    show();
    refresh();
  }));
  show();
  tryKeyAgain();
  await refresh();
  if (mine.isOver) return;
  if (view.problem) return mine.abandon();
  const model = view.model.name;
  const language = $("language").value === "voice" ? null : $("language").value;
  mine.start(key(), { model, voice: chosenVoice(model), language, speed: $("speed").valueAsNumber }, $("text").value);
}

let saved; // The browser may still be writing it, so it is let go only at the next save.
function save() {
  if (saved) URL.revokeObjectURL(saved);
  saved = URL.createObjectURL(turn.asWav());
  Object.assign(document.createElement("a"), { href: saved, download: "speech.wav" }).click();
}

function showSpeed() {
  write("speed-value", `${$("speed").value}×`);
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  speak();
};
$("stop").onclick = () => turn.interrupt();
$("save").onclick = save;
$("key").onchange = refresh;
$("speed").oninput = showSpeed;
onChoice(refresh);
document.onkeydown = ({ key, ctrlKey, metaKey, repeat }) => {
  if (key === "Escape") turn?.interrupt();
  if (key === "Enter" && (ctrlKey || metaKey) && !repeat) speak();
};
document.onvisibilitychange = () => document.hidden || refresh();
// After Back, the browser restores the slider with no event, and may do so just after this one.
window.onpageshow = () => setTimeout(showSpeed);
window.onpagehide = () => turn?.interrupt();

$("no-script").remove();
$("speak").disabled = false;
show();
watch();
