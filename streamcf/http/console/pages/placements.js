// What does each placement show, and what is it earning?

import { html } from "../vendor/lit-html.js";
import { address } from "../address.js";
import { answer } from "../answers.js";
import { get } from "../client.js";
import { field, note, rows } from "../controls.js";
import { count } from "../format.js";
import { loadResults, resultList } from "../results.js";
import { withCustomer } from "./customer.js";

const percent = new Intl.NumberFormat("en", { style: "percent", minimumFractionDigits: 1 }).format;
const money = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }).format;

const loadPlacements = async () => (await get("placements")).placements;
const loadEarnings = () => get("results", {}, 600);

export function placementsPage() {
  return answer(loadPlacements, {}, (placements) => Object.keys(placements).length
    ? html`<div class="lookup"><h2>Customer</h2>${field("user", "Customer id")}</div>
        ${rows(Object.entries(placements), ([name]) => name, placement)}`
    : html`<section class="card" id="no-placements">
        <h2>This store has no placements yet</h2>
        <p>A placement is a query under a name. Give it arms to compare two queries:</p>
        <pre>${'[placements.home.arms]\nours = { query = "recommend" }\ncontrol = { query = "bestsellers" }'}</pre>
        <p>Save that as <code>shop.toml</code>, and run <code>streamcf configure shop.toml</code>.</p>
      </section>`, { refreshSeconds: 5 });
}

const placement = ([name, queries]) => html`<div class="columns even placement" data-name=${name}>
  <section class="card earnings">
    <h2>What ${name} earns</h2>
    ${answer(loadEarnings, {}, (found) => earnings(found[name] ?? {}, queries), { refreshSeconds: 3 })}
  </section>
  <section class="card results"><h2>What ${name} shows</h2>${withCustomer((user) => preview(name, queries, user))}</section>
</div>`;

function earnings(arms, queries) {
  const named = Object.entries(arms);
  const line = (label, cell) => html`<tr><th>${label}</th>${named.map(([name, arm]) => html`<td class="number">${cell(arm, name)}</td>`)}</tr>`;
  const interval = (estimate, spell) =>
    estimate ? html`${spell(estimate.value)}<br><small>${spell(estimate.low)} to ${spell(estimate.high)}</small>` : "–";
  const verdicts = new Set(named.map(([, arm]) => arm).filter((arm) => !arm.baseline).map((arm) => arm.verdict));
  const unpriced = named.reduce((sum, [, arm]) => sum + arm.unpriced_lines, 0);
  return html`${[...verdicts].filter(Boolean).map((verdict) => html`<p class="verdict">${verdict}</p>`)}
    <div class="scrolling"><table>
      <thead>${line("", (arm, name) => html`<strong>${name}</strong><br><small>${queries[name]}</small>`)}</thead>
      <tbody>
        ${line("Users", (arm) => count(arm.users))}
        ${line("Impressions", (arm) => count(arm.impressions))}
        ${line("Clicks", (arm) => count(arm.clicks))}
        ${line("Orders of clicked items", (arm) => count(arm.orders))}
        ${line("Revenue of clicked items", (arm) => money(arm.revenue))}
        ${line("Users who bought anything", (arm) => interval(arm.conversion, percent))}
        ${line("All revenue per user", (arm) => interval(arm.revenue_per_user, money))}
      </tbody>
    </table></div>
    ${note(`Small figures are 95% intervals.${unpriced ? ` ${count(unpriced)} purchases have no price, and add no revenue.` : ""}`)}`;
}

/** For the customer, and for the chosen product or else the cart. */
function preview(name, queries, user) {
  const item = (address().get("item") ? [address().get("item")] : address().getAll("cart")).filter(Boolean);
  if (!item.length && Object.values(queries).some((query) => ["similar", "bought_together", "rank"].includes(query))) {
    return note("Choose a product on the Products page, or fill the cart, to see this.");
  }
  const subject = `For ${user || "a new visitor"}${item.length ? `, with ${item.join(", ")}` : ""}`;
  return answer(loadResults, { path: `placements/${name}`, user, item }, (found) =>
    html`${note(`${subject}: the arm ${found.arm}.`)}${resultList(found)}`);
}
