import { hash } from "node:crypto";
import { GovernanceConfigError } from "../errors.ts";

/** Whether a database can have a chain of this name. */
export function isChainName(name: string): boolean {
  return /^[\w.:/@~-]{1,72}(?:\.access)?$/.test(name);
}

/** Gives `name` if a chain can have it. */
export function checkChainName(name: string): string {
  if (isChainName(name)) return name;
  throw new GovernanceConfigError(
    '"chain" must be up to 72 letters, digits or signs out of _ . : / @ and -.',
  );
}

/**
 * The chain for any text, such as a tenant's id. One that cannot be a name as it is gets a hash, so no
 * two texts share a chain, and none names an access chain.
 */
export function toChainName(text: string): string {
  if (isChainName(text) && !/~|\.access$|^\.+$/.test(text)) return text;
  const start = text.slice(0, 30).replace(/[^\w-]+/g, "_");
  return `${start}~${hash("sha256", JSON.stringify(text)).slice(0, 32)}`;
}
