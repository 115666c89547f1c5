import { assertEquals } from "@std/assert";
import { tempDir } from "./basics.ts";
import { run } from "./process.ts";

export const CLI = "lib/cli/mod.ts";
export const flags = [
  "--allow-read",
  "--allow-write",
  "--allow-net=127.0.0.1",
  "--allow-env=DAMPER_*,DENO_*",
];

/** A folder, and the command line in it. Each command asserts its exit code. */
export function shell() {
  const dir = tempDir();
  return {
    ...dir,
    read: (name: string) => Deno.readTextFileSync(`${dir.path}/${name}`),
    write: (name: string, text: string) => Deno.writeTextFileSync(`${dir.path}/${name}`, text),
    async damper(code: number, args: string | string[], env: Record<string, string> = {}) {
      const result = await run(CLI, typeof args === "string" ? args.split(" ") : args, {
        cwd: dir.path,
        env,
        flags,
      });
      assertEquals(result.code, code, `${args}: ${result.out}${result.err}`);
      return code ? result.out + result.err : result.out;
    },
  };
}
