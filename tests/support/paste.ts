import { assertEquals } from "@std/assert";
import { shellWord } from "../../lib/values/command_line.ts";
import { inRepo, RESOLUTION } from "./process.ts";

/** Runs lines in a real shell, as an operator would paste them. It asserts the exit code. */
export async function paste(cwd: string, code: number, lines: string, env: object = {}) {
  const cli = [Deno.execPath(), "run", "-qA", ...RESOLUTION, inRepo("lib/cli/mod.ts")];
  const script = `damper() { ${cli.map(shellWord).join(" ")} "$@"; }\n${lines}`;
  const result = await new Deno.Command("bash", {
    args: ["-ec", script],
    cwd,
    env: { NO_COLOR: "1", ...env },
  }).output();
  const printed = [result.stdout, result.stderr].map((bytes) => new TextDecoder().decode(bytes));
  assertEquals(result.code, code, `${lines}: ${printed.join("")}`);
  return printed.join("");
}
