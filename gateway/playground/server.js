// Finds out what state the server is in, and which models and voices it has.
import { NoAnswer, Refused, ask } from "./http.js";

let isStatusBlocked = false; // A load balancer blocks it, because it speaks of one server among several.
let refusedKey; // The server logs each refusal, so a wrong key is not sent over and over.

export function tryKeyAgain() {
  refusedKey = undefined;
}

// Returns {state, problem, needsKey, hasSlots, models, model, slots, voices, rejected}, as far as they are known.
// `problem` says what stands in the way of speech. Without `wanted`, `model` is the server's default.
export async function look(key, wanted) {
  const view = {};
  try {
    Object.assign(view, await examine(view, key, wanted));
  } catch (error) {
    Object.assign(view, explain(error, key));
  }
  refusedKey = view.needsKey ? key : undefined;
  return { ...view, hasSlots: !isStatusBlocked };
}

// It fills in `view` as it goes, so that what it has learnt outlasts a request that fails.
async function examine(view, key, wanted) {
  const status = await statusOrReadiness();
  const workers = status?.workers ?? [];
  if (status?.draining) return { state: "Stopping", problem: "The server is shutting down." };
  if (workers.length && workers.every(({ state }) => state === "loading")) return loading(workers[0].model);
  if (key === refusedKey) throw new Refused(401);

  const models = (await ask("v1/models", key)).data.filter(({ codec }) => !codec);
  const model = wanted ? models.find(({ name }) => name === wanted) : (models.find((each) => each.default) ?? models[0]);
  Object.assign(view, { models, model });
  if (!model) return withoutModel(workers, wanted);

  const { voices, rejected } = await ask(`v1/voices?${new URLSearchParams({ model: model.name })}`, key);
  Object.assign(view, { voices, rejected });
  if (!status) return { state: "Ready" };

  const own = workers.filter((worker) => worker.model === model.name);
  const serving = own.filter(({ state }) => state === "serving");
  if (!serving.length && own.some(({ state }) => state === "restarting")) {
    return { state: "Restarting", problem: `The model “${model.name}” has stopped, and is being restarted.` };
  }
  const sum = (field) => serving.reduce((total, worker) => total + worker.slots[field], 0);
  const state = status.queued ? `Busy, ${status.queued} waiting` : "Ready";
  return { state, slots: { used: sum("used"), total: sum("total") } };
}

async function statusOrReadiness() {
  try {
    if (!isStatusBlocked) return await ask("v1/status");
  } catch (error) {
    if (error.status !== 403) throw error;
    isStatusBlocked = true;
  }
  await ask("readyz");
}

function loading(name) {
  return { state: "Loading", problem: `The server is loading the model “${name}”.` };
}

function withoutModel(workers, wanted) {
  const coming = workers.find(({ model, state }) => state === "loading" && (!wanted || model === wanted));
  if (coming) return loading(coming.model);
  const problem = wanted ? `The model “${wanted}” is no longer loaded.` : "The server has no model that speaks text.";
  return { state: "No model", problem };
}

function explain(error, key) {
  if (error instanceof NoAnswer) {
    return { state: error.timedOut ? "Not answering" : "Unreachable", problem: error.message };
  }
  if (error.status === 401) {
    const problem = key ? "That API key is wrong." : "This server needs its API key.";
    return { state: "Needs a key", problem, needsKey: true };
  }
  return { state: "Not ready", problem: `The server is not ready: ${error.message}.` };
}
