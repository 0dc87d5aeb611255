// The lists of models and voices. They follow the server, but a choice is never swapped for another.

const FEW_REJECTED = 5; // More than these start folded away.
const $ = (id) => document.getElementById(id);

// A browser cannot restore a list that a script fills, so the choices are kept in the page's history entry.
let model = history.state?.model; // Until the user chooses one, the server's default is used.
const voiceOfModel = new Map(history.state?.voices);
const shown = new Map(); // what each list was last made from

export const chosenModel = () => model;
export const chosenVoice = (model) => voiceOfModel.get(model);

export function onChoice(listener) {
  $("model").onchange = () => {
    model = $("model").value;
    showVoices([], []);
    remember();
  };
  $("voice").onchange = () => {
    voiceOfModel.set($("model").value, $("voice").value);
    remember();
  };

  function remember() {
    history.replaceState({ model, voices: [...voiceOfModel] }, "");
    listener();
  }
}

// Returns what is wrong with the chosen voice, if anything is.
export function showChoices(view) {
  if (!view.models) return;
  fill($("model"), view.models, model ?? view.model?.name, "not loaded");
  if (!view.voices) return showVoices([], []);
  const { name } = view.model;
  const voice = voiceOfModel.get(name) ?? (view.voices.find((each) => each.default) ?? view.voices[0])?.name;
  voiceOfModel.set(name, voice);
  showVoices(view.voices, view.rejected, voice);
  if (!view.voices.length) return `The model “${name}” has no voices.`;
  if (!view.voices.some((each) => each.name === voice)) return `The voice “${voice}” is gone. Choose another.`;
}

function showVoices(voices, rejected, chosen) {
  fill($("voice"), voices, chosen, "gone");
  const details = $("rejected");
  if (!hasChanged(details, rejected)) return;
  if (details.hidden) details.open = rejected.length <= FEW_REJECTED;
  details.hidden = !rejected.length;
  const count = rejected.length === 1 ? "1 voice file was" : `${rejected.length} voice files were`;
  details.querySelector("summary").textContent = `${count} rejected`;
  replaceChildren(details.querySelector("ul"), rejected, ({ file, reason }) =>
    Object.assign(document.createElement("li"), { textContent: `${file}: ${reason}` }),
  );
}

function fill(select, entries, chosen, absence) {
  const options = entries.map(({ name }) => [name, name]);
  if (chosen && !entries.some(({ name }) => name === chosen)) options.unshift([`${chosen} (${absence})`, chosen]);
  if (hasChanged(select, options)) replaceChildren(select, options, ([text, value]) => new Option(text, value));
  if (select.value !== (chosen ?? "")) select.value = chosen;
}

// Rebuilding a list would close it, or lose the reader's place in it.
function hasChanged(element, content) {
  const before = shown.get(element);
  shown.set(element, JSON.stringify(content));
  return shown.get(element) !== before;
}

function replaceChildren(element, entries, makeChild) {
  const children = new DocumentFragment();
  for (const entry of entries) children.append(makeChild(entry));
  element.replaceChildren(children);
}
