// Calling the API. The read key is kept in this tab only.

export const readKey = () => sessionStorage.getItem("key");
export const setReadKey = (key) => sessionStorage.setItem("key", key);

/** A list is sent as a repeated parameter. An error has the `status` of the answer, if there was one. */
export async function get(path, parameters = {}, seconds = 30) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, each]));
  const response = await fetch(`v1/${path}?${new URLSearchParams(pairs)}`, {
    headers: readKey() ? { "X-API-Key": readKey() } : {},
    signal: AbortSignal.timeout(seconds * 1000),
  }).catch(() => Promise.reject(new Error("The server does not answer.")));
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw Object.assign(new Error(error), { status: response.status });
}

const MAX_QUERY_LENGTH = 6000; // proxies commonly refuse request lines past 8 KB

/** The catalogue entries of these ids, by id. */
export async function describe(ids) {
  const groups = [];
  let length = Infinity;
  for (const id of new Set(ids)) {
    const added = `&item=${encodeURIComponent(id)}`.length;
    if ((length += added) > MAX_QUERY_LENGTH) {
      groups.push([]);
      length = added;
    }
    groups.at(-1).push(id);
  }
  const answers = await Promise.all(groups.map((item) => get("items", { item })));
  return new Map(answers.flatMap((answer) => answer.items).map((entry) => [entry.item, entry]));
}
