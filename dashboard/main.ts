// The entry point of `deno task dashboard`, and of the app on Deno Deploy.
import { main } from "../lib/cli/mod.ts";

const code = await main(["dashboard", ...Deno.args]);
if (code) Deno.exit(code);
