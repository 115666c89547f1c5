import { hash } from "node:crypto";
import { GovernanceConfigError } from "../errors.ts";

/**
 * Whether a database can have a chain of this name.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { isChainName } from "@damper/damper/admin";
 *
 * assertEquals(isChainName("acme"), true);
 * assertEquals(isChainName("Acme Ltd"), false);
 * ```
 */
export function isChainName(name: string): boolean {
  return /^[\w.:/@~-]{1,72}(?:\.access)?$/.test(name);
}

/** Returns `name`, or throws if it is not a valid chain name. */
export function checkChainName(name: string): string {
  if (isChainName(name)) return name;
  throw new GovernanceConfigError(
    '"chain" must be up to 72 characters: letters, digits and _ . : / @ -.',
  );
}

/**
 * Turns any text, such as a tenant's id, into a chain name. Text that is not a valid name gets a
 * hash, so two texts never share a chain, and no text names an access chain.
 *
 * @example
 * ```ts
 * import { assertEquals, assertMatch } from "@std/assert";
 * import { toChainName } from "@damper/damper/admin";
 *
 * assertEquals(toChainName("acme"), "acme");
 * assertMatch(toChainName("Acme Ltd"), /^Acme_Ltd~[0-9a-f]{32}$/);
 * ```
 */
export function toChainName(text: string): string {
  if (isChainName(text) && !/~|\.access$|^\.+$/.test(text)) return text;
  const start = text.slice(0, 30).replace(/[^\w-]+/g, "_");
  return `${start}~${hash("sha256", JSON.stringify(text)).slice(0, 32)}`;
}
