// Each callback is set up, and then set off, inside one user's `gov.run`. None may inherit that user.
import { assertEquals } from "@std/assert";
import { generateSigningKeys, InMemoryAuditLog } from "../../lib/audit.ts";
import { coreOf } from "../../lib/core/core.ts";
import { govern, type GovernOptions, type Governor } from "../../mod.ts";
import {
  alice,
  boss,
  capturedErrors,
  eventually,
  order,
  refundTool,
  refused,
} from "../support/basics.ts";
import { app, outcome } from "./support.ts";

type Callback = () => Promise<void>;
interface Case {
  options?(callback: Callback): GovernOptions;
  before?(gov: Governor, callback: Callback): unknown;
  after?(gov: Governor, callback: Callback): unknown;
}

const { signingKey } = generateSigningKeys("example.com/log");
const CASES: Record<string, Case> = {
  "onEntry": { before: (gov, callback) => gov.onEntry(callback) },
  "onRequest": { before: (gov, callback) => gov.approvals.onRequest(callback) },
  "watch": { before: (gov, callback) => gov.approvals.watch(callback, { everyMs: 5 }) },
  "resumeDecided": { after: (gov, callback) => gov.approvals.resumeDecided(callback) },
  "onCheckpoint": {
    options: (onCheckpoint) => ({ checkpoints: { signingKey, onCheckpoint, everyMs: 5 } }),
  },
  "a sink": {
    options(callback) {
      const log = new InMemoryAuditLog();
      return {
        audit: {
          append: (entry) => callback().then(() => log.append(entry)),
          entries: () => log.entries(),
        },
      };
    },
  },
};

for (const [name, { options, before, after }] of Object.entries(CASES)) {
  Deno.test(`${name} runs with no caller's identity`, async () => {
    using _ = capturedErrors();
    const answers: (string | undefined)[] = [];
    const callback: Callback = async () => {
      const answer = await gov.check(probe, order);
      answers.push(answer.allowed ? "has a caller" : answer.code);
    };
    await using gov = govern({ kv: ":memory:", ...options?.(callback) });
    const { tool: probe } = refundTool(gov, { name: "probe" });
    const { call } = refundTool(gov, { approval: true });
    await gov.run(alice, async () => {
      before?.(gov, callback);
      const { ref } = await refused(call(), "approval_pending");
      if (name === "onRequest") await eventually(() => answers.length);
      await gov.approvals.decide(ref, { by: boss, approve: true });
      await after?.(gov, callback);
      await eventually(() => answers.length);
    });
    assertEquals(new Set(answers), new Set(["missing_context"]));
  });
}

Deno.test("the last checkpoint is not handed over as the user who closes the governor", async () => {
  const callers: unknown[] = [];
  const onCheckpoint = () => callers.push(coreOf(gov).identity.surrounding());
  const gov: Governor = govern({ kv: ":memory:", checkpoints: { signingKey, onCheckpoint } });
  await refundTool(gov).call();
  await gov.run(alice, () => gov.close());
  assertEquals(callers, [undefined]);
});

Deno.test("a call that an onRequest listener makes is logged under no tenant", async () => {
  using _ = capturedErrors();
  await using site = await app();
  const notify = refundTool(site.gov, { name: "notify" });
  const { call } = refundTool(site.gov, { approval: true });
  const outcomes: string[] = [];
  site.gov.approvals.onRequest(async () => {
    outcomes.push(await outcome(site.gov.call(notify.tool, order)));
  });
  await Promise.all(
    [alice, { ...alice, tenantId: "globex" }].map((as) => outcome(call(order, as))),
  );
  await eventually(() => outcomes.length === 2);
  assertEquals(outcomes, ["missing_context", "missing_context"]);
  assertEquals((await site.of("acme").json("/api/entries?tool=notify")).entries, []);
});
