import { Buffer } from "node:buffer";
import { InMemoryAuditLog } from "../../lib/audit.ts";
import type { GovernOptions } from "../../mod.ts";
import { contend, type Contender, onDeno, ratesApart } from "./apart.ts";
import { bareCommits } from "./bare.ts";
import { app, FILL, KEYED, load, newPath, rates, row, table } from "./measure.ts";
import { target } from "./targets.ts";

const START = onDeno("tests/bench/calls.ts");
const ROUNDS = 9;
const WARM_UPS = 3;

type Call = "read" | "readAfterAwait" | "write" | "writeRandom";

const bare = (size: number, commits: number): Contender => async () => {
  const commit = bareCommits(await Deno.openKv(newPath()));
  await commit(64, FILL / 64);
  return () => commit(size, commits);
};

const governed =
  (call: Call, callers: number, total: number, options = (): GovernOptions => ({})): Contender =>
  async () => {
    const calls = app(options());
    await load(64, FILL, calls[call])();
    return load(callers, total, calls[call]);
  };

const BUSY = {
  floor: bare(64, 100),
  read: governed("read", 64, 3200),
  awaited: governed("readAfterAwait", 64, 3200),
  write: governed("write", 64, 1280),
  random: governed("writeRandom", 64, 640),
  keyedRead: governed("read", 64, 3200, () => KEYED),
  keyedWrite: governed("write", 64, 1280, () => KEYED),
  file: governed("read", 64, 3200, () => ({ audit: newPath("jsonl") })),
};

const ALONE = {
  loneFloor: bare(1, 200),
  loneRead: governed("read", 1, 200),
  loneWrite: governed("write", 1, 100),
  loneKeyedRead: governed("read", 1, 200, () => KEYED),
  loneKeyedWrite: governed("write", 1, 100, () => KEYED),
};

export async function calls(): Promise<void> {
  table("Calls", "Path", "Calls a second", "Floor a second", "Ratio");
  const busy = await ratesApart(START, Object.keys(BUSY), ROUNDS, WARM_UPS);
  const alone = await ratesApart(START, Object.keys(ALONE), ROUNDS, WARM_UPS);
  const rows: [name: string, rate: number, floor: number][] = [
    ["Reads, 64 callers", busy.read, busy.floor],
    ["Reads, 64 callers, after an `await` in `gov.run`", busy.awaited, busy.floor],
    ["Side effects, 64 callers, keys in order", busy.write, busy.floor],
    ["Side effects, 64 callers, random keys", busy.random, busy.floor],
    ["Reads, 64 callers, `hmacKey`", busy.keyedRead, busy.floor],
    ["Side effects, 64 callers, `hmacKey`", busy.keyedWrite, busy.floor],
    ["Reads, 64 callers, JSONL", busy.file, busy.floor],
    ["A read alone", alone.loneRead, alone.loneFloor],
    ["A side effect alone, to two commits", alone.loneWrite, alone.loneFloor / 2],
    ["A read alone, `hmacKey`", alone.loneKeyedRead, alone.loneFloor],
    ["A side effect alone, `hmacKey`", alone.loneKeyedWrite, alone.loneFloor / 2],
  ];
  for (const [name, rate, floor] of rows) row(name, rate, floor, rate / floor);
  target("Local KV, reads to the floor", busy.read / busy.floor, 0.32);
  target("Local KV, side effects with random keys to the floor", busy.random / busy.floor, 0.09);

  await using memory = app({ audit: new InMemoryAuditLog() });
  await memory.read();
  const [entry] = await memory.gov.audit.entries();
  const { floor, read } = await rates({
    floor: load(1, 3000, () => crypto.subtle.digest("SHA-256", Buffer.from(JSON.stringify(entry)))),
    read: load(1, 3000, memory.read),
  }, 7);
  row("Reads alone, in-memory log", read, floor, read / floor);
}

if (import.meta.main) await contend({ ...BUSY, ...ALONE });
