// A ranked list, with the score and the reasons of each result.

import { html } from "./vendor/lit-html.js";
import { address, go } from "./address.js";
import { answer } from "./answers.js";
import { describe, get } from "./client.js";
import { note, rows, settings } from "./controls.js";
import { score } from "./format.js";
import { monitor } from "./monitor.js";
import { nameOf, productRow } from "./products.js";

const RESULTS = 10;
const REASONS = 2;

/** A card with the answer of the query at `path`. */
export function results(title, path, parameters, controls = "") {
  const question = { path, ...parameters, n: Math.min(RESULTS, settings.max_n), model: address().get("model") };
  return html`<section class="card results" id=${path}>
    <header><h2>${title}</h2>${controls}</header>
    ${answer(loadResults, question, resultList)}
  </section>`;
}

/** Whether the chosen model, or else any, can answer the queries about orders. */
export function knowsOrders() {
  const chosen = address().get("model");
  return Object.entries(monitor.status.models).some(([name, model]) => model.score === "blend" && (!chosen || name === chosen));
}

export async function loadResults({ path, ...parameters }) {
  const { items, arm } = await get(path, parameters);
  const shown = items.flatMap((result) => [result, ...(result.because ?? []).slice(0, REASONS)]);
  return { items, arm, catalogue: await describe(shown.map((each) => each.item)) };
}

export function resultList({ items, catalogue }) {
  if (!items.length) return note("There is nothing to recommend.");
  const best = Math.max(...items.map((result) => result.score));
  const row = (result) => {
    const figure = html`<span class="score" title="Score">${score(result.score)}
      <progress max=${best} value=${result.score} aria-hidden="true"></progress></span>`;
    return productRow(catalogue.get(result.item), why(result, catalogue), figure);
  };
  return html`<ol>${rows(items, (result) => result.item, row)}</ol>`;
}

const reasonText = (reason, catalogue) =>
  `${nameOf(catalogue.get(reason.item) ?? reason)} (${score(reason.contribution)})`;

function why({ item, source, because = [] }, catalogue) {
  const fallback = source === "neighbors" ? "" : html`<span class="tag">${source}</span> `;
  const first = because.slice(0, REASONS).map((reason) => reasonText(reason, catalogue));
  const others = because.slice(REASONS);
  const open = address().get("why") === item;
  const toggle = () => go({ why: open ? null : item, offset: address().get("offset") }, "reasons");
  return html`<div class="why">
    ${fallback}${first.length ? `because of ${first.join(", ")}` : ""}
    ${others.length ? html`<button aria-expanded=${open} @click=${toggle}>and ${others.length} more</button>` : ""}
    ${open ? otherReasons(others) : ""}
  </div>`;
}

const otherReasons = (reasons) =>
  answer(describe, reasons.map((each) => each.item).sort(), (catalogue) =>
    html`<ul>${rows(reasons, (each) => each.item, (each) => html`<li>${reasonText(each, catalogue)}</li>`)}</ul>`);
