// The npm package's declarations, as `tsc` sees them in an app outside the checkout.
import { assertEquals } from "@std/assert";
import { tempDir } from "../support/basics.ts";
import { inRepo } from "../support/process.ts";
import { codeBlocks, sh } from "./support.ts";

const SAME = `
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends (<T>() => T extends B ? 1 : 2) ? true : false;
`;

const WITHOUT_FLUE = `
import * as v from "valibot";
import { type ExecutionContext, govern } from "@damper/damper";
export * as adapters from "@damper/damper/adapters";
export * as admin from "@damper/damper/admin";
export * as audit from "@damper/damper/audit";
export * as postgres from "@damper/damper/postgres";
${SAME}
export const gov = govern();
export const tool = gov.tool({
  name: "lookup",
  description: "Look up an order.",
  parameters: v.object({ id: v.string() }),
  annotations: { readOnlyHint: true },
  execute(a, ctx) {
    ctx.log.info(a.id);
    // @ts-expect-error: the log has no such method.
    ctx.log.shout(a.id);
    return { total: 1 };
  },
});
export const instrumentation = gov.instrumentation();
const { total } = await gov.call(tool, { id: "o-1" });
await gov.check(tool, { id: "o-1" });
true satisfies Same<[typeof tool.name, typeof total], [string, number]>;
// @ts-expect-error: the id is a string.
await gov.call(tool, { id: 1 });
// An import that fails gives \`any\`, which must not reach the app.
true satisfies Same<ExecutionContext<true>["harness"]["name"], string>;
`;

const OTHER_FRAMEWORKS = `
import { McpServer } from "@modelcontextprotocol/server";
import { governChat, toAiTools } from "@damper/damper/ai-sdk";
import { registerTools } from "@damper/damper/mcp";
import { gov, tool } from "./main.js";
export * as otel from "@damper/damper/otel";

const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
toAiTools(gov, [tool], { context });
await governChat(gov, { tools: { tool }, messages: [], conversation: { agent: "a", id: "1" } });
registerTools(new McpServer({ name: "shop", version: "1" }), gov, [tool], { authenticate: () => context });
`;

const WITH_FLUE = `
import { type FlueHarness, type FlueLogger, instrument, type ToolDefinition, type ToolStep, useTool } from "@flue/runtime";
import * as v from "valibot";
import { govern } from "@damper/damper";
${SAME}
declare function helper(log: FlueLogger, step: ToolStep, harness: FlueHarness): void;

const gov = govern();
instrument(gov.instrumentation({ rules: { bash: "deny" } }));
export const tool = gov.tool({
  name: "count",
  description: "Count something.",
  parameters: v.object({ what: v.string() }),
  durable: true,
  harness: true,
  async execute(a, ctx) {
    true satisfies Same<typeof ctx.harness, FlueHarness>;
    helper(ctx.log, ctx.step, ctx.harness);
    ctx.log.info("Counting.", { what: a.what });
    const { data } = await ctx.harness.prompt(a.what, { result: v.number() });
    const count = await ctx.step.do("count", () => data);
    true satisfies Same<typeof count, number>;
    // @ts-expect-error: the harness has no such method.
    ctx.harness.shout();
    return count;
  },
});
useTool(tool);
export const tools: ToolDefinition[] = [tool];
`;

/** Installs the packed file and some other packages in a new app. */
async function install(cwd: string, packages: string): Promise<void> {
  Deno.mkdirSync(cwd, { recursive: true });
  Deno.writeTextFileSync(`${cwd}/package.json`, '{ "type": "module" }');
  const common = "../damper.tgz @types/node@22 valibot";
  await sh(cwd, `npm install --no-audit --no-fund --ignore-scripts ${common} ${packages}`);
}

/** Compiles some programs and every declaration that they reach, and returns the errors. */
async function compile(cwd: string, programs: Record<string, string>): Promise<string[]> {
  for (const [name, text] of Object.entries(programs)) {
    Deno.writeTextFileSync(`${cwd}/${name}`, text);
  }
  const flags = "--strict --skipLibCheck false --declaration --noEmit --pretty false " +
    "--module nodenext --target es2022 --lib es2022 --types node";
  const files = Object.keys(programs).join(" ");
  const printed = await sh(cwd, `node_modules/.bin/tsc ${flags} ${files} || [ $? -le 2 ]`);
  return printed.split(/\n(?! )/).filter(Boolean);
}

/** Leaves out the errors in the frameworks' own declarations, which Damper cannot fix. */
const ours = (errors: string[]) =>
  errors.filter((text) => !/^node_modules\/(?!@damper)/.test(text));

Deno.test("the package's declarations compile", async (t) => {
  using dir = tempDir();
  await sh(inRepo(""), `deno task pack --output ${dir.path}/damper.tgz`);

  for (const version of [5, 7]) {
    await t.step(`without any framework, on TypeScript ${version}`, async () => {
      const cwd = `${dir.path}/plain-${version}`;
      await install(cwd, `typescript@${version}`);
      await sh(cwd, "test ! -e node_modules/@flue");
      assertEquals(await compile(cwd, { "main.ts": WITHOUT_FLUE }), []);
    });
  }

  await t.step("with the AI SDK, MCP and OpenTelemetry, and without Flue", async () => {
    const cwd = `${dir.path}/others`;
    await install(cwd, "typescript@7 ai@7 @modelcontextprotocol/server@2 @opentelemetry/api@1");
    await sh(cwd, "test ! -e node_modules/@flue");
    const programs = { "main.ts": WITHOUT_FLUE, "others.ts": OTHER_FRAMEWORKS };
    assertEquals(ours(await compile(cwd, programs)), []);
  });

  for (const version of ["2.1.0", "2.3.0"]) {
    await t.step(`with Flue ${version}`, async () => {
      const cwd = `${dir.path}/flue-${version}`;
      // The samples use the Hono that Flue brings, since two versions have different types.
      await install(cwd, `typescript@7 @flue/runtime@${version}`);
      const samples = codeBlocks("docs/flue.md").filter(({ text }) => !text.includes("Deno."))
        .map(({ text }, index) => [`sample_${index}.ts`, text]);
      const programs = { "main.ts": WITH_FLUE, ...Object.fromEntries(samples) };
      assertEquals(ours(await compile(cwd, programs)), []);
    });
  }
});
