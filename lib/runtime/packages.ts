import { GovernanceConfigError } from "../errors.ts";

/**
 * Loads a package that only some apps need, by the first of its names that resolves. The name is in a
 * variable, so that neither Deno nor a bundler fetches it ahead of need.
 */
export async function loadPackage<T>(problem: string, ...names: string[]): Promise<T> {
  let cause;
  for (const name of names) {
    try {
      return await import(/* @vite-ignore */ name);
    } catch (error) {
      // A permission that is missing is no missing package.
      if ((error as Error).name === "NotCapable") throw error;
      cause ??= error;
    }
  }
  throw new GovernanceConfigError(problem, { cause });
}
