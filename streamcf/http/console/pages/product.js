// What does this product get?

import { html } from "../vendor/lit-html.js";
import { address, link } from "../address.js";
import { answer } from "../answers.js";
import { describe } from "../client.js";
import { modelChooser, note } from "../controls.js";
import { cartButton, facts, mayShowPicture, nameOf, picture, search, webAddress } from "../products.js";
import { knowsOrders, results } from "../results.js";

export function productPage() {
  const item = address().get("item");
  const hint = html`<section class="card hint">${note("Choose a product to see which others are most like it.")}</section>`;
  return html`<div class="columns">
    <section class="card ${item ? "wide-only" : ""}"><h2>Products</h2>${search(10)}</section>
    <div>
      <a class="back" href=${link({ item: null, offset: address().get("offset") })} ?hidden=${!item}>← All products</a>
      ${item ? answer(loadProduct, item, product) : hint}
    </div>
  </div>`;
}

/** Spaces round an id come from pasting it, unless the store has the id with them. */
async function loadProduct(id) {
  const entries = [...(await describe([id, id.trim() || id])).values()];
  return entries.find((entry) => entry.known !== false) ?? entries.at(-1);
}

function product(entry) {
  if (entry.known === false) {
    return html`<section class="card" id="product">
      <h2>Unknown product</h2>
      <p>No event names the id <code>${entry.item}</code>. A storefront that asks for it gets what is trending.</p>
    </section>`;
  }
  const page = webAddress(entry.url);
  const image = webAddress(entry.image);
  const { categories = [], tags = [], attributes = {} } = entry;
  const details = Object.entries({ categories: categories.length > 3 ? categories : [], tags, group: entry.group ?? [] })
    .concat(Object.entries(attributes))
    .map(([name, value]) => [name, [value].flat().join(", ")])
    .filter(([, text]) => text);
  return html`<section class="card product" id="product">
      ${picture(entry)}
      <div class="about">
        <h2>${nameOf(entry)}</h2>
        ${facts(entry)}
        <dl class="pairs">${details.map(([name, text]) => html`<dt>${name}</dt><dd>${text}</dd>`)}</dl>
        ${page ? html`<a href=${page.href} target="_blank" rel="noreferrer">Open in the shop</a>` : ""}
        ${image && !mayShowPicture(entry) ? note(`To see its picture, add "${image.origin}" to http.image_hosts.`) : ""}
      </div>
      ${cartButton(entry)}
    </section>
    ${results("Similar products", "similar", { item: entry.item }, modelChooser())}
    ${knowsOrders() ? results("Bought together", "bought-together", { item: entry.item }) : ""}`;
}
