// Uses Damper from outside the checkout, as a new user would: from git, and as JSR would ship it.
import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { dirname } from "node:path";
import { eventually, tempDir } from "../support/basics.ts";
import { inRepo } from "../support/process.ts";

const tutorial = Deno.readTextFileSync(inRepo("docs/tutorial.md"));
const blocks = [...tutorial.matchAll(/^```(\w+)(?: title=(\S+))?\n([^]*?)^```/gm)].map((
  [, language, file, text],
) => ({ language, file, text }));
const fileOf = (name: string) => blocks.find(({ file }) => file === name)!.text;
const env = {
  NO_COLOR: "1",
  DAMPER_REPO: `file://${inRepo("")}`,
  PATH: `${dirname(Deno.execPath())}:${Deno.env.get("PATH")}`,
};

async function sh(cwd: string, command: string, code = 0): Promise<string> {
  const result = await new Deno.Command("sh", { args: ["-c", `(${command}) 2>&1`], cwd, env })
    .output();
  const printed = new TextDecoder().decode(result.stdout);
  assertEquals(result.code, code, `${command}\n${printed}`);
  return printed;
}

/** Serves the dashboard by the README's task line, and gives its status. */
async function dashboardStatus(cwd: string): Promise<{ valid: boolean; count: number }> {
  const { tasks } = JSON.parse(Deno.readTextFileSync(`${cwd}/deno.json`));
  assertStringIncludes(Deno.readTextFileSync(inRepo("README.md")), JSON.stringify(tasks.dashboard));
  const child = new Deno.Command("sh", {
    args: ["-c", "exec deno task dashboard --port 0 > served.txt 2>&1"],
    cwd,
    env,
  }).spawn();
  try {
    const link = new URL(
      await eventually(() =>
        Deno.readTextFile(`${cwd}/served.txt`).then(
          (text) => /http\S+token=\S+(?=\n)/.exec(text)?.[0],
          () => "",
        )
      ),
    );
    const get = (path: string) =>
      fetch(new URL(path, link), {
        headers: { authorization: `Bearer ${link.searchParams.get("token")}` },
      });
    assertStringIncludes(await (await get("/entries")).text(), "refund_order");
    return await (await get("/api/status")).json();
  } finally {
    child.kill();
    await child.status;
    Deno.removeSync(`${cwd}/served.txt`);
  }
}

Deno.test("the tutorial works in an empty folder, from a git clone", async () => {
  using dir = tempDir();
  for (const { language, file, text } of blocks) {
    if (file) Deno.writeTextFileSync(`${dir.path}/${file}`, text);
    if (file === "tamper.ts") assertEquals((await dashboardStatus(dir.path)).valid, true);
    if (language !== "sh") continue;
    // The comments after a command are what it must print.
    for (const [, command, comments] of text.matchAll(/^([^#\n].*)\n((?:# .*\n)*)/gm)) {
      const printed = await sh(dir.path, command, comments.includes("BROKEN") ? 1 : 0);
      for (const line of comments.split("\n")) assertStringIncludes(printed, line.slice(2));
    }
  }
  await sh(dir.path, "deno check agent.ts tamper.ts");
  assertEquals((await dashboardStatus(dir.path)).valid, false);
});

Deno.test("the package passes a dry run, ships only what users need, and works from those files", async () => {
  using dir = tempDir();
  const at = (path: string) => `${dir.path}/${path}`;
  await sh(dir.path, 'git clone -q "$DAMPER_REPO" source && mkdir package app');
  // `deno publish` ignores --import-map, so the copy names the npm builds itself.
  const user = JSON.parse(fileOf("deno.json"));
  const imports = Object.fromEntries(
    Object.entries(user.imports).filter(([name]) => !name.startsWith("@damper/")),
  );
  const config = JSON.parse(Deno.readTextFileSync(at("source/deno.json")));
  Deno.writeTextFileSync(at("source/deno.json"), JSON.stringify({ ...config, imports }));
  const dryRun = await sh(at("source"), "deno publish --dry-run --allow-dirty");
  const files = [...dryRun.matchAll(/file:\S+\/source\/(\S+) \(/g)].map(([, file]) => file);
  assert(files.includes("mod.ts") && !/warning\[/.test(dryRun), dryRun);
  assertEquals(
    files.filter((file) =>
      !/^(?:(?:lib|dashboard)\/.*\.ts|mod\.ts|deno\.json|LICENSE|README\.md|CHANGELOG\.md)$/.test(
        file,
      )
    ),
    [],
  );
  await sh(at("source"), `cp --parents ${files.join(" ")} ../package`);

  const linked = {
    ...user,
    links: ["../package"],
    imports: { ...imports, "@damper/damper": `jsr:@damper/damper@${config.version}` },
  };
  Deno.writeTextFileSync(at("app/deno.json"), JSON.stringify(linked));
  Deno.writeTextFileSync(at("app/agent.ts"), fileOf("agent.ts"));
  assertStringIncludes(
    await sh(at("app"), "deno install && deno check agent.ts && deno task agent"),
    "Refunding o-1",
  );
  assertStringIncludes(await sh(at("app"), "deno task damper verify"), "Valid: 4 entries");
  const { valid, count } = await dashboardStatus(at("app"));
  assertEquals([valid, count], [true, 4]);

  Deno.writeTextFileSync(at("app/deno.json"), JSON.stringify({ ...linked, unstable: [] }));
  assertStringIncludes(await sh(at("app"), "deno task damper verify", 2), '"unstable": ["kv"]');
});

Deno.test("every export has JSDoc", async () => {
  const { exports } = JSON.parse(Deno.readTextFileSync(inRepo("deno.json")));
  const entries = Object.values(exports).join(" ");
  // It also reports the types that are deliberately not exported, which are no concern here.
  const report = await sh(
    inRepo(""),
    `deno doc --lint --import-map=tests/npm/imports.json ${entries} || true`,
  );
  assertEquals(report.match(/error\[missing-[^]*?-->.*/g), null);
  assert(/Checked \d+ files|documentation lint errors?/.test(report), report);
});
