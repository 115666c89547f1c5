import type { GovernOptions } from "../../mod.ts";
import { contend, type Contender, onDeno, ratesApart } from "./apart.ts";
import { bareCommits } from "./bare.ts";
import { app, KEYED, load, newPath, row, table } from "./measure.ts";
import { target } from "./targets.ts";

const COUNT = 20_000;

const verifying = (options: () => GovernOptions): Contender => async () => {
  const { gov, read } = app(options());
  await load(500, COUNT, read)();
  return async () => (await gov.audit.verify()).valid ? COUNT : NaN;
};

const CONTENDERS: Record<string, Contender> = {
  async floor() {
    const kv = await Deno.openKv(newPath());
    await bareCommits(kv)(500, COUNT / 500);
    return async () => {
      let listed = 0;
      for await (const _ of kv.list({ prefix: ["damper"] }, { batchSize: 500 })) listed++;
      return listed;
    };
  },
  plain: verifying(() => ({})),
  keyed: verifying(() => KEYED),
  file: verifying(() => ({ audit: newPath("jsonl") })),
};

export async function verification(): Promise<void> {
  table("Verification", "Path", "Entries a second", "Floor a second", "Ratio");
  const of = await ratesApart(onDeno("tests/bench/verification.ts"), Object.keys(CONTENDERS), 5);
  for (
    const [name, rate, floor] of [
      ["`verify()` from KV", of.plain, of.floor],
      ["From KV, `hmacKey`", of.keyed, of.floor],
      ["From a file, to the same from KV", of.file, of.plain],
    ] as const
  ) row(name, rate, floor, rate / floor);
  target("Local KV, unkeyed verification to the floor", of.plain / of.floor, 0.35);
}

if (import.meta.main) await contend(CONTENDERS);
