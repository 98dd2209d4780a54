// What was rejected?

import { html } from "../vendor/lit-html.js";
import { answer } from "../answers.js";
import { get } from "../client.js";
import { note, paging, rows, settings } from "../controls.js";
import { count, moment } from "../format.js";
import { monitor } from "../monitor.js";

const loadRejections = async (question) => (await get("rejected", question)).rejected;

export function rejectedPage() {
  const page = paging(20);
  const none = page.question.offset ? "There are no older ones." : "No event has been rejected.";
  const list = (found) => html`
    ${found.length ? html`<ol>${rows(page.shown(found), (each) => each, rejection)}</ol>` : note(none)}
    ${page.links(found)}`;
  const kept = `${count(monitor.status.rejected)} in all. The latest ${count(settings.rejections_kept)} are kept.`;
  return html`<section class="card" id="rejected">
    <header><h2>Rejected events, newest first</h2>${note(kept)}</header>
    ${answer(loadRejections, page.question, list)}
  </section>`;
}

function rejection({ cause, payload, source, partition, offset, time }) {
  const place = [
    `from ${source || "Python"}`,
    partition == null ? "" : `partition ${partition}`,
    offset == null ? "" : `${partition == null ? "position" : "offset"} ${offset}`,
  ];
  return html`<li class="rejection">
    <strong>${cause}</strong>
    <div class="facts"><time>${moment(time)}</time><span>${place.filter(Boolean).join(", ")}</span></div>
    ${payload ? html`<pre>${payload}</pre>` : ""}
  </li>`;
}
