// What is on show lives in the address after "#", so that Back, reloading and sharing a link all work.

export const address = () => new URLSearchParams(location.hash.slice(1));

/** The present address with these changes. An empty value removes its name, and a list repeats it. */
export function link(changes) {
  const changed = address();
  // A place in a list means nothing once anything else changes.
  for (const [name, value] of Object.entries({ offset: null, why: null, ...changes })) {
    changed.delete(name);
    for (const each of new Set([value].flat())) if (each) changed.append(name, each);
  }
  return `#${changed}`;
}

/** Consecutive changes with the same `step`, such as the letters of one word, are one entry in the history. */
export function go(changes, step = null) {
  history[step && history.state === step ? "replaceState" : "pushState"](step, "", link(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}
