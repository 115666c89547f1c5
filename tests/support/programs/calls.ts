// Makes keyed side effects, each of which adds a line to a file, and prints how they ended.
import * as v from "valibot";
import { openClaims } from "../../../lib/idempotency/claim_records.ts";
import { govern, isGovernanceError, type TrustedContext } from "../../../mod.ts";
import { wrapped } from "../stores.ts";

const { options, effects, prefix = "", calls = 1, keys = calls, callers = 1, killAt, tenants } =
  JSON.parse(
    Deno.args[0],
  );
let steps = 0;
/** Dies, as by `kill -9`, at the step with the number `killAt`. */
const step = () => ++steps === killAt ? Deno.kill(Deno.pid, "SIGKILL") : undefined;

if (killAt) {
  options.kv = wrapped(options.kv, (real) => ({
    async commit(commit) {
      // Upkeep is no step of the call. Each of the call's commits reserves or completes its key.
      const isCall = commit.writes.some(({ key }) =>
        String(key[1]).startsWith(`${openClaims.name}\n`)
      );
      if (isCall) step();
      const version = await real.commit(commit);
      if (isCall) step();
      return version;
    },
  }));
}
if (tenants) options.chain = (ctx: TrustedContext) => ctx.tenantId;

await using gov = govern(options);
const tool = gov.tool({
  name: "pay",
  description: "Pay.",
  parameters: v.object({ id: v.string() }),
  sideEffect: true,
  requireRoles: ["payer"],
  idempotency: { key: (a) => a.id },
  execute(a) {
    step();
    if (effects) Deno.writeTextFileSync(effects, `${a.id}\n`, { append: true });
    step();
    return a.id;
  },
});
const as = (key: number) =>
  gov.withContext({
    actor: { id: "alice", roles: ["payer"] },
    tenantId: tenants ? `t${key % tenants}` : "acme",
  });
const endings: Record<string, number> = {};
let next = 0;
await Promise.all(Array.from({ length: callers }, async () => {
  while (next < calls) {
    const key = next++ % keys;
    const ending = await as(key).call(tool, { id: prefix + key })
      .then(
        () => "ok",
        (error) =>
          isGovernanceError(error)
            ? `${error.code}${calls > 1 ? "" : `: ${error.message}`}`
            : String(error),
      );
    endings[ending] = (endings[ending] ?? 0) + 1;
  }
}));
console.log(JSON.stringify(endings));
