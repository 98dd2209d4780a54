// A figure with the latest value and a line of the earlier ones.

import { html, svg } from "./vendor/lit-html.js";
import { rounded } from "./format.js";
import { SAMPLES } from "./monitor.js";

/** A value that is not a number leaves a gap in the line, and as the latest it shows as `absent`. */
export function plot({ id, title, unit, absent = "unknown" }, values) {
  const known = Number.isFinite(values.at(-1));
  const peak = Math.max(...values.filter(Number.isFinite));
  const stretches = [[]];
  values.forEach((value, place) => {
    if (Number.isFinite(value)) stretches.at(-1).push([place + 1 - values.length, 1 - value / (peak || 1)]);
    else stretches.push([]);
  });
  return html`<figure class="card" id=${id}>
    <figcaption>${title}</figcaption>
    <strong>${known ? rounded(values.at(-1)) : "–"}</strong> <small>${known ? unit : absent}</small>
    <svg viewBox="${1 - SAMPLES} 0 ${SAMPLES - 1} 1" preserveAspectRatio="none" aria-hidden="true">
      ${stretches.filter((points) => points.length).map(line)}
    </svg>
    <small class="peak">${peak >= 0 ? `peak ${rounded(peak)}` : ""}</small>
  </figure>`;
}

const line = (points) => svg`
  <polygon points="${points[0][0]},1 ${points.join(" ")} ${points.at(-1)[0]},1"></polygon>
  <polyline points=${points.join(" ")}></polyline>`;
