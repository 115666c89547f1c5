// A durable tool in real Flue. The first run dies between its two steps, and the second recovers.
import { init } from "@flue/runtime";
import { sqlite } from "@flue/runtime/node";
import { DatabaseSync } from "node:sqlite";
import * as v from "valibot";
import { govern } from "../../../mod.ts";
import { alice, boss, eventually } from "../basics.ts";
import { agentWith, chat, script, startFlue } from "../flue.ts";

const { crash } = JSON.parse(Deno.args[0]);
const effect = (name: string) => Deno.writeTextFileSync("effects", `${name}\n`, { append: true });
await using gov = govern();
const agent = agentWith(gov.tool({
  name: "move",
  description: "Move money.",
  parameters: v.object({ id: v.string() }),
  sideEffect: true,
  durable: true,
  approval: true,
  limits: [{ max: 1, windowMs: 1e6 }],
  idempotency: { key: (a) => a.id },
  async execute(_, ctx) {
    await ctx.step.do("debit", () => (effect("debit"), 1));
    if (crash) Deno.kill(Deno.pid, "SIGKILL");
    await ctx.step.do("credit", () => (effect("credit"), 1));
    return "moved";
  },
}));

if (!crash) {
  // Stands in for waiting until the dead process's lease runs out.
  const db = new DatabaseSync("flue.db");
  db.exec("UPDATE flue_agent_submissions SET lease_expires_at = 1 WHERE status = 'running'");
  db.close();
}
await using flue = await startFlue(gov, [agent], { db: sqlite("flue.db") });
if (crash) {
  await gov.bind(chat("c"), alice);
  await flue.turn("c", [["move", { id: "m-1" }]]);
  await gov.approvals.decide((await gov.approvals.list())[0].ref, { by: boss, approve: true });
  const handle = init(agent, { id: "c" });
  await handle.read(await handle.dispatch(script(["move", { id: "m-1" }])));
}
await eventually(() => flue.model.saw.length);
console.log(JSON.stringify({ saw: flue.model.saw, entries: await gov.audit.entries() }));
