import type { Json } from "../values/json.ts";
import { toPlain } from "../values/plain.ts";
import { PLACEHOLDER } from "./detector.ts";
import { mapFields } from "./masker.ts";
import { defaultMasker, orWithheld, plainAnswer } from "./redactors.ts";

/** The kind of payload that is on its way to a browser. */
export type WireKind = "tool_args" | "tool_result" | "tool_error" | "activity";

/**
 * Decides what a browser sees of a payload: `(kind, payload)`, or `(payload)` alone if the function
 * declares exactly one parameter. If it throws, the payload is withheld.
 */
export type WirePolicy =
  // These two overloads type a function's parameters, so that a lone one is the payload.
  | { (kind: WireKind, payload: unknown): unknown; (payload: unknown): unknown }
  // These overloads accept a function of two parameters. One is generic, so TypeScript infers no
  // parameter types from them.
  | { (kind: WireKind, payload: unknown): unknown; <T>(kind: WireKind, payload: T): unknown };

/**
 * The default {@linkcode WirePolicy}. It keeps a payload's outer shape, and masks every value.
 *
 * @param _kind The kind of payload. All kinds are treated alike.
 * @param payload What would be sent to the browser.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { withhold } from "@damper/damper/adapters";
 *
 * assertEquals(withhold("tool_args", { id: 7, tags: ["a"] }), {
 *   id: "[redacted]",
 *   tags: "[redacted]",
 * });
 * ```
 */
export function withhold(_kind: WireKind, payload: unknown): unknown {
  return orWithheld(() => {
    if (payload === undefined || payload === null || payload === "") return payload;
    if (Array.isArray(payload)) return Array.from(payload, () => PLACEHOLDER);
    if (Object.prototype.toString.call(payload) !== "[object Object]") return PLACEHOLDER;
    return mapFields(payload as Record<string, unknown>, defaultMasker.text, () => PLACEHOLDER);
  });
}

/**
 * The {@linkcode WirePolicy} that sends every payload to the browser unchanged.
 *
 * @param _kind The kind of payload. All kinds are treated alike.
 * @param payload What is sent to the browser.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { publishRaw } from "@damper/damper/adapters";
 *
 * assertEquals(publishRaw("tool_result", { total: 40 }), { total: 40 });
 * ```
 */
export function publishRaw(_kind: WireKind, payload: unknown): unknown {
  return payload;
}

const RAW = Symbol.for("damper.publishRaw");
Object.defineProperty(publishRaw, RAW, { value: true });

/** Whether `policy` is {@linkcode publishRaw}, from any copy of Damper. */
export function isPublishRaw(policy: WirePolicy): boolean {
  return RAW in policy;
}

/**
 * What a browser sees of `payload`. The policy gets a copy, so it cannot change another view.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { withhold } from "@damper/damper/adapters";
 * import { wireView } from "@damper/damper/admin";
 *
 * assertEquals(wireView(withhold, "tool_args", { id: 7 }), { id: "[redacted]" });
 * ```
 */
export function wireView(
  policy: WirePolicy,
  kind: WireKind,
  payload: Json | undefined,
): Json | undefined {
  if (payload === undefined || isPublishRaw(policy)) return payload;
  if (policy === withhold) return withhold(kind, payload) as Json;
  try {
    const copy = toPlain(payload).json;
    return plainAnswer(
      Reflect.apply(policy, undefined, policy.length === 1 ? [copy] : [kind, copy]),
    );
  } catch {
    return withhold(kind, payload) as Json;
  }
}
