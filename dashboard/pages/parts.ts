import { html } from "hono/html";
import { clip } from "../../lib/values/json.ts";
import { visible, visibleJson } from "../../lib/values/visible.ts";
import { actionOf, type Meta, type Result, resultOf } from "../meta.ts";
import type { Check, Checked } from "../reader.ts";
import type { Visit } from "../site.ts";

/** Markup in which every interpolated string has been escaped. */
export type Html = ReturnType<typeof html>;

/** Stored text for a page: cut if it is long, and unable to reorder or hide what is around it. */
export function text(value: string | undefined, length = 300): Html {
  return html`<bdi>${visible(clip(value ?? "", length))}</bdi>`;
}

/** A tool's name, which breaks between its words where a line is too short. */
export function toolName(name: string | undefined, length = 300): Html {
  const parts = visible(clip(name ?? "", length)).split(/(?<=[_.])/);
  return html`<bdi>${
    parts.map((part, i) => i && name!.length > 20 ? html`<wbr>${part}` : part)
  }</bdi>`;
}

/** A value as indented JSON. A long one is cut only if `length` says so. */
export function code(value: unknown, length = Infinity): Html {
  const shown = clip(visibleJson(value, 2), length);
  return html`<pre tabindex="0">${shown}</pre>`;
}

const COUNT_FORMAT = new Intl.NumberFormat("en-US");

/** A count with its thousands apart. */
export function number(count: number): string {
  return COUNT_FORMAT.format(count);
}

/** A count and its noun. */
export function plural(count: number, one: string, many = `${one}s`): string {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/** A time in UTC, to the second. */
export function time(when: string | number | undefined): Html {
  const date = new Date(when ?? NaN);
  if (Number.isNaN(date.getTime())) return text(String(when ?? ""), 30);
  const iso = date.toISOString();
  return html`<time datetime="${iso}">${iso.slice(0, 10)} ${iso.slice(11, 19)}</time>`;
}

/** A length of time, roughly. */
export function duration(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "under a minute";
  if (minutes < 120) return plural(minutes, "minute");
  return minutes < 2880
    ? `${Math.floor(minutes / 60)} hours`
    : `${Math.floor(minutes / 1440)} days`;
}

/** How long ago something was, roughly. */
export function ago(when: number): string {
  return `${duration(Date.now() - when)} ago`;
}

/** A link to a list, filtered. */
export function entriesUrl(c: Visit, query: Record<string, string>, path = "/entries"): string {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `${c.var.base}${path}${search.size ? `?${search}` : ""}`;
}

/** Stored text that links to the entries which share it. */
export function filterLink(c: Visit, field: string, value: string | undefined, path: string): Html {
  if (!value || value.length > 1000) return text(value);
  return html`<a href="${entriesUrl(c, { [field]: value }, path)}">${text(value)}</a>`;
}

/** Each result in a word. */
export const RESULT_WORDS: Record<Result, string> = {
  allowed: "Allowed",
  refused: "Refused",
  failed: "Failed",
  waiting: "Waiting",
  running: "No outcome yet",
  unknown: "Unknown",
};
const ENDING_WORDS = new Map<string | undefined, string>(Object.entries({
  reject: "Rejected",
  cancel: "Cancelled",
  expire: "Expired",
  done: "Settled as done",
  "not-done": "Settled as not done",
  "erased-settlement": "Settled",
  "erased-ending": "Ended",
}));

/** A call's result, in a word and a colour. `last` is the entry that gave it that. */
export function resultBadge(result: Result, last: Meta): Html {
  if (last.outcome === "replayed") return html`<span class="badge neutral">Replayed</span>`;
  if (result === "allowed" && last.tool === "damper.switch" && last.facts) {
    return last.facts.action === "enable"
      ? html`<span class="badge allowed">Switched on</span>`
      : html`<span class="badge refused">${last.facts.wasOff ? "Kept off" : "Switched off"}</span>`;
  }
  if (result === "waiting" && last.isApproved) {
    return html`<span class="badge waiting">Approved, yet to run</span>`;
  }
  const action = actionOf(last);
  if (result === "waiting" && action === "erased-step") {
    return html`<span class="badge waiting">Yet to run</span>`;
  }
  return html`<span class="badge ${result}">${
    ENDING_WORDS.get(action) ?? RESULT_WORDS[result]
  }</span>`;
}

/** What one entry says, which may not be how its call ended. */
export function badge(meta: Meta): Html {
  const result = resultOf(meta);
  if (result !== "running" && result !== "waiting") return resultBadge(result, meta);
  return html`<span class="badge neutral">${
    result === "running" ? "Intent" : "Sent for approval"
  }</span>`;
}

const CONTAINMENT = new Map<string | undefined, string>(Object.entries({
  exposed: "First untrusted text",
  held: "Held by containment",
  would_hold: "Would be held",
}));

/** Marks what containment and observed gates noted in any of a call's entries. */
export function marks(...entries: Meta[]): Html {
  const contained = entries.map(({ containment }) => CONTAINMENT.get(containment)).find(Boolean);
  const observed = Object.entries(entries.findLast((meta) => meta.observed)?.observed ?? {})
    .filter(([, verdict]) => verdict !== "allow");
  const isUntrusted = entries.some(({ facts, containment }) =>
    facts?.untrusted && containment !== "exposed"
  );
  const words = [
    contained,
    isUntrusted && "Untrusted result",
    ...observed.map(([gate, verdict]) => `Observed ${gate}: ${verdict}`),
  ];
  return html`${
    words.map((one) =>
      one
        ? html`
          <span class="badge failed">${one}</span>
        `
        : ""
    )
  }`;
}

/** Marks what fails its check, or lies at or after a break. */
export function checkMark(check: Check): Html | string {
  if (check === "failed") return html`<span class="badge refused">Fails its check</span>`;
  return check === "doubtful" ? html`<span class="badge refused">In doubt</span>` : "";
}

/** What some entries are worth together. */
export function worst(entries: Checked[]): Check {
  const checks = entries.map(({ check }) => check);
  return (["failed", "doubtful", "unverified"] as const).find((check) => checks.includes(check)) ??
    "verified";
}

/** The path of the present page within the dashboard, for a form to come back to. */
export function here(c: Visit, path: string = presentPath(c)): Html {
  return html`<input type="hidden" name="from" value="${path}">`;
}

/** The present URL within the dashboard, without any token. */
export function presentPath(c: Visit): string {
  const url = new URL(c.req.url);
  if (url.searchParams.has("token")) url.searchParams.delete("token");
  return url.pathname.slice(c.var.base.length) + url.search;
}

/** A button that posts to `path` and comes back. */
export function action(c: Visit, path: string, label: string, kind = ""): Html {
  return html`
    <form method="post"
      action="${c.var.base}${path}">${here(c)}<button class="${kind}">${label}</button></form>
  `;
}

/** Labelled values. Those without a value are left out. */
export function facts(
  pairs: [label: string, value: Html | string | false | undefined][],
  kind = "facts",
): Html {
  const rows = pairs.map(([label, value]) =>
    value
      ? html`
        <div>
          <dt>${label}</dt>
          <dd>${value}</dd>
        </div>
      `
      : ""
  );
  return html`<dl class="${kind}">${rows}</dl>`;
}
