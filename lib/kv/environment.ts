import { GovernanceConfigError } from "../errors.ts";

/** Reads a variable. Without permission it throws, since an unread key must not mean "no key". */
export function variable(name: string): string | undefined {
  try {
    return Deno.env.get(name);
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

/** Reads a small text file, without its byte order mark. `role` says what the file was for. */
export function readText(path: string, role: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Deno.readFileSync(path));
  } catch (cause) {
    const why = cause instanceof TypeError ? `${path} is not UTF-8` : (cause as Error).message;
    throw new GovernanceConfigError(`Cannot read ${role}: ${why}`, { cause });
  }
}

/** Whether this is Deno Deploy, where files last only as long as one instance. */
export function onDeploy(): boolean {
  return variable("DENO_DEPLOY") === "true";
}
