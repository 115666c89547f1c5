// A call's arguments as labelled fields: to read, with an edit's changes marked, and to edit.
import { html } from "hono/html";
import { clip, isRecord, type Json, put } from "../../lib/values/json.ts";
import { visible, visibleJson } from "../../lib/values/visible.ts";
import { InvalidArgumentsError } from "../../mod.ts";
import { code, type Html, number, text } from "../pages/parts.ts";

/** Deeper than this, a value is shown as JSON, since its labels would leave it no room. */
const MAX_DEPTH = 7;
/** Arguments that are longer than this as JSON are shown only as JSON. */
const MAX_FIELDS_LENGTH = 100_000;
/** Past this, the arguments get a box that scrolls. */
const LONG = { characters: 2500, lines: 40 };
/** How many values can be edited as fields, and how long each may be. */
const EDITABLE = { count: 30, length: 200 };

/** What an edit changed: the paths of the fields, and the arguments before it. */
export interface Changes {
  changed: string[][];
  before?: Json;
}

type Nested = Record<string, Json>;

const isNested = (value: unknown): value is Nested => typeof value === "object" && value !== null;
const fieldOf = (value: Json | undefined, key: string): Json | undefined =>
  isNested(value) && Object.hasOwn(value, key) ? value[key] : undefined;

/** Text is shown as it reads. Anything else is set apart, so that 5 never looks like "5". */
function simple(value: Json): Html {
  if (typeof value !== "string" || value.trim() !== value || !value) {
    return html`<span class="literal">${visibleJson(value)}</span>`;
  }
  return html`<bdi class="words">${value.split("\n").map(visible).join("\n")}</bdi>`;
}

function field(value: Json | undefined, { changed, before }: Changes, depth: number): Html {
  if (changed.some((path) => !path.length)) {
    const plain = (one: Json): Html => field(one, { changed: [] }, depth);
    return html`${value === undefined ? "" : html`<ins>${plain(value)}</ins>`} ${
      before === undefined ? "" : html`<span class="soft">was</span> <del>${plain(before)}</del>`
    }`;
  }
  if (!isNested(value)) return simple(value ?? null);
  const keys = [...new Set([...Object.keys(value), ...changed.map(([key]) => key)])];
  if (!keys.length) return simple(value);
  if (depth > MAX_DEPTH) return changed.length ? html`<ins>${code(value)}</ins>` : code(value);
  const rows = keys.map((key) => {
    const inner = fieldOf(value, key);
    const paths = changed.filter(([first]) => first === key).map((path) => path.slice(1));
    const shown = field(inner, { changed: paths, before: fieldOf(before, key) }, depth + 1);
    const label = Array.isArray(value) ? `${Number(key) + 1}.` : text(key, Infinity);
    const isGroup = isNested(inner) && Object.keys(inner).length > 0;
    return html`
      <div class="${isGroup ? "group" : ""}">
        <dt>${label}</dt>
        <dd>${shown}</dd>
      </div>
    `;
  });
  return html`<dl class="arguments ${Array.isArray(value) ? "items" : ""}">${rows}</dl>`;
}

/** A whole value as labelled fields. Nothing is cut, and a box that must be scrolled says so. */
export function fields(value: Json, changes: Changes = { changed: [] }): Html {
  const json = visibleJson(value, 2);
  const shown = json.length > MAX_FIELDS_LENGTH ? code(value) : field(value, changes, 0);
  const lines = json.split(/\n|\\n/, LONG.lines + 1).length;
  if (json.length <= LONG.characters && lines <= LONG.lines) return html`<div>${shown}</div>`;
  const length = number(json.length);
  return html`
    <p class="callout waiting">These are ${length} characters. Scroll the box to read them all.</p>
    <div class="scrolls" tabindex="0">${shown}</div>
  `;
}

/** Every value that is not an object or an array, with its path. */
function* leaves(value: Json, path: string[] = []): Generator<[string[], Json]> {
  if (!isNested(value)) return yield [path, value];
  for (const [key, inner] of Object.entries(value)) yield* leaves(inner, [...path, key]);
}

/** The first few values on one line, for a list. */
export function preview(value: Json): Html {
  const items = leaves(value).take(4).map(([path, leaf]) =>
    html`<span><span class="soft">${text(clip(path.join("."), 40))}</span> ${
      text(String(leaf), 80)
    }</span>`
  );
  return html`<span class="preview">${[...items]}</span>`;
}

/** The values that a one-line input can hold exactly, each with its input's name. */
function editable(args: Json): { name: string; path: string[]; value: Json }[] {
  const fits = (value: Json): boolean =>
    typeof value === "string"
      ? value.length <= EDITABLE.length && visible(value) === value
      : value !== null;
  return leaves(isRecord(args) ? args : {}).filter(([, value]) => fits(value)).take(EDITABLE.count)
    .map(([path, value]) => ({ name: `field${visibleJson(path)}`, path, value })).toArray();
}

/** An input for each simple value. `typed` is what an earlier form had in them. */
export function inputs(args: Json, typed: Record<string, string | undefined> = {}): Html[] {
  return editable(args).map(({ name, path, value }) => {
    const shown = typed[name] ?? String(value);
    const options = ["true", "false"].map((one) =>
      html`<option ${one === shown ? "selected" : ""}>${one}</option>`
    );
    const input = typeof value === "boolean"
      ? html`<select name="${name}">${options}</select>`
      : html`<input name="${name}" value="${shown}" autocomplete="off" spellcheck="false">`;
    return html`<label>${text(path.join("."))} ${input}</label>`;
  });
}

function parseAs(like: Json, typed: string, label: string): Json {
  if (typeof like === "string") return typed;
  if (typeof like === "boolean") return typed === "true";
  if (/^\s*-?\d+(?:\.\d+)?(?:e[+-]?\d+)?\s*$/i.test(typed) && Number.isFinite(+typed)) {
    return +typed;
  }
  throw new InvalidArgumentsError(`${label} must be a number, such as 1200 or 12.5.`);
}

/** `args` with what was typed into {@linkcode inputs}. Each value keeps its type. */
export function withInputs(args: Json, form: Record<string, string | undefined>): Json {
  const edited = structuredClone(args);
  for (const { name, path, value } of editable(args)) {
    if (form[name] === undefined) continue;
    const parent = path.slice(0, -1).reduce(fieldOf, edited) as Nested;
    put(parent, path.at(-1)!, parseAs(value, form[name], path.join(".")));
  }
  return edited;
}
