// The answers on show. They are kept by question, so one customer's data never stands under another's id.

import { html } from "./vendor/lit-html.js";

const answers = new Map();
const asked = new Set();
const REST_FACTOR = 10; // a question that took long is repeated less often

/** Dispatches "change" when an answer has arrived. */
export const answerEvents = new EventTarget();

/** Shows `template(await load(question))`, or that it is loading or has failed. */
export function answer(load, question, template, { refreshSeconds = 0 } = {}) {
  const key = `${load.name} ${JSON.stringify(question)}`;
  asked.add(key);
  if (!answers.has(key)) {
    answers.set(key, { load: () => load(question), refreshSeconds });
    update(answers.get(key));
  }
  const { value, error } = answers.get(key);
  const failure = error ? html`<p class="note failure" role="alert">${error.message}</p>` : "";
  const waiting = error ? "" : html`<p class="note">Loading…</p>`;
  const content = value === undefined ? waiting : template(value);
  return html`${failure}<div tabindex="-1" class=${error ? "stale" : ""}>${content}</div>`;
}

/** Call this after drawing. It forgets the answers that the drawing did not ask for. */
export function forgetUnasked() {
  for (const key of answers.keys()) if (!asked.has(key)) answers.delete(key);
  asked.clear();
}

/** Asks again what is on show. An answer is dropped if `isWanted()` is false when it arrives. */
export function refreshAnswers(isWanted) {
  for (const entry of answers.values()) if (performance.now() >= entry.due) update(entry, isWanted);
}

async function update(entry, isWanted = () => true) {
  const began = performance.now();
  entry.due = Infinity;
  const outcome = await entry.load().then((value) => ({ value, error: null }), (error) => ({ error }));
  const rest = Math.max(REST_FACTOR * (performance.now() - began), 1000 * entry.refreshSeconds);
  entry.due = outcome.error ? 0 : began + rest;
  if (!isWanted()) return;
  Object.assign(entry, outcome);
  answerEvents.dispatchEvent(new Event("change"));
}
