// What does this cart get?

import { html } from "../vendor/lit-html.js";
import { address } from "../address.js";
import { answer } from "../answers.js";
import { describe } from "../client.js";
import { checkbox, modelChooser, note } from "../controls.js";
import { productList, search } from "../products.js";
import { results } from "../results.js";
import { withCustomer } from "./customer.js";

export function cartPage() {
  const item = address().getAll("cart").filter(Boolean);
  const contents = (catalogue) => productList([...catalogue.values()]);
  const forCart = (user) => results(
    "Goes well with this cart",
    "recommend",
    { item, user: address().has("personal") ? user : null, explain: true },
    [user ? checkbox("personal", `For ${user}`) : "", modelChooser()],
  );
  const hint = html`<section class="card hint">${note("Add a product to see what goes well with it.")}</section>`;
  return html`<div class="columns">
    <div>
      <section class="card" id="cart">
        <h2>Cart</h2>
        ${item.length ? answer(describe, item, contents) : note("The cart is empty.")}
      </section>
      <section class="card"><h2>Add a product</h2>${search(5)}</section>
    </div>
    <div>${item.length ? withCustomer(forCart) : hint}</div>
  </div>`;
}
