// Each gate gives a refusal, or nothing if the call may go on.
import { budgetAt, type Charge } from "../../limits/budget.ts";
import { refusals, refuse, type Refused } from "../../refusals.ts";
import { clip } from "../../values/json.ts";
import type { Call } from "../call.ts";
import { issuePath } from "../tools/schema.ts";
import type { TrustedSources } from "./authorize.ts";
import type { RbacAdapter } from "./roles.ts";
import { scopeProblem } from "./scopes.ts";

const MAX_ISSUES = 5;

/**
 * The parts of a call that a gate uses. An observed gate gets a stand-in, so it cannot change the
 * real call.
 */
export type Question = Pick<Call, "tool" | "ctx" | "scopes" | "ask">;

/** Refuses a call that the integration has already refused, or whose signal is aborted. */
export function checkHost({ request: { refusal, signal } }: Call): Refused | undefined {
  return refusal ?? (signal?.aborted ? refuse("signal", refusals.aborted()) : undefined);
}

/** Refuses arguments that are too large or fail the schema, and keeps the parsed ones. */
export async function checkArguments(call: Call): Promise<Refused | undefined> {
  const schema = call.request.isParsed ? undefined : call.tool.parameters;
  if (schema && !call.problem) {
    const result = await call.ask("validate", (args) => schema["~standard"].validate(args));
    if (result.issues) {
      const issues = Array.from(result.issues).slice(0, MAX_ISSUES);
      const problems = issues.map((issue) => clip(`${issuePath(issue)}: ${issue.message}`, 300));
      // A schema's message can quote a value without its field name, where no redactor would
      // recognize it. So the audit log gets only the paths of the invalid fields.
      const places = `Invalid: ${issues.map(issuePath).join(", ")}.`;
      return refuse("validate", refusals.invalidArguments(problems.join("; "), places));
    }
    call.setArgs(result.value);
  }
  if (call.problem) return refuse("validate", refusals.invalidArguments(call.problem));
}

/** Refuses an actor who lacks the tool's roles. */
export async function checkRoles(call: Question, rbac: RbacAdapter): Promise<Refused | undefined> {
  const { name: tool, requireRoles: requiredRoles = [] } = call.tool;
  if (await call.ask("roles", (_, ctx) => rbac.can({ tool, requiredRoles, ctx })) === true) return;
  const has = call.ctx.actor.roles.join(", ") || "none";
  return refuse(
    "roles",
    refusals.role(`It needs one of ${requiredRoles.join(", ")}. The actor has ${has}.`),
  );
}

/** Refuses a call that touches a resource outside the actor's scopes. */
export async function checkScope(call: Question): Promise<Refused | undefined> {
  const answer: unknown = await call.ask("scope", call.tool.scope!);
  const scopes: unknown[] = Array.isArray(answer) ? Array.from(answer) : [answer];
  const texts = scopes.filter((scope) => typeof scope === "string");
  call.scopes = Object.freeze(texts);
  const problem = texts.length < scopes.length
    ? "The tool's scope returned a value that is not a string."
    : scopeProblem(texts, call.ctx.scopes);
  if (problem) return refuse("scope", refusals.scope(problem));
}

/** Refuses a call unless its `authorize` answers `true`. */
export async function checkAuthorize(
  call: Question,
  sources: TrustedSources,
): Promise<Refused | undefined> {
  const gate = call.tool.authorize!;
  const answer: unknown = await call.ask("authorize", (args, ctx) => gate(args, ctx, sources));
  if (answer === true) return;
  const { anchor } = gate;
  const against = typeof anchor === "object" ? `the source "${anchor.source}"` : "the caller";
  const said = answer === false ? "failed" : `gave a value of type ${typeof answer}, not true`;
  return refuse("authorize", refusals.authorize(`The check against ${against} ${said}.`));
}

/** Works out what a call costs under each of its limits. */
export async function askForCharges(call: Call): Promise<Charge[]> {
  const charges: Charge[] = [];
  const { ctx, tool } = call;
  for (const [index, limit] of tool.limits!.entries()) {
    const key = limit.key ? await call.askForKey("limits", limit.key) : ctx.actor.id;
    const cost = limit.cost ? await call.ask("limits", (args) => limit.cost!(args)) : 1;
    const at = budgetAt(ctx.tenantId, tool.name, tool.limits!, index, key);
    charges.push({ name: limit.budget ?? tool.name, at, limit, cost });
  }
  return charges;
}
