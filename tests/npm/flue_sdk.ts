// deno-lint-ignore no-import-prefix
export { createFlueClient } from "npm:@flue/sdk@2.3.0";
