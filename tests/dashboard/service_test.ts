// It needs nothing of Deno, and runs on Node too.
import { tempDir } from "../support/basics.ts";
import { testServicePages } from "../support/service_pages.ts";

testServicePages("A database file", (stack) => {
  const dir = tempDir();
  stack.defer(() => dir[Symbol.dispose]());
  return `${dir.path}/a.db`;
});
