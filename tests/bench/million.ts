import { HashChainAuditLog, KvAuditLog } from "../../lib/audit.ts";
import { input, sleep, user } from "../support/basics.ts";
import { spawn } from "../support/process.ts";
import { app, load, newPath, rates, row, table, times } from "./measure.ts";
import { peakOf, serveVerified } from "./service.ts";
import { damper, fill, pagesOf } from "./surfaces.ts";

const MILLION = 1_000_000;

async function verifyInChild(args: string[]): Promise<{ seconds: number; peak: number }> {
  const start = performance.now();
  const child = spawn("lib/cli/mod.ts", ["verify", ...args]);
  let peak = 0, isOver = false;
  const result = child.output().finally(() => isOver = true);
  for (; !isOver; await sleep(100)) peak = Math.max(peak, await peakOf(child.pid));
  return { seconds: (await result).success ? (performance.now() - start) / 1000 : NaN, peak };
}

export async function million(): Promise<void> {
  await using small = app();
  await using large = app();
  await fill(small, 10_000);
  const resident: number[] = [];
  await fill(large, MILLION, () => resident.push(Deno.memoryUsage().rss / 2 ** 20));
  const [smallFile, largeFile] = [newPath("jsonl"), newPath("jsonl")];
  await damper(`export --kv ${small.kv} --out ${smallFile}`);
  await damper(`export --kv ${large.kv} --out ${largeFile}`);

  table("A million entries", "Path", "At 10,000", "At 1,000,000", "Ratio");
  await using stack = new AsyncDisposableStack();
  const few = stack.use(await serveVerified(small.kv));
  const many = stack.use(await serveVerified(large.kv));
  for (const name of Object.keys(pagesOf(0)).slice(0, 6)) {
    const ms = await times({
      few: () => few.get(pagesOf(10_000)[name]),
      many: () => many.get(pagesOf(MILLION)[name]),
    }, 51);
    row(
      `${name}, ms`,
      ms.few,
      ms.many,
      ms.many / ms.few,
    );
  }
  const [least, most] = [await peakOf(few.pid), await peakOf(many.pid)];
  row("The dashboard's peak memory, MB", least, most, most / least);
  await stack.disposeAsync();
  for (
    const [name, a, b] of [["KV", ["--kv", small.kv], ["--kv", large.kv]], ["a file", [smallFile], [
      largeFile,
    ]]] as [string, string[], string[]][]
  ) {
    const [first, second] = [await verifyInChild(a), await verifyInChild(b)];
    row(
      `\`damper verify\` of ${name}, seconds`,
      first.seconds,
      second.seconds,
      second.seconds / first.seconds,
    );
    row(
      `Its peak memory, MB`,
      first.peak,
      second.peak,
      second.peak / first.peak,
    );
  }
  const reads = await rates({
    small: load(64, 1280, small.read),
    large: load(64, 1280, large.read),
  }, 9);
  row("Reads a second, 64 callers", reads.small, reads.large, reads.large / reads.small);
  const opening = (open: () => KvAuditLog | HashChainAuditLog) => async () => {
    await using log = open();
    await log.append(input());
  };
  const ms = await times({
    smallKv: opening(() => new KvAuditLog({ kv: small.kv })),
    largeKv: opening(() => new KvAuditLog({ kv: large.kv })),
    smallFile: opening(() => new HashChainAuditLog({ path: smallFile })),
    largeFile: opening(() => new HashChainAuditLog({ path: largeFile })),
  }, 21);
  row("Opening KV and appending, ms", ms.smallKv, ms.largeKv, ms.largeKv / ms.smallKv);
  row(
    "Opening a file and appending, ms",
    ms.smallFile,
    ms.largeFile,
    ms.largeFile / ms.smallFile,
  );
  row(
    "The writer's memory after 200,000 calls, and after all, MB",
    resident[1],
    resident[9],
    resident[9] / resident[1],
  );
  const erasing = async ({ gov }: typeof small) => {
    const start = performance.now();
    await gov.erase({ actorId: "a" }, { by: user("ops", { roles: ["admin"] }) });
    return (performance.now() - start) / 1000;
  };
  const [brief, long] = [await erasing(small), await erasing(large)];
  row("Erasing one person, seconds", brief, long, long / brief);
}
