import process from "node:process";
import { GovernanceConfigError } from "../errors.ts";
import { readText } from "./files.ts";

/** Deno's namespace, or `undefined` on Node. */
export const deno: typeof Deno | undefined = globalThis.Deno;

/** Throws on a Node that is too old, where Damper loads and would fail later with no clear cause. */
export function requireSupportedNode(): void {
  const [major, minor] = process.versions.node.split(".").map(Number);
  if (deno || major > 22 || (major === 22 && minor >= 13)) return;
  throw new GovernanceConfigError(
    `Damper needs Node 22.13 or later, and ${process.execPath} is Node ${process.versions.node}.`,
  );
}

/**
 * Reads an environment variable. Without permission it throws, because an HMAC key that cannot be
 * read must not be treated as unset.
 */
export function variable(name: string): string | undefined {
  try {
    return deno ? deno.env.get(name) : process.env[name];
  } catch (cause) {
    throw new GovernanceConfigError(
      `Damper may not read ${name}. Run with --allow-env='DAMPER_*,DENO_*'.`,
      { cause },
    );
  }
}

/** Reads one of Damper's own variables, where an empty value is a mistake and not a default. */
export function setting(name: string): string | undefined {
  const value = variable(name);
  if (value?.trim() !== "") return value;
  throw new GovernanceConfigError(`${name} is empty. Give it a value, or remove it.`);
}

/** Reads a secret from the variable `name`, or from the file that `name_FILE` names. */
export function secretSetting(name: string): string | undefined {
  const value = setting(name);
  const path = setting(`${name}_FILE`);
  if (path === undefined) return value;
  if (value !== undefined) {
    throw new GovernanceConfigError(`Set ${name} or ${name}_FILE, not both.`);
  }
  const secret = readText(path, `${name}_FILE`).trim();
  if (!secret) throw new GovernanceConfigError(`${name}_FILE names an empty file: ${path}`);
  return secret;
}

/** Whether this is Deno Deploy, where files last only as long as one instance. */
export function onDeploy(): boolean {
  return ["true", "1"].includes(variable("DENO_DEPLOY") ?? "");
}

/**
 * Whether `NODE_ENV` or `DENO_ENV` is `production`. It never makes Deno prompt for access to
 * `NODE_ENV`.
 */
export function inProduction(): boolean {
  const permission = deno?.permissions?.querySync({ name: "env", variable: "NODE_ENV" });
  const names = permission && permission.state !== "granted" ? [] : ["NODE_ENV"];
  return [...names, "DENO_ENV"].some((name) => variable(name) === "production");
}
