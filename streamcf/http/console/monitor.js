// Follows /v1/status, and says in words what is wrong.

import { get, readKey } from "./client.js";
import { counted, duration, moment } from "./format.js";

export const SAMPLES = 60;
const ANSWER_SECONDS = 4;
const LATE_SECONDS = 60;
const STUCK_SAMPLES = 30;

/** The last status, the error of the last attempt if it failed, and a sample for each recent attempt. */
export const monitor = { status: null, error: null, keyWasRefused: false, samples: [] };

export const needsKey = () => [401, 403].includes(monitor.error?.status);

export async function poll() {
  const previous = monitor.error ? null : monitor.status;
  const hadKey = Boolean(readKey());
  let sample = {};
  try {
    monitor.status = await get("status", {}, ANSWER_SECONDS);
    monitor.error = null;
    sample = sampleOf(monitor.status, previous);
  } catch (error) {
    monitor.error = error;
  }
  monitor.keyWasRefused = hadKey && needsKey();
  monitor.samples = [...monitor.samples, sample].slice(-SAMPLES);
}

function sampleOf(status, previous) {
  return {
    throughput: previous && Math.max(0, status.events - previous.events) / (status.now - previous.now),
    lag: status.gauges.lag,
    listsLag: status.gauges.lists_lag,
    age: status.list_age_seconds,
    compaction: status.writer_up && status.compactions ? status.compaction_seconds * 1000 : null,
  };
}

/** A replica's lists are always a little behind under traffic, but the gap shrinks now and then. */
function listsAreStuck() {
  const lags = monitor.samples.slice(-STUCK_SAMPLES).map((sample) => sample.listsLag);
  return lags.length === STUCK_SAMPLES && lags.every((lag, place) => lag > 0 && lag >= (lags[place - 1] ?? 0));
}

/** Each problem has a short `name` and a sentence of `advice`. The gravest comes first. */
export function problems() {
  const { status, error } = monitor;
  if (needsKey()) return [{ name: "Locked" }];
  if (error) {
    const since = status ? ` What you see is from ${moment(status.now)}.` : "";
    return [{ name: error.status ? "Server error" : "No answer", advice: `${error.message}${since}`, grave: true }];
  }
  if (!status) return [{ name: "Connecting" }];
  const { gauges, writer_up: writerUp, waiting_posts: posts, list_age_seconds: age } = status;
  return [
    !writerUp && {
      name: "Writer down",
      advice: `The store's writer is ${status.writer}, so recommendations do not follow new events.
        ${status.writer === "stopped" ? "Start" : "Restart"} "streamcf run". ${posts ? `${counted(posts, "post")} will be applied then.` : ""}`,
      grave: true,
    },
    writerUp && (gauges.kafka_connected === 0 || gauges.lag === null) && {
      name: "Kafka unreachable",
      advice: "The writer cannot read from Kafka, so nobody knows how many events wait there. It keeps trying.",
      grave: true,
    },
    gauges.ready === 0 && { name: "Catching up", advice: "A replica is ready once it has read the events and the lists. A builder never serves." },
    writerUp && listsAreStuck() && {
      name: "No new lists",
      advice: `This replica's lists are ${counted(gauges.lists_lag, "record")} behind, and not catching up. Check the builders.`,
    },
    age > LATE_SECONDS && { name: "Lists behind", advice: `An event has waited ${duration(age)} to reach the lists.` },
  ].filter(Boolean);
}
