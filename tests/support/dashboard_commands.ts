import { tempDir } from "./basics.ts";
import { inRepo, RESOLUTION } from "./process.ts";

const ENTITIES: Record<string, string> = { "&#39;": "'", "&quot;": '"', "&amp;": "&" };

/** Has a shell run each command that a page prints, in an empty folder, and gives what each said. */
export async function runPrinted(page: string, env: Record<string, string> = {}) {
  using dir = tempDir();
  const damper = ["run", "-qA", ...RESOLUTION, inRepo("lib/cli/mod.ts")];
  const said: string[] = [];
  for (const [, escaped] of page.matchAll(/<pre[^>]*>(damper [^<]*)/g)) {
    const line = escaped.replace(/&#?\w+;/g, (entity) => ENTITIES[entity]);
    // In a terminal, a person answers the question that comes before an archive.
    const yes = line.includes("--archive") ? " --yes" : "";
    const script = `run=("$@"); damper() { "\${run[@]}" "$@"; }; ${line}${yes} 2>&1`;
    const { stdout } = await new Deno.Command("bash", {
      args: ["-c", script, "bash", Deno.execPath(), ...damper],
      cwd: dir.path,
      env: { DAMPER_HMAC_KEY: "a key", NO_COLOR: "1", ...env },
    }).output();
    said.push(new TextDecoder().decode(stdout));
  }
  return said;
}
