// Gates on trial. They are asked once the live ones have passed, and only their verdict is kept.
import { toDemand } from "../approvals/policy.ts";
import type { Observed } from "../audit/entry.ts";
import { deadline } from "../runtime/time.ts";
import type { TrustedSources } from "./authorize.ts";
import type { Call } from "./call.ts";
import { checkAuthorize, checkRoles, checkScope, type Question } from "./gates.ts";
import type { RbacAdapter } from "./roles.ts";

/** The longest that observed gates hold up a call, all together. */
const OBSERVE_MS = 1000;

/** Asks a tool's observed gates side by side. It never rejects, and changes nothing of the call. */
export async function observe(
  call: Call,
  { rbac, sources }: { rbac: RbacAdapter; sources: TrustedSources },
): Promise<Observed> {
  const gates = call.tool.observe!;
  const question: Question = {
    tool: { ...gates, name: call.tool.name },
    ctx: call.ctx,
    scopes: [],
    ask: async (_, callback): Promise<never> => await callback(call.args(), call.ctx) as never,
  };
  const verdicts: Observed = {};
  async function ask(gate: keyof Observed, objects: () => Promise<unknown>): Promise<void> {
    if (!gates[gate]) return;
    verdicts[gate] = "timeout";
    verdicts[gate] = await objects().then(
      (objection) => !objection ? "allow" : gate === "approval" ? "ask" : "deny",
      () => "error" as const,
    );
  }
  const asking = Promise.all([
    ask("approval", async () => toDemand(await question.ask("approval", gates.approval!), "any")),
    ask("authorize", () => checkAuthorize(question, sources)),
    ask("requireRoles", () => checkRoles(question, rbac)),
    ask("scope", () => checkScope(question)),
  ]);
  const ms = Math.min(OBSERVE_MS, call.ledger.database.connection.deadlineMs);
  await deadline(asking, ms).catch(() => {});
  return { ...verdicts };
}
