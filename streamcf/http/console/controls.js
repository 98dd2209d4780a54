// The parts that several pages use: lists, paging, text fields and the model chooser.

import { html } from "./vendor/lit-html.js";
import { repeat } from "./vendor/directives/repeat.js";
import { address, go, link } from "./address.js";
import { monitor } from "./monitor.js";

export const settings = await (await fetch("console/settings.json")).json();

const TYPING_PAUSE_MS = 200;

export const note = (text) => html`<p class="note">${text}</p>`;

/** A row keeps its elements for as long as its key stays. Equal keys are told apart by their order. */
export function rows(values, keyOf, template) {
  const seen = new Map();
  const uniqueKey = (value) => {
    const key = JSON.stringify(keyOf(value));
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return `${key} ${seen.get(key)}`;
  };
  return repeat(values, uniqueKey, template);
}

/** The page of a list that the address names. It asks for one more row, to learn if another page follows. */
export function paging(wantedSize) {
  const size = Math.max(1, Math.min(wantedSize, settings.max_n - 1));
  const offset = Math.max(0, parseInt(address().get("offset")) || 0);
  const n = Math.min(size + 1, settings.max_n);
  return {
    question: { n, offset },
    shown: (found) => found.slice(0, size),
    links: (found) => html`<nav class="pager" aria-label="More rows" ?hidden=${!offset && found.length < n}>
      <a href=${link({ offset: Math.max(0, offset - size) })} ?hidden=${!offset}>← Previous</a>
      <span>${found.length ? `${offset + 1} to ${offset + Math.min(size, found.length)}` : ""}</span>
      <a href=${link({ offset: offset + size })} ?hidden=${found.length < n}>Next →</a>
    </nav>`,
  };
}

let typing;

/** A text field that is kept in the address under `name`. */
export function field(name, label) {
  const commit = (input) => input.isConnected && go({ [name]: input.value }, `typing ${name}`);
  const onInput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(commit, TYPING_PAUSE_MS, target);
  };
  const value = address().get(name) ?? "";
  return html`<input type="search" placeholder=${label} aria-label=${label} maxlength="512" autocomplete="off"
    autocapitalize="off" spellcheck="false" .value=${value} @input=${onInput}>`;
}

export function checkbox(name, label) {
  const onChange = ({ target }) => go({ [name]: target.checked && "true" });
  return html`<label class="check"><input type="checkbox" .checked=${address().has(name)} @change=${onChange}>${label}</label>`;
}

export function modelChooser() {
  const chosen = address().get("model") ?? "";
  const names = new Set(["", ...Object.keys(monitor.status.models), chosen]);
  const option = (name) => html`<option value=${name} .selected=${name === chosen}>${name || "default"}</option>`;
  return html`<label class="model">Model
    <select @change=${({ target }) => go({ model: target.value })}>${rows([...names], String, option)}</select>
  </label>`;
}
