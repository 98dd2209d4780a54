// What does this customer get, and what have they done?

import { html } from "../vendor/lit-html.js";
import { address } from "../address.js";
import { answer } from "../answers.js";
import { describe, get } from "../client.js";
import { checkbox, field, modelChooser, note, paging, rows } from "../controls.js";
import { count, moment } from "../format.js";
import { productLink } from "../products.js";
import { knowsOrders, results } from "../results.js";

const KINDS_WITH_VALUE = ["purchase", "return", "cart", "rating"];

/** Shows `template(id)`. Spaces round an id come from pasting it, unless the store has the id with them. */
export function withCustomer(template) {
  const typed = address().get("user") ?? "";
  return typed === typed.trim() ? template(typed) : answer(loadCustomerId, typed, template, { refreshSeconds: 30 });
}

const loadCustomerId = async (user) => ((await get("history", { user, n: 1 })).history.length ? user : user.trim());

export function customerPage() {
  const columns = (user) => html`<div class="columns even">
    <div>
      ${results(
        user ? `Recommended for ${user}` : "Recommended for a new visitor",
        "recommend",
        { user, explain: true, buy_again: address().has("buy_again") },
        [user ? checkbox("buy_again", "Allow what they have") : "", modelChooser()],
      )}
      ${user && knowsOrders() ? results("Buy again", "buy-again", { user }) : ""}
    </div>
    <section class="card" id="history">
      <h2>History, newest first</h2>
      ${user ? history(user) : note("Enter a customer's id to see what they did and what they get.")}
    </section>
  </div>`;
  return html`<div class="lookup"><h2>Customer</h2>${field("user", "Customer id")}</div>${withCustomer(columns)}`;
}

async function loadHistory(question) {
  const { history: events } = await get("history", question);
  return { events, catalogue: await describe(events.map((event) => event.item)) };
}

function history(user) {
  const page = paging(12);
  const row = (event, entry) => html`<tr>
    <td><span class="kind" data-kind=${event.type}>${event.type}</span></td>
    <td class="number">${KINDS_WITH_VALUE.includes(event.type) ? `${event.type === "rating" ? "★" : "×"} ${count(event.value)}` : ""}</td>
    <td class="wide">${productLink(entry)}<div class="facts"><span>id <code>${entry.item}</code></span><time>${moment(event.time)}</time></div></td>
  </tr>`;
  const table = ({ events, catalogue }) => html`<table>
    <thead><tr><th>Kind</th><th class="number">Quantity</th><th>Product and time</th></tr></thead>
    <tbody>${rows(page.shown(events), (event) => event, (event) => row(event, catalogue.get(event.item)))}</tbody>
  </table>`;
  const none = page.question.offset ? "There are no older events." : "This id has no events, so it gets what a new visitor does.";
  return answer(loadHistory, { user, ...page.question }, (found) =>
    html`${found.events.length ? table(found) : note(none)}${page.links(found.events)}`);
}
