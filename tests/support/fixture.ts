// What the stored-format fixture holds. Run as a script, it writes a new one to the path it is given.
import { DatabaseSync } from "node:sqlite";
import { gzipSync } from "node:zlib";
import * as v from "valibot";
import { createCheckpoint, generateSigningKeys } from "../../lib/audit.ts";
import { govern, type Governor } from "../../mod.ts";
import { alice, fail, keyed, refundTool, tempDir } from "./basics.ts";

export const CLOCK = () => Date.UTC(2027, 0, 2);
export const LARGE = "A large result, in chunks. ".repeat(5000);
export const CHAT = { agent: "Support", id: "c-1" };
export const BOUND = { ...alice, attributes: { since: new Date(0) } };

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
  // KV's own expiry runs on the real clock, and would empty the fixture within a week.
  const { set } = Deno.AtomicOperation.prototype;
  Deno.AtomicOperation.prototype.set = function (key, value) {
    return set.call(this, key, value);
  };
  const gov = govern({ kv, clock: CLOCK, ...hmacKey && { hmacKey } });
  const { large, flaky, gated } = fixtureTools(gov);
  await large.call();
  await flaky.call().catch(() => {});
  await gated.call({ id: "o-1", at: "2027-03-01" }).catch(() => {});
  await gov.bind(CHAT, BOUND);
  const { signingKey, verifierKey } = generateSigningKeys("example.com/fixture");
  await createCheckpoint(gov.audit, { signingKey });
  await gov.close();
  new DatabaseSync(kv).exec(`VACUUM INTO '${dir.path}/whole.db'`);
  Deno.writeFileSync(`${out}.db.gz`, gzipSync(Deno.readFileSync(`${dir.path}/whole.db`)));
  Deno.writeTextFileSync(`${out}.pub`, `${verifierKey}\n`);
}
