import { GovernanceConfigError } from "../errors.ts";
import type { TrustedSources } from "../policy/authorize.ts";
import type { RbacAdapter } from "../policy/roles.ts";
import { pathOf } from "../policy/schema.ts";
import { scopeProblem } from "../policy/scopes.ts";
import { clip } from "../values/json.ts";
import type { Call } from "./call.ts";
import { refusals } from "./refusals.ts";

const MAX_ISSUES = 5;

/** Refuses a call that its host has refused, or has given up on. */
export function checkHost(call: Call): void {
  const { refusal, signal } = call.request;
  if (!refusal && !signal?.aborted) return;
  call.gate = refusal?.gate ?? "signal";
  throw refusal?.error ?? refusals.aborted();
}

/** Refuses arguments that are too large or fail the schema, and keeps the parsed ones. */
export async function checkArguments(call: Call): Promise<void> {
  const schema = call.request.isParsed ? undefined : call.tool.parameters;
  call.gate = "validate";
  if (schema && !call.problem) {
    const result = await call.ask("validate", (args) => schema["~standard"].validate(args));
    if (result.issues) {
      const issues = Array.from(result.issues).slice(0, MAX_ISSUES);
      // A message can quote a value out of its field, where no redactor would know it: the log
      // gets only the places.
      throw refusals.invalidArguments(
        issues.map((issue) => clip(`${pathOf(issue)}: ${issue.message}`, 300)).join("; "),
        `Invalid: ${issues.map(pathOf).join(", ")}.`,
      );
    }
    call.setArgs(result.value);
  }
  if (call.problem) throw refusals.invalidArguments(call.problem);
}

/** Refuses an actor who lacks the tool's roles. */
export async function checkRoles(call: Call, rbac: RbacAdapter): Promise<void> {
  const { name: tool, requireRoles: requiredRoles = [] } = call.tool;
  if (await call.ask("roles", (_, ctx) => rbac.can({ tool, requiredRoles, ctx })) === true) return;
  const held = call.ctx.actor.roles.join(", ") || "none";
  throw refusals.role(`It needs one of ${requiredRoles.join(", ")}. The actor has ${held}.`);
}

/** Refuses a call that touches a resource outside the actor's scopes. */
export async function checkScope(call: Call): Promise<void> {
  const answer: unknown = await call.ask("scope", call.tool.scope!);
  const scopes: unknown[] = Array.isArray(answer) ? Array.from(answer) : [answer];
  const texts = scopes.filter((scope) => typeof scope === "string");
  call.scopes = Object.freeze(texts);
  const problem = texts.length < scopes.length
    ? "The tool's scope gave something that is not a string."
    : scopeProblem(texts, call.ctx.scopes);
  if (problem) throw refusals.scope(problem);
}

/** Refuses a call unless its `authorize` answers `true`. */
export async function checkAuthorize(call: Call, sources: TrustedSources): Promise<void> {
  const gate = call.tool.authorize!;
  const answer: unknown = await call.ask("authorize", (args, ctx) => gate(args, ctx, sources));
  if (answer === true) return;
  const { anchor } = gate;
  const against = typeof anchor === "object" ? `the source "${anchor.source}"` : "the caller";
  const said = answer === false ? "failed" : `gave a value of type ${typeof answer}, not true`;
  throw refusals.authorize(`The check against ${against} ${said}.`);
}

/** Asks a callback for a key, which must be a non-empty string. */
export async function askForKey(
  call: Call,
  gate: string,
  callback: Parameters<Call["ask"]>[1],
): Promise<string> {
  const key = await call.ask(gate, callback);
  if (typeof key === "string" && key.trim()) return key;
  throw new GovernanceConfigError(
    `The ${gate} key of "${call.tool.name}" is empty or is not a string.`,
  );
}
