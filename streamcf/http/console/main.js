// Draws the console, and refreshes it each second without getting in its user's way.

import { render } from "./vendor/lit-html.js";
import { address } from "./address.js";
import { answerEvents, forgetUnasked, refreshAnswers } from "./answers.js";
import { monitor, poll } from "./monitor.js";
import { currentPage, shell } from "./shell.js";

const REFRESH_MS = 1000;
const CLICK_MS = 50; // a click follows the release of the button within this time

let pressed = false;
let release;
let subject;

const isSelecting = () => !getSelection().isCollapsed;

function draw() {
  const focused = document.activeElement;
  const list = focused.closest("[tabindex]");
  render(shell({ paused: isSelecting() }), document.body);
  forgetUnasked();
  // A row that moves loses the focus. If the row is gone, its list takes the focus.
  if (document.activeElement !== focused) (focused.isConnected ? focused : list)?.focus({ preventScroll: true });
}

/** Nothing may move between the press and the release of a button, or the click would miss. */
function drawUnlessPressed() {
  if (!pressed) draw();
}

function followPointer(event) {
  if (event.type === "pointerdown" && event.button === 0) {
    clearTimeout(release);
    release = null;
    pressed = true;
  } else if (pressed && !event.buttons) {
    release ??= setTimeout(() => {
      pressed = false;
      draw();
    }, CLICK_MS);
  }
}

function navigate() {
  const page = currentPage();
  const next = `${page.name} ${page.name === "products" && address().get("item")}`;
  document.title = `${page.title} · streamcf`;
  draw();
  if (subject && subject !== next) scrollTo(0, 0);
  subject = next;
}

// A menu can swallow the release, so any later event without a pressed button counts as one.
for (const type of ["pointerdown", "pointerup", "pointercancel", "pointermove", "keydown", "change"]) {
  addEventListener(type, followPointer, true);
}
addEventListener("popstate", navigate);
answerEvents.addEventListener("change", drawUnlessPressed);
navigate();

for (;;) {
  const pause = new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  await poll();
  if (!monitor.error && !document.hidden && !isSelecting()) refreshAnswers(() => !isSelecting());
  drawUnlessPressed();
  await pause;
}
