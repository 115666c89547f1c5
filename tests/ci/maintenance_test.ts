// Maintenance commands race in two real processes, on a database file and on Postgres.
import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { existsSync } from "node:fs";
import { HashChainAuditLog, KvAuditLog } from "../../lib/audit.ts";
import { govern } from "../../mod.ts";
import { fakeClock, keyed, range, refundTool, sleep, tempDir, user } from "../support/basics.ts";
import { type Command, runCommand } from "../support/maintenance.ts";
import { startPostgres } from "../support/postgres.ts";
import { spawn } from "../support/process.ts";

const NAMES = ["erase", "prune", "recover", "adopt-key"] as const;
const START = Date.now() - 60_000;
/** The holder's deadline is also its lease. */
const SHORT_LEASE_MS = 600;

let server: Awaited<ReturnType<typeof startPostgres>>;
Deno.test.beforeAll(async () => void (server = await startPostgres()));
Deno.test.afterAll(() => server[Symbol.asyncDispose]());

/** A database with three seconds of calls, and two commands whose work on it overlaps. */
async function prepare(store: string, dir: string, names: Command["name"][]) {
  const kv = store === "Postgres" ? await server.createDatabase() : `${dir}/a.db`;
  const time = fakeClock(START);
  await using gov = govern({ kv, clock: time.clock });
  const { call } = refundTool(gov, keyed);
  for (const second of range(3)) {
    time.now = START + second * 1000;
    await Promise.all(
      range(30).map((n) => call({ id: `${second}-${n}`, cents: 1 }, user(`p${n % 3}`))),
    );
  }
  const commands = names.map((name, n): Command => (
    { name, actorId: `p${n}`, before: START + (n + 1) * 1000, archive: `${dir}/${n}.jsonl` }
  ));
  return { kv, commands };
}

/** Starts a command in another process, and waits until that holds the lock or has ended. */
async function startHolder(settings: object) {
  const child = spawn("tests/support/programs/maintain.ts", [JSON.stringify(settings)], {
    stdin: "piped",
  });
  const errors = new Response(child.stderr).text();
  const output = child.stdout.pipeThrough(new TextDecoderStream()).values();
  const first = (await output.next()).value ?? "";
  let isOver = false;
  const status = child.status.finally(() => isOver = true);
  let ending: Promise<string> | undefined;
  async function finish() {
    await child.stdin.close().catch(() => {});
    if (!isOver) child.kill("SIGCONT");
    const printed = first + (await Array.fromAsync(output)).join("") + await errors;
    await status;
    return printed.replace("held\n", "").trim();
  }
  return {
    isHeld: first.startsWith("held"),
    /** Lets it go on, and gives how it ended. */
    finish: () => ending ??= finish(),
    [Symbol.asyncDispose]: async () => void await (ending ??= finish()),
  };
}

async function exportOf(options: { kv: string; hmacKey?: string }): Promise<string> {
  await using log = new KvAuditLog(options);
  assertEquals(await log.verify(), { valid: true });
  return (await log.entries()).map((entry) => `${JSON.stringify(entry)}\n`).join("");
}

/** Each archive and the export verify alone, and together they are the whole log. */
async function assertEvidence(
  dir: string,
  options: { kv: string; hmacKey?: string },
  commands: Command[],
) {
  const archives = commands.map(({ archive }) => archive).filter(existsSync).map((path) =>
    Deno.readTextFileSync(path)
  );
  const parts = [...archives, await exportOf(options)];
  let seqs: number[] = [];
  for (const text of [...parts, parts.join("")]) {
    const path = `${dir}/${crypto.randomUUID()}.jsonl`;
    Deno.writeTextFileSync(path, text);
    // An archive from before the adoption has no HMAC key.
    const key = text.includes('"keyId"') && { hmacKey: "k" };
    await using log = new HashChainAuditLog({ path, ...key });
    assertEquals(await log.verify(), { valid: true });
    seqs = (await log.entries()).map(({ seq }) => seq);
  }
  assertEquals(seqs, range(Math.max(seqs.length, 180)));
}

const keyAfter = (...names: string[]) => names.includes("adopt-key") ? { hmacKey: "k" } : {};

for (const store of ["a file", "Postgres"]) {
  Deno.test(`on ${store}, a second maintenance command waits for the first, and calls do not`, async (t) => {
    for (const names of NAMES.flatMap((first) => NAMES.map((second) => [first, second]))) {
      await t.step(names.join(", then "), async () => {
        using dir = tempDir();
        const { kv, commands } = await prepare(store, dir.path, names);
        await using holder = await startHolder({ options: { kv }, command: commands[0], step: 1 });
        assert(holder.isHeld);
        const second = runCommand({ kv, ...keyAfter(names[0]) }, commands[1]);
        {
          // An app is stopped while its HMAC key is adopted, so there another app makes the call.
          await using gov = govern({ kv, ...names[0] === "adopt-key" && { chain: "other" } });
          await refundTool(gov, keyed).call();
        }
        assertEquals(await Promise.race([second, sleep(150)]), undefined);
        assertEquals({ first: await holder.finish(), second: await second }, {
          first: "done",
          second: "done",
        });
        await assertEvidence(dir.path, { kv, ...keyAfter(...names) }, commands);
      });
    }
  });

  for (const signal of ["SIGKILL", "SIGSTOP"]) {
    Deno.test(`on ${store}, a maintenance command that gets ${signal} loses its turn, and writes no more`, async (t) => {
      const pairs: Command["name"][][] = [
        ["erase", "prune"],
        ["prune", "erase"],
        ...NAMES.map((name) => [name, name]),
      ];
      for (
        const [names, step] of pairs.flatMap((names) =>
          [1, 2, 3].map((step) => [names, step] as const)
        )
      ) {
        await t.step(`${names.join(", then ")}, at write ${step}`, async () => {
          using dir = tempDir();
          const { kv, commands } = await prepare(store, dir.path, names);
          const options = { kv, deadlineMs: SHORT_LEASE_MS };
          await using holder = await startHolder({ options, command: commands[0], step, signal });
          if (!holder.isHeld) return assertEquals(await holder.finish(), "done");
          // A prune that dies before it has committed leaves an archive that the next one writes again.
          const isUncommitted = names[0] === "prune" && step < 3;
          if (isUncommitted && signal === "SIGKILL") Deno.removeSync(commands[0].archive);
          assertEquals(await runCommand({ kv }, commands[1]), "done");

          const after = { kv, ...keyAfter(...names) };
          const log = await exportOf(after);
          const ending = await holder.finish();
          if (signal === "SIGSTOP") assertStringIncludes(ending, "took over");
          assertEquals(await exportOf(after), log);
          // As the manual says, a command that was cut off is run again.
          if (names[1] === "erase" && names[0] === "prune" && !isUncommitted) {
            assertEquals(
              await runCommand(after, { ...commands[0], archive: `${dir.path}/again` }),
              "done",
            );
          }
          await assertEvidence(dir.path, after, commands);
        });
      }
    });
  }
}
