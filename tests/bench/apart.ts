import { spawn } from "../support/process.ts";
import { rates, scratch, type Work } from "./measure.ts";

/** Sets up a work, and puts what must be closed on the stack. */
export type Contender = (stack: AsyncDisposableStack) => Work | Promise<Work>;

/**
 * As `rates`, with each contender of `script` in a process of its own. In one process, SQLite's
 * databases share a page cache, and one that is starved of it runs up to half as fast.
 */
export async function ratesApart<K extends string>(
  script: string,
  names: readonly K[],
  rounds: number,
  warmUps?: number,
): Promise<Record<K, number>> {
  await using stack = new AsyncDisposableStack();
  const works = names.map((name) => {
    const child = spawn(script, [name], { stdin: "piped" });
    const errors = new Response(child.stderr).text();
    const orders = child.stdin.getWriter();
    const answers = child.stdout.pipeThrough(new TextDecoderStream()).getReader();
    stack.defer(async () => {
      await Promise.allSettled([orders.close(), child.status]);
    });
    return [name, async () => {
      await orders.write(Uint8Array.of(1)).catch(() => {});
      const { value } = await answers.read();
      if (!value) throw new Error(`The contender ${name} failed: ${await errors}`);
      return Number(value);
    }];
  });
  return await rates(Object.fromEntries(works), rounds, warmUps);
}

/** The other end: runs the contender that the command line names, once for each byte of input. */
export async function contend(contenders: Record<string, Contender>): Promise<void> {
  await using stack = new AsyncDisposableStack();
  stack.defer(() => Deno.removeSync(scratch, { recursive: true }));
  const work = await contenders[Deno.args[0]](stack);
  for await (const _ of Deno.stdin.readable) console.log(await work());
}
