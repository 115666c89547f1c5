import { GovernanceConfigError } from "../../errors.ts";
import type { TrustedContext } from "../../identity/context.ts";
import { snapshot } from "../../values/snapshot.ts";

/** A look-up on the server, such as the email address on file for an account. */
export type TrustedSource = {
  // A method, so that a source may declare the arguments that it expects.
  lookUp(args: Record<string, unknown>, ctx: TrustedContext): unknown;
}["lookUp"];

/** The look-ups that {@linkcode trusted} can name. */
export type TrustedSources = Readonly<Record<string, TrustedSource>>;

/** A tool's `authorize`: a check of its arguments against something the model cannot choose. */
export interface Gate<Args> {
  (args: Args, ctx: TrustedContext, sources?: TrustedSources): boolean | Promise<boolean>;
  /** What the arguments are checked against: the caller, or a named trusted source. */
  readonly anchor: "caller" | { readonly source: string };
}

/**
 * Makes an `authorize` gate that checks the arguments against who is calling.
 *
 * @param check Gets the arguments and the caller's context. Only `true` allows the call.
 *
 * @example
 * ```ts
 * import { assertEquals, assertRejects } from "@std/assert";
 * import * as v from "valibot";
 * import { AuthorizationDeniedError, caller, govern } from "@damper/damper";
 *
 * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
 * await using gov = govern({ kv: ":memory:", context });
 * const balance = gov.tool({
 *   name: "balance",
 *   description: "Read an account's balance.",
 *   parameters: v.object({ accountId: v.string() }),
 *   authorize: caller((a, ctx) => a.accountId === ctx.actor.id),
 *   execute: () => 40,
 * });
 *
 * assertEquals(await gov.call(balance, { accountId: "u-1" }), 40);
 * await assertRejects(() => gov.call(balance, { accountId: "u-2" }), AuthorizationDeniedError);
 * ```
 */
export function caller<Args>(
  check: (args: Args, ctx: TrustedContext) => boolean | Promise<boolean>,
): Gate<Args> {
  if (typeof check !== "function") throw new GovernanceConfigError("caller takes a function.");
  const gate = (args: Args, ctx: TrustedContext): boolean | Promise<boolean> => check(args, ctx);
  return Object.assign(gate, { anchor: "caller" as const });
}

/**
 * Makes an `authorize` gate that checks the arguments against a value that your server looks up.
 *
 * @param source The name of a look-up in the `trustedSources` option of `govern()`. If the look-up
 *   returns `undefined`, `null` or `""`, the call is denied and `check` does not run.
 * @param check Gets the arguments and the value that was found. Only `true` allows the call.
 *
 * @example
 * ```ts
 * import { assertEquals, assertRejects } from "@std/assert";
 * import * as v from "valibot";
 * import { AuthorizationDeniedError, govern, trusted } from "@damper/damper";
 *
 * await using gov = govern({
 *   kv: ":memory:",
 *   context: { actor: { id: "u-1", roles: [] }, tenantId: "acme" },
 *   trustedSources: { emailOnFile: () => "pat@example.com" },
 * });
 * const sendLink = gov.tool({
 *   name: "send_link",
 *   description: "Send a sign-in link.",
 *   parameters: v.object({ to: v.string() }),
 *   sideEffect: true,
 *   authorize: trusted("emailOnFile", (a, email) => a.to === email),
 *   execute: () => "Sent.",
 * });
 *
 * assertEquals(await gov.call(sendLink, { to: "pat@example.com" }), "Sent.");
 * await assertRejects(
 *   () => gov.call(sendLink, { to: "x@example.net" }),
 *   AuthorizationDeniedError,
 * );
 * ```
 */
export function trusted<Args, Value = unknown>(
  source: string,
  check: (args: Args, value: Value) => boolean | Promise<boolean>,
): Gate<Args> {
  if (typeof source !== "string" || typeof check !== "function") {
    throw new GovernanceConfigError("trusted takes a source's name and a function.");
  }
  const gate = async (
    args: Args,
    ctx: TrustedContext,
    sources?: TrustedSources,
  ): Promise<boolean> => {
    const value = await sources?.[source](snapshot(args) as Record<string, unknown>, ctx);
    return value !== undefined && value !== null && value !== "" && check(args, value as Value);
  };
  return Object.assign(gate, { anchor: { source } });
}
