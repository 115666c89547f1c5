// The one script. It keeps every page up to date, and no page needs it in order to work.
import { MORPH_SCRIPT } from "./morph.ts";

/**
 * Defines `show(page)`, which morphs the page while keeping the reader's place.
 *
 * A control that has just moved, appeared or changed its meaning is disarmed for a moment, so that
 * a click which was aimed at the old page does not land on the new one. Its meaning is its link,
 * its form's hidden fields, and the `data-revision` of the nearest element that has one. Put
 * `data-revision="…"` around buttons and whatever they act on, and change it when that changes.
 */
const SHOW_SCRIPT = `
const MOVED_MS = 500, CHANGED_MS = 1500, CONTROLS = "a, button, summary";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const topOf = (element) => element.getBoundingClientRect().top;
let isPressed = false, isTouch = false, activeAt = 0;

function describe(control) {
  const { x, y } = control.getBoundingClientRect();
  const fields = control.form ? all("[type=hidden]", control.form).map(({ value }) => value) : [];
  const revision = control.closest("[data-revision]")?.getAttribute("data-revision");
  return { x, y, meaning: JSON.stringify([control.href, control.value, fields, revision]) };
}

// The animation is the only record of this, so a control that looks ready always takes a click.
function disarm(control, duration) {
  const opacity = control.matches("button") ? [.5, .5] : [];
  control.animate({ pointerEvents: ["none", "none"], opacity }, { id: "disarmed", duration });
}
const isDisarmed = (control) => control?.getAnimations().some(({ id }) => id === "disarmed");

// What should stay where it is, best first.
function anchors() {
  const isInView = (one) => topOf(one) >= 0 && topOf(one) < innerHeight;
  return [
    ...isTouch ? [] : all("main :is(a, button, summary, label, tr, li):hover").reverse(),
    ...all("main :is(input, textarea, select):focus").filter(isInView),
    ...scrollY > 0 ? all("main :is(tbody tr, li, h2, p)").filter(isInView) : [],
  ].map((element) => ({ element, top: topOf(element) }));
}

// Scrolls the anchor back to its place. Padding makes room where the page cannot scroll that far.
function restore(anchor) {
  const { style } = document.documentElement;
  style.paddingTop = style.minHeight = "";
  if (!anchor) return;
  const wanted = topOf(anchor.element) - anchor.top + scrollY;
  if (Math.abs(wanted - scrollY) < 1) return;
  if (wanted < 0) style.paddingTop = -wanted + "px";
  else style.minHeight = wanted + innerHeight + "px";
  scrollTo(scrollX, wanted);
}

function show(page) {
  document.title = page.title;
  if (document.body.isEqualNode(page.body)) return;
  const before = new Map(all(CONTROLS).map((control) => [control, describe(control)]));
  const candidates = anchors(), focused = document.activeElement;
  morph(document.body, page.body);
  focused?.focus({ preventScroll: true });
  restore(candidates.find(({ element }) => element.isConnected));
  for (const [control, now] of all(CONTROLS).map((one) => [one, describe(one)])) {
    const old = before.get(control);
    if (old?.meaning !== now.meaning) disarm(control, control.form ? CHANGED_MS : MOVED_MS);
    else if (Math.hypot(old.x - now.x, old.y - now.y) > 2) disarm(control, MOVED_MS);
  }
}

// Waits while a finger or a button is down, and briefly for a pointer or a scroll to come to rest.
async function stillness() {
  const latest = performance.now() + 3000;
  while (isPressed || performance.now() < Math.min(activeAt + 400, latest)) await sleep(100);
}

const on = (types, listener, options = { capture: true, passive: true }) =>
  types.split(" ").forEach((type) => addEventListener(type, listener, options));
on("pointerdown pointermove pointerup", ({ pointerType, buttons }) => {
  [isTouch, isPressed, activeAt] = [pointerType === "touch", buttons > 0, performance.now()];
});
on("pointercancel contextmenu", () => isPressed = false);
on("touchstart touchmove touchend touchcancel", ({ touches }) => isPressed = touches.length > 0);
on("scroll", () => activeAt = performance.now());
// A key press also clicks, and "pointer-events" does not stop that.
on("click", (event) => {
  if (isDisarmed(event.target.closest(CONTROLS))) event.preventDefault();
}, true);
`;

/**
 * While the tab is visible, asks every two seconds for the log's version, which reads no entry. It
 * fetches the page again, always with GET, when that version changes or the page is too old. A page
 * that cannot be brought up to date says why, and since when.
 */
const POLL_SCRIPT = `
const { dataset, classList } = document.body;
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const get = (url, ms) => fetch(url, { redirect: "manual", signal: AbortSignal.timeout(ms) });
const PROBLEMS = {
  0: "You may be signed out. Reload the page.",
  401: "You are signed out.",
  403: "You no longer have access.",
};
const problem = ({ status }) => PROBLEMS[status] ?? "The server cannot read the log.";
let trueAt = Date.now(), fetchedAt = trueAt, fetchMs = 0, wake;

function markStale(why) {
  classList.toggle("stale", !!why);
  const since = new Date(trueAt).toISOString().slice(0, 19).replace("T", " ");
  const words = why ? "This page is stale. " + why + " It shows how things were at " + since + " UTC." : "";
  const notice = document.getElementById("stale");
  if (notice.textContent !== words) notice.textContent = words;
}

// Resolves to the reason why the page is stale, if it is.
async function update() {
  const pulse = await get(dataset.pulse, 5000);
  if (!pulse.ok) return problem(pulse);
  const version = await pulse.text(), askedAt = Date.now();
  if (!dataset.source) {
    return version.startsWith("broken") && !dataset.version.startsWith("broken") && "The chain is broken.";
  }
  // A page that is slow to make takes at most a quarter of the time, or a tenth while the log is quiet.
  const restMs = version === dataset.version ? Math.max(dataset.maxAge, 10 * fetchMs) : 4 * fetchMs;
  const isUrgent = version.split(" ")[0] !== dataset.version.split(" ")[0];
  if (!isUrgent && askedAt - fetchedAt < restMs) return;
  const response = await get(location.origin + dataset.source, 15000);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.body.dataset.version) return problem(response);
  fetchMs = Date.now() - askedAt;
  await stillness();
  // A change that nobody could see would be armed again by the time that they look.
  if (document.hidden) return;
  show(page);
  fetchedAt = askedAt;
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden || !dataset.pulse) return;
  if (Date.now() - trueAt > 10000) markStale("It is asking the server again.");
  wake();
});
while (dataset.pulse) {
  await new Promise((resolve) => setTimeout(wake = resolve, 2000));
  if (document.hidden) continue;
  const why = await update().catch(() => "The server does not answer.");
  if (!why) trueAt = Date.now();
  markStale(why);
}
`;

/** The whole script. It is a module's text, since a JSR package serves no files. */
export const LIVE_SCRIPT: string = MORPH_SCRIPT + SHOW_SCRIPT + POLL_SCRIPT;
