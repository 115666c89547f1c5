import { assertEquals } from "@std/assert";
import { decodeKey, encodeKey } from "../../lib/store/postgres/encoding.ts";
import { fc } from "../npm/fast_check.ts";

Deno.test("keys sort in Postgres as they do in Deno KV, and are read back as they were", async () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "\0", "\n", "é", "😀", "\uffff") });
  const key = fc.array(fc.oneof(text, fc.integer(), fc.double({ noNaN: true })), { minLength: 1 });
  await fc.assert(
    fc.asyncProperty(fc.array(key), async (keys) => {
      using kv = await Deno.openKv(":memory:");
      for (const one of keys) await kv.set(one, 0);
      const sorted = (await Array.fromAsync(kv.list({ prefix: [] }))).map(({ key }) => key);
      const encoded = new Map(keys.map(encodeKey).map((bytes) => [bytes.toString("hex"), bytes]));
      assertEquals([...encoded.values()].sort((a, b) => a.compare(b)).map(decodeKey), sorted);
    }),
    { seed: 1, numRuns: 100 },
  );
});
