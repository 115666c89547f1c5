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

/**
 * Marks a built-in redactor. Its masker takes plain JSON directly, which saves two copies on every
 * call.
 */
const MASKER = Symbol.for("damper.masker");

function createRedactor(masker: Masker): Redactor {
  const redactor: Redactor = (value) => redactJson(toPlain(value).json, redactor);
  return Object.defineProperty(redactor, MASKER, { value: masker });
}

/**
 * Runs a redactor on plain JSON, without changing the input. If the redactor throws, the whole
 * value is withheld.
 */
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

/**
 * Converts a callback's answer to plain JSON. The callback must be synchronous, so a promise is
 * withheld.
 */
export function plainAnswer(answer: unknown): Json | undefined {
  if (!(answer instanceof Promise)) return toPlain(answer).json;
  answer.catch(() => {});
  return PLACEHOLDER;
}

/**
 * The default redactor. It masks sensitive fields, credentials and personal data, and keeps ids,
 * dates and hashes.
 *
 * @param value The arguments, result or error text to redact.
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

/**
 * A redactor that masks nothing. The audit log then holds whatever the tool saw, including secrets.
 *
 * @param value The value, which is returned unchanged.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { identityRedactor } from "@damper/damper/adapters";
 *
 * assertEquals(identityRedactor({ password: "p" }), { password: "p" });
 * ```
 */
export const identityRedactor: Redactor = (value): unknown => value;

/**
 * Makes a redactor that masks more field names, in addition to what {@linkcode defaultRedactor}
 * masks.
 *
 * @param names The field names. They match in any spelling, such as camelCase or snake_case.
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

/**
 * Makes a redactor that runs {@linkcode defaultRedactor}, and then your own function on every
 * string and property name.
 *
 * @param mask Returns the text to store. It must be synchronous.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { textRedactor } from "@damper/damper/adapters";
 *
 * const redact = textRedactor((text) => text.replace(/EMP-\d+/g, "[employee]"));
 * assertEquals(redact("EMP-17 is pat@example.com"), "[employee] is [redacted]");
 * ```
 */
export function textRedactor(mask: (text: string) => string): Redactor {
  if (typeof mask !== "function") throw new GovernanceConfigError("textRedactor takes a function.");
  return createRedactor(createMasker({ ...DEFAULT_RULES, extra: mask }));
}

/**
 * Combines redactors into one.
 *
 * @param redactors The redactors, which run from left to right.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { composeRedactors, redactFields } from "@damper/damper/adapters";
 *
 * const redact = composeRedactors(redactFields(["diagnosis"]), redactFields(["salary"]));
 * assertEquals(redact({ diagnosis: "flu", salary: 100, ward: "B" }), {
 *   diagnosis: "[redacted]",
 *   salary: "[redacted]",
 *   ward: "B",
 * });
 * ```
 */
export function composeRedactors(...redactors: Redactor[]): Redactor {
  if (!redactors.length || redactors.some((redactor) => typeof redactor !== "function")) {
    throw new GovernanceConfigError("composeRedactors takes one or more redactors.");
  }
  return (value) => redactors.reduce(redactJson, toPlain(value).json);
}
