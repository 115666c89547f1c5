// Loads the packages that only some apps need. Each name is in a constant, so Deno and Vite do not look
// for the package ahead of need, while Next.js still sees the name and copies it to standalone output.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { GovernanceConfigError } from "../errors.ts";
import { deno } from "./environment.ts";

const PG = "pg";
const PG_ON_DENO = "npm:pg@^8";
const KV = "@deno/kv";

/** Defined only in a bundle. */
declare const __dirname: string;

/** Loads `pg`. Next.js knows not to bundle it, so Turbopack may follow the import. */
export function loadPg<T>(): Promise<T> {
  const problem = "A postgres:// URL needs the package pg.";
  const installed = (): Promise<T> =>
    import(
      /* @vite-ignore */
      /* webpackIgnore: true */
      /* turbopackIgnore: false */
      /* turbopackOptional: true */ PG
    );
  if (!deno) return firstOf(`${problem} Install it.`, installed);
  return firstOf(
    `${problem} Where Deno may not download it, as on Deno Deploy, add this line to the app: ` +
      `import "${PG_ON_DENO}";`,
    installed,
    () => import(/* @vite-ignore */ /* webpackIgnore: true */ PG_ON_DENO),
  );
}

/** Loads `@deno/kv`. It has a native binary, so a build fails if a bundler follows the import. */
export function loadKv<T>(): Promise<T> {
  return firstOf(
    `On Node, Damper needs ${KV}. Add it to the app's dependencies.`,
    () => import(/* @vite-ignore */ /* webpackIgnore: true */ KV),
    // Under pnpm, the package can be found from Damper's own folder, but not from the app's bundle.
    () => process.getBuiltinModule("node:module").createRequire(import.meta.url)(KV),
    copyToStandaloneOutput,
  );
}

/**
 * Loads nothing. Turbopack skips an import that it may not bundle, but copies any folder that reachable
 * code lists. This folder is beside the installed Damper, and holds `@deno/kv` and its binary.
 */
function copyToStandaloneOutput(): never {
  readdirSync(join(__dirname, "../../../../@deno"));
  throw new Error(`${KV} was not found.`);
}

/** Returns the result of the first loader that succeeds. */
async function firstOf<T>(problem: string, ...loaders: (() => Promise<T>)[]): Promise<T> {
  let cause;
  for (const load of loaders) {
    try {
      return await load();
    } catch (error) {
      // Report a missing permission as it is, and not as a missing package.
      if ((error as Error).name === "NotCapable") throw error;
      cause ??= error;
    }
  }
  throw new GovernanceConfigError(problem, { cause });
}
