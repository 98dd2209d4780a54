// How a product is shown, alone or in a list. lit-html puts the shop's texts in the page as text, never as markup.

import { html } from "./vendor/lit-html.js";
import { address, go, link } from "./address.js";
import { answer } from "./answers.js";
import { get } from "./client.js";
import { field, note, paging, rows, settings } from "./controls.js";
import { price } from "./format.js";

export const nameOf = (entry) => entry.title || entry.item;

export const productLink = (entry) =>
  html`<a class="name" href=${link({ page: "products", item: entry.item, offset: offsetOfSearch() })}>${nameOf(entry)}</a>`;

// Choosing a match keeps the list of matches where it is.
const offsetOfSearch = () => address().get("page") === "products" && address().get("offset");

/** The URL, if it is one of the web. */
export function webAddress(text) {
  const url = URL.canParse(text) ? new URL(text) : null;
  return ["http:", "https:"].includes(url?.protocol) ? url : null;
}

const imageOrigins = settings.image_origins.map((origin) => webAddress(origin)?.origin).filter(Boolean);

export const mayShowPicture = (entry) => imageOrigins.includes(webAddress(entry.image)?.origin);

export const picture = (entry) =>
  mayShowPicture(entry) ? html`<img class="picture" src=${entry.image} alt="" loading="lazy">` : "";

export function facts(entry) {
  const texts = [...(entry.categories ?? []).slice(0, 3), entry.price == null ? "" : `price ${price(entry.price)}`];
  return html`<div class="facts">
    <span>id <code>${entry.item}</code></span>${texts.filter(Boolean).map((text) => html`<span>${text}</span>`)}
    ${entry.available === false ? html`<span class="tag">unavailable</span>` : ""}
    ${entry.known === false ? html`<span class="tag">unknown product</span>` : ""}
  </div>`;
}

export function cartButton(entry) {
  const cart = address().getAll("cart");
  const inCart = cart.includes(entry.item);
  const changed = inCart ? cart.filter((each) => each !== entry.item) : [...cart, entry.item];
  const label = inCart ? `Remove ${nameOf(entry)} from the cart` : `Add ${nameOf(entry)} to the cart`;
  const onClick = () => go({ cart: changed, offset: address().get("offset") });
  return html`<button class="cart ${inCart ? "in" : ""}" aria-label=${label} @click=${onClick}>${inCart ? "Remove" : "+ Cart"}</button>`;
}

export const productRow = (entry, details = "", figure = "") => html`<li class="product">
  ${picture(entry)}
  <div class="about">${productLink(entry)}${facts(entry)}${details}</div>
  <div class="end">${figure}${cartButton(entry)}</div>
</li>`;

export const productList = (entries) => html`<ol>${rows(entries, (each) => each.item, (each) => productRow(each))}</ol>`;

const loadMatches = async (question) => (await get("search", question)).items;

export function search(size) {
  const page = paging(size);
  const q = address().get("q")?.trim();
  const matches = (found) => html`
    ${found.length ? productList(page.shown(found)) : note("No product matches.")}${page.links(found)}`;
  // A search reads the whole catalogue, so it is seldom repeated.
  return html`${field("q", "Search by title or id")}
    <div id="matches">${answer(loadMatches, { q, ...page.question }, matches, { refreshSeconds: 30 })}</div>`;
}
