// The gates under `observe`. They run after the enforced gates have passed, and their verdicts are
// only recorded. They run alongside the call, so a slow gate cannot use up the call's time.
import { toDemand } from "../../approvals/policy.ts";
import type { Observed } from "../../audit/entry.ts";
import { deadline, printFailure } from "../../runtime/time.ts";
import { errorMessage } from "../../values/thrown.ts";
import type { Call } from "../call.ts";
import type { TrustedSources } from "./authorize.ts";
import { checkAuthorize, checkRoles, checkScope, type Question } from "./gates.ts";
import type { RbacAdapter } from "./roles.ts";

/** The longest that a call's last entry waits for its observed gates. */
const OBSERVE_MS = 1000;
/**
 * The call waits for this share of that time before it runs, so the gates can read data before the
 * handler changes it.
 */
const HEAD_START = 0.05;

/** The gates whose error has been printed. Each is printed once. */
const reported = new WeakSet<object>();

/** Starts a tool's observed gates, and waits a moment. It never rejects. */
export async function observe(
  call: Call,
  { rbac, sources }: { rbac: RbacAdapter; sources: TrustedSources },
): Promise<void> {
  const { name, observe: gates = {}, timeoutMs = Infinity } = call.tool;
  const question: Question = {
    tool: { ...gates, name },
    ctx: call.ctx,
    scopes: [],
    ask: async (_, callback): Promise<never> => await callback(call.args(), call.ctx) as never,
  };
  const verdicts: Observed = {};
  async function ask(gate: keyof Observed, objects: () => Promise<unknown>): Promise<void> {
    if (!gates[gate]) return;
    verdicts[gate] = "timeout";
    try {
      verdicts[gate] = !await objects() ? "allow" : gate === "approval" ? "ask" : "deny";
    } catch (error) {
      verdicts[gate] = "error";
      if (reported.has(gates[gate])) return;
      reported.add(gates[gate]);
      printFailure(`the observed "${gate}" of ${name}`)(call.loggedText(errorMessage(error)));
    }
  }
  const asking = Promise.all([
    ask("approval", async () => toDemand(await question.ask("approval", gates.approval!), "any")),
    ask("authorize", () => checkAuthorize(question, sources)),
    ask("requireRoles", () => checkRoles(question, rbac)),
    ask("scope", () => checkScope(question)),
  ]);
  const ms = Math.min(OBSERVE_MS, call.ledger.database.connection.deadlineMs, timeoutMs / 4);
  call.observing = deadline(asking, ms).catch(() => {}).then(() => {
    call.observed = { ...verdicts };
  });
  await deadline(call.observing, HEAD_START * ms).catch(() => {});
}
