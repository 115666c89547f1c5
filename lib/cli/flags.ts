// The flags that several commands share, and the functions that read flag values.
import type { TrustedContext } from "../../mod.ts";
import { chainSetting, isChainName, toChainName } from "../admin.ts";
import { parseTime } from "../values/time_text.ts";
import { type Flags, misuse } from "./command.ts";

/** The flags that name a chain in a database. */
export const KV_FLAGS = {
  kv: ["<path|url>", "The KV or Postgres database (default: DAMPER_KV, else .damper/damper.db)"],
  chain: ["<name>", 'The chain in it (default: DAMPER_CHAIN, else "default")'],
} as const;

/** The flags that name an audit log, which is a chain or a file. */
export const SOURCE_FLAGS = {
  ...KV_FLAGS,
  file: ["<path>", "A JSONL log file to use instead of a database"],
} as const;

/** The flags of an action that is recorded in the audit log. */
export const ACT_FLAGS = {
  by: ["<name>", "Your name, for the audit log"],
  reason: ["<text>", "The reason, for the audit log"],
} as const;

/** Returns a flag's value, if the flag was given. */
export function textFlag(flags: Flags, name: string): string | undefined {
  const value = flags[name];
  if (value === "") throw misuse(`--${name} is empty.`);
  return value as string | undefined;
}

/** Parses a whole number. `what` names the flag or argument in the error message. */
export function wholeNumber(text: string, what: string): number {
  if (!/^\d{1,15}$/.test(text)) throw misuse(`${what} must be a whole number, not "${text}".`);
  return Number(text);
}

/** Parses the value of `--before`. */
export function parseBefore(text: string): Date {
  const time = parseTime(text);
  if (!Number.isNaN(time)) return new Date(time);
  throw misuse(`--before must be a time such as 2027-01-31 or 2027-01-31T09:30, not "${text}".`);
}

/** Returns the chain that `--chain` or DAMPER_CHAIN names. `--chain` also accepts a tenant's id. */
export function chainName(flags: Flags): string | undefined {
  const name = textFlag(flags, "chain");
  return name && !isChainName(name) ? toChainName(name) : name ?? chainSetting();
}

/** Returns who acts, and why. Anyone who can run a command has the database, and so is an admin. */
export function adminAct(flags: Flags): { by: TrustedContext; reason?: string } {
  const id = textFlag(flags, "by");
  if (!id) throw misuse("Say who does this, with --by.");
  return {
    by: { actor: { id, roles: ["admin"] }, tenantId: "*" },
    reason: textFlag(flags, "reason"),
  };
}

/** Throws if `--actor` is given without `--tenant`. */
export function requireActorTenant(flags: Flags): void {
  if (!flags.actor || flags.tenant) return;
  throw misuse(
    "An actor's id is unique only within a tenant. Give --tenant, or --tenant '*' for all.",
  );
}
