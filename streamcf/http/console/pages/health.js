// Is it healthy?

import { html } from "../vendor/lit-html.js";
import { count, counted, moment } from "../format.js";
import { monitor, problems } from "../monitor.js";
import { plot } from "../plot.js";

export function healthPage() {
  const { status, samples } = monitor;
  const plots = [
    { id: "throughput", title: "Events applied", unit: "a second" },
    { id: "lag", title: "Waiting in Kafka", unit: "records", absent: "lag" in status.gauges ? "unknown" : "no Kafka" },
    { id: "age", title: "Age of the lists", unit: "s" },
    { id: "compaction", title: "Time to update them", unit: "ms", absent: status.compactions ? "unknown" : "none yet" },
  ];
  const totals = { events: "Events", users: "Customers", items: "Products", rejected: "Rejected events" };
  const total = ([name, title]) => html`<div><dt>${title}</dt><dd id="count-${name}">${count(status[name])}</dd></div>`;
  const allWell = html`<p class="banner well"><strong>All is well.</strong> The writer is at work, and new events reach the lists.</p>`;
  return html`
    ${problems().length ? "" : allWell}
    <dl class="card totals">${Object.entries(totals).map(total)}</dl>
    <div class="plots ${status.writer_up ? "" : "stale"}">
      ${plots.map((each) => plot(each, samples.map((sample) => sample[each.id])))}
    </div>
    <div class="columns even">${writerCard(status)}${modelsCard(status.models)}</div>`;
}

const writerCard = (status) => html`<section class="card">
  <h2>Writer</h2>
  <dl class="pairs">
    <dt>State</dt><dd>${monitor.error ? "unknown" : status.writer}</dd>
    <dt>Posts waiting for it</dt><dd>${count(status.waiting_posts)}</dd>
    <dt>Lists last updated</dt><dd>${status.compactions ? moment(status.compacted_at) : "never"}</dd>
  </dl>
</section>`;

const modelsCard = (models) => html`<section class="card">
  <h2>Models</h2>
  <dl class="pairs">
    ${Object.entries(models).map(([name, model]) =>
      html`<dt>${name}</dt><dd>${counted(model.lists, "list")}, learned from ${model.signal}${fitting(model.ranker)}</dd>`)}
  </dl>
</section>`;

function fitting(ranker) {
  if (!ranker) return "";
  const times = Object.values(ranker).map((each) => each.fitted_at).filter(Boolean);
  return times.length ? `. Its ranking was fitted to this shop on ${moment(Math.max(...times))}.` : ". Its ranking is not fitted to this shop yet.";
}
