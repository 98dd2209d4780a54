// Numbers and times as text.

export const count = new Intl.NumberFormat("en").format;
export const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
export const score = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 }).format;
export const price = new Intl.NumberFormat("en", { minimumFractionDigits: 2 }).format;
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const dates = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** In the browser's time zone. `time` is ISO 8601 text or Unix seconds. */
export const moment = (time) => dates.format(new Date(typeof time === "number" ? time * 1000 : time));

export function duration(seconds) {
  const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, each]) => seconds >= 2 * each) ?? ["second", 1];
  return counted(Math.round(seconds / length), unit);
}
