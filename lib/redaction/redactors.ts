import { GovernanceConfigError } from "../errors.ts";
import type { Json } from "../values/json.ts";
import { toPlain } from "../values/plain.ts";
import { CREDENTIAL_DETECTORS } from "./credentials.ts";
import { PLACEHOLDER } from "./detector.ts";
import { CREDENTIAL_NAMES, PERSONAL_NAMES } from "./field_names.ts";
import { createMasker, type Masker, type MaskRules } from "./masker.ts";
import { PERSONAL_DETECTORS } from "./personal.ts";
import { squash } from "./spelling.ts";
import { maskInSlices } from "./time_sliced.ts";

/**
 * Turns arguments, a result or an error's text into what the log stores. It is given its own copy,
 * as plain JSON, and may return anything. If it throws, the value is withheld.
 */
export type Redactor = (value: unknown) => unknown;

const DEFAULT_RULES: MaskRules = {
  names: [CREDENTIAL_NAMES, PERSONAL_NAMES],
  detectors: [...CREDENTIAL_DETECTORS, ...PERSONAL_DETECTORS],
  isPersonal: true,
};

/** Masks credentials and personal data. */
export const defaultMasker: Masker = createMasker(DEFAULT_RULES);

/** Masks only credentials: for an approver, and for an error on its way to the model. */
export const credentialMasker: Masker = createMasker({
  names: [CREDENTIAL_NAMES],
  detectors: CREDENTIAL_DETECTORS,
  isPersonal: false,
});

/** Built-in redactors take plain JSON as it is, which spares two copies on every call. */
const MASKER = Symbol.for("damper.masker");

function createRedactor(masker: Masker): Redactor {
  const redactor: Redactor = (value) => redactJson(toPlain(value).json, redactor);
  return Object.defineProperty(redactor, MASKER, { value: masker });
}

/** Runs a redactor on plain JSON, which stays as it is. A redactor that throws withholds. */
export function redactJson(json: Json | undefined, redactor: Redactor): Json | undefined {
  if (json === undefined) return undefined;
  const masker: Masker | undefined = Reflect.get(redactor, MASKER);
  return orWithheld(() =>
    masker ? masker.json(json) : plainAnswer(redactor(toPlain(json, Infinity).json))
  );
}

/** As {@linkcode redactJson}, for a large value: a built-in redactor lets other work go on. */
export async function redactLargeJson(json: Json, redactor: Redactor): Promise<Json | undefined> {
  const masker: Masker | undefined = Reflect.get(redactor, MASKER);
  return masker
    ? await maskInSlices(masker, json).catch(() => PLACEHOLDER)
    : redactJson(json, redactor);
}

/** What `view` gives, or the placeholder if it throws. */
export function orWithheld(view: () => Json | undefined): Json | undefined {
  try {
    return view();
  } catch {
    return PLACEHOLDER;
  }
}

/** An application's answer as plain JSON. A promise is no answer, and is withheld. */
export function plainAnswer(answer: unknown): Json | undefined {
  if (!(answer instanceof Promise)) return toPlain(answer).json;
  answer.catch(() => {});
  return PLACEHOLDER;
}

/**
 * Masks sensitive fields, credentials and personal data, and keeps ids, dates and hashes.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { defaultRedactor } from "@damper/damper/adapters";
 *
 * assertEquals(defaultRedactor({ order: "ORD-17", apiKey: "k", note: "ask pat@example.com" }), {
 *   order: "ORD-17",
 *   apiKey: "[redacted]",
 *   note: "ask [redacted]",
 * });
 * ```
 */
export const defaultRedactor: Redactor = createRedactor(defaultMasker);

/** Masks nothing. The log then holds whatever the tool saw, secrets included. */
export const identityRedactor: Redactor = (value): unknown => value;

/**
 * {@linkcode defaultRedactor}, with more field names. They match in any spelling.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { redactFields } from "@damper/damper/adapters";
 *
 * const redact = redactFields(["homeAddress"]);
 * assertEquals(redact({ home_address: "1 High St", password: "p" }), {
 *   home_address: "[redacted]",
 *   password: "[redacted]",
 * });
 * ```
 */
export function redactFields(names: readonly string[]): Redactor {
  if (!Array.isArray(names) || !names.every((name) => typeof name === "string" && squash(name))) {
    throw new GovernanceConfigError("redactFields takes a list of field names.");
  }
  const own = { parts: [], words: [], phrases: names.map(squash) };
  return createRedactor(createMasker({ ...DEFAULT_RULES, names: [...DEFAULT_RULES.names, own] }));
}

/** {@linkcode defaultRedactor}, followed by `mask` on every string and every key. */
export function textRedactor(mask: (text: string) => string): Redactor {
  if (typeof mask !== "function") throw new GovernanceConfigError("textRedactor takes a function.");
  return createRedactor(createMasker({ ...DEFAULT_RULES, extra: mask }));
}

/** Runs redactors from left to right. */
export function composeRedactors(...redactors: Redactor[]): Redactor {
  if (!redactors.length || redactors.some((redactor) => typeof redactor !== "function")) {
    throw new GovernanceConfigError("composeRedactors takes one or more redactors.");
  }
  return (value) => redactors.reduce(redactJson, toPlain(value).json);
}
