// What the stored-format fixture holds. Run as a script, it writes a new one to the path it is given.
import { DatabaseSync } from "node:sqlite";
import { gzipSync } from "node:zlib";
import * as v from "valibot";
import { createCheckpoint, generateSigningKeys } from "../../lib/audit.ts";
import { govern, type GovernOptions, type Governor } from "../../mod.ts";
import { alice, fail, keyed, order, refundTool, tempDir, user } from "./basics.ts";

export const CLOCK = () => Date.UTC(2027, 0, 2);
export const LARGE = "A large result, in chunks. ".repeat(5000);
export const CHAT = { agent: "Support", id: "c-1" };
export const BOUND = { ...alice, attributes: { since: new Date(0) } };
export const GUS = user("gus", { tenantId: "globex" });
const OPS = user("ops", { roles: ["admin"], tenantId: "*" });
/** From format 2 on, one tenant has a chain that was pruned and erased, a request and a switch. */
export const FORMAT_2: GovernOptions = {
  clock: CLOCK,
  chain: ({ tenantId }) => tenantId === "globex" ? tenantId : "default",
};

export function fixtureTools(gov: Governor) {
  const at = v.pipe(v.string(), v.transform((text) => new Date(text)));
  return {
    large: refundTool(gov, {
      name: "large",
      ...keyed,
      limits: [{ max: 1, windowMs: 60_000 }],
      execute: () => LARGE,
    }),
    flaky: refundTool(gov, { name: "flaky", ...keyed, execute: () => fail() }),
    gated: refundTool(gov, {
      name: "gated",
      approval: true,
      parameters: v.object({ id: v.string(), at }),
    }),
  };
}

if (import.meta.main) {
  const [out, hmacKey] = Deno.args;
  using dir = tempDir();
  const kv = `${dir.path}/a.db`;
  const gov = govern({ kv, ...FORMAT_2, ...hmacKey && { hmacKey } });
  const { large, flaky, gated } = fixtureTools(gov);
  await large.call();
  await flaky.call().catch(() => {});
  await gated.call({ id: "o-1", at: "2027-03-01" }).catch(() => {});
  await gov.bind(CHAT, BOUND);
  await large.call(order, GUS);
  await gov.prune({ before: new Date(CLOCK() + 1), chain: "globex" }, { by: OPS });
  await large.call({ id: "erased", cents: 1 }, { ...GUS, actor: { id: "ivy", roles: [] } });
  await gov.erase({ tenantId: "globex", actorId: "ivy" }, { by: OPS });
  await gated.call({ id: "o-2", at: "2027-03-01" }, GUS).catch(() => {});
  await gov.disable({ tenantId: "globex", tool: "flaky" }, { by: OPS });
  const { signingKey, verifierKey } = generateSigningKeys("example.com/fixture");
  await createCheckpoint(gov.audit, { signingKey });
  await gov.close();
  new DatabaseSync(kv).exec(`VACUUM INTO '${dir.path}/whole.db'`);
  Deno.writeFileSync(`${out}.db.gz`, gzipSync(Deno.readFileSync(`${dir.path}/whole.db`)));
  Deno.writeTextFileSync(`${out}.pub`, `${verifierKey}\n`);
}
