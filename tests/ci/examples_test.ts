// `.ci/run` runs the examples in JSDoc. This test checks that none is missing. It is in this folder
// because the format of `deno doc --json` depends on the version of Deno.
import { assert, assertEquals } from "@std/assert";
import { inRepo, RESOLUTION } from "../support/process.ts";

interface Documented {
  kind: string;
  jsDoc?: { tags?: { kind: string; doc?: string }[] };
}
type Method = Documented & { name: string };
type Declaration = Documented & { def?: { methods?: Method[] } };
type Modules = Record<string, { symbols: { name: string; declarations: Declaration[] }[] }>;

/** A block that is marked `ignore` does not run, so it does not count. */
const hasExample = ({ jsDoc }: Documented) =>
  jsDoc?.tags?.some(({ kind, doc }) => kind === "example" && /^```ts$/m.test(doc ?? "")) ?? false;

/** The methods that a user calls by name. */
function calledMethods({ kind, def }: Declaration): Method[] {
  const methods = (def?.methods ?? []).filter((method) =>
    method.kind === "method" && !method.name.startsWith("[Symbol.")
  );
  // An interface without any example is taken for one that the user implements and Damper calls.
  return kind === "class" || methods.some(hasExample) ? methods : [];
}

Deno.test("every exported function and method has an example that runs", async () => {
  const { exports } = JSON.parse(Deno.readTextFileSync(inRepo("deno.json")));
  const { success, stdout, stderr } = await new Deno.Command(Deno.execPath(), {
    args: ["doc", "--json", "--frozen", ...RESOLUTION, ...Object.values<string>(exports)],
    cwd: inRepo(""),
  }).output();
  const decoder = new TextDecoder();
  assert(success, decoder.decode(stderr));
  const modules: Modules = JSON.parse(decoder.decode(stdout)).nodes;

  const callables = Object.values(modules).flatMap(({ symbols }) => symbols)
    .flatMap(({ name, declarations }) => [
      ...declarations.filter(({ kind }) => kind === "function").map((one) => ({ ...one, name })),
      ...declarations.flatMap(calledMethods).map((one) => ({
        ...one,
        name: `${name}.${one.name}`,
      })),
    ]);
  // One example is enough for all overloads of a name.
  const covered = new Set(callables.filter(hasExample).map(({ name }) => name));
  assert(covered.has("govern") && covered.has("Governor.run"));
  assertEquals(callables.map(({ name }) => name).filter((name) => !covered.has(name)), []);
});
