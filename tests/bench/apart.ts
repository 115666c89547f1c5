import process from "node:process";
import { spawn } from "../support/process.ts";
import { rates, scratch, type Work } from "./measure.ts";

/** Sets up a work. What it opens ends with its process. */
export type Contender = () => Work | Promise<Work>;

/** Starts the process of the contender that has this name. */
export type Start = (name: string) => Deno.ChildProcess;

export const onDeno = (script: string, env?: Record<string, string>): Start => (name) =>
  spawn(script, [name], { stdin: "piped", env });

/** Starts a contender's process, which ends with `stack`, and gives the work that runs it once. */
export function workApart(start: Start, name: string, stack: AsyncDisposableStack): Work {
  const child = start(name);
  const errors = new Response(child.stderr).text();
  const orders = child.stdin.getWriter();
  const answers = child.stdout.pipeThrough(new TextDecoderStream()).getReader();
  stack.defer(async () => {
    await Promise.allSettled([orders.close(), child.status]);
  });
  return async () => {
    await orders.write(Uint8Array.of(1)).catch(() => {});
    const { value } = await answers.read();
    if (!value) throw new Error(`The contender ${name} failed: ${await errors}`);
    return Number(value);
  };
}

/**
 * As `rates`, with each contender in a process of its own. In one process, SQLite's databases share a
 * page cache, and one that is starved of it runs up to half as fast.
 */
export async function ratesApart<K extends string>(
  start: Start,
  names: readonly K[],
  rounds: number,
  warmUps?: number,
): Promise<Record<K, number>> {
  await using stack = new AsyncDisposableStack();
  const works = names.map((name) => [name, workApart(start, name, stack)]);
  return await rates(Object.fromEntries(works), rounds, warmUps);
}

/** The other end: runs the contender that the command line names, once for each byte of input. */
export async function contend(contenders: Record<string, Contender>): Promise<void> {
  process.on("exit", () => Deno.removeSync(scratch, { recursive: true }));
  const work = await contenders[Deno.args[0]]();
  for await (const _ of process.stdin) console.log(`${await work()}`);
  process.exit();
}
