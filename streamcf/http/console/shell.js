// What surrounds every page: the tabs, the state, and whatever stands in a page's way.

import { html } from "./vendor/lit-html.js";
import { address, link } from "./address.js";
import { setReadKey } from "./client.js";
import { rows } from "./controls.js";
import { monitor, needsKey, problems } from "./monitor.js";
import { cartPage } from "./pages/cart.js";
import { customerPage } from "./pages/customer.js";
import { healthPage } from "./pages/health.js";
import { placementsPage } from "./pages/placements.js";
import { productPage } from "./pages/product.js";
import { rejectedPage } from "./pages/rejected.js";

// An address that names no page opens the first one whose `subject` it has.
const PAGES = [
  { name: "health", title: "Health", view: healthPage },
  { name: "products", title: "Products", view: productPage, subject: "item" },
  { name: "customers", title: "Customers", view: customerPage, subject: "user" },
  { name: "cart", title: "Cart", view: cartPage, subject: "cart" },
  { name: "placements", title: "Placements", view: placementsPage },
  { name: "rejected", title: "Rejected", view: rejectedPage },
];

export function currentPage() {
  const named = PAGES.find((page) => page.name === address().get("page"));
  return named ?? PAGES.find((page) => address().has(page.subject)) ?? PAGES[0];
}

export function shell({ paused }) {
  const page = currentPage();
  const found = problems();
  const tone = (problem) => (problem.grave ? "grave" : "doubtful");
  const banner = (problem) => html`<p class="banner ${tone(problem)}"><strong>${problem.name}.</strong> ${problem.advice}</p>`;
  return html`
    <header class="top">
      <h1><img src="console/icon.svg" alt="" width="26" height="26">streamcf</h1>
      <nav aria-label="Pages">${PAGES.map((each) => tab(each, each === page))}<a href="docs">API</a></nav>
      <span id="state" role="status" class=${found.length ? tone(found[0]) : "well"}>${found[0]?.name ?? "Live"}</span>
    </header>
    <main>
      <div id="problems">${found.filter((problem) => problem.advice).map(banner)}</div>
      ${needsKey() ? keyForm() : monitor.status ? content(page) : ""}
    </main>
    <p class="paused" ?hidden=${!paused}>Lists stand still while text is selected.</p>`;
}

function tab(page, isCurrent) {
  const size = page.name === "cart" ? address().getAll("cart").length : 0;
  return html`<a href=${link({ page: page.name })} aria-current=${isCurrent ? "page" : "false"}>${page.title}${size ? ` (${size})` : ""}</a>`;
}

function content(page) {
  const isEmpty = !monitor.status.events;
  // Keying by the page's name gives each page elements of its own, so nothing typed on one shows on another.
  const view = isEmpty && page.subject ? "" : rows([page], (each) => each.name, (each) => each.view());
  return html`${isEmpty ? firstSteps() : ""}<div id="page" class=${monitor.error ? "stale" : ""}>${view}</div>`;
}

const firstSteps = () => html`<section class="card" id="first-steps">
  <h2>This store has no events yet</h2>
  <p>Import an export of your orders, as CSV, Excel, JSON or Parquet, into the folder that this server reads:</p>
  <pre>streamcf import orders.csv --store FOLDER</pre>
  <p>Or send events as they happen. You can <a href="docs#/Events/events">try that on the API page</a>:</p>
  <pre>curl ${new URL("v1/events", location).href} --json '{"type": "purchase", "user": "u1", "item": "85123A"}'</pre>
</section>`;

function keyForm() {
  const onSubmit = (event) => {
    event.preventDefault();
    setReadKey(event.target.elements.key.value.trim());
    event.target.reset();
  };
  const refusal = monitor.error.status === 401 ? "That key is wrong." : `Refused: ${monitor.error.message}.`;
  return html`<form id="unlock" class="card" @submit=${onSubmit}>
    <h2><label for="key">This server needs its read key</label></h2>
    <p class="note">That is the value of <code>STREAMCF_READ_KEY</code>. It is kept in this tab only.</p>
    <input id="key" type="password" autocomplete="off" pattern="\\s*[!-~]+\\s*" required>
    <button>Unlock</button>
    <p class="note failure" role="alert">${monitor.keyWasRefused || monitor.error.status === 403 ? refusal : ""}</p>
  </form>`;
}
