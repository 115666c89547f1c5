// Redacts 30 MB of texts, each with a new field name twice, and prints how many megabytes stay in memory.
import { defaultRedactor } from "../../../lib/adapters.ts";

function heap(): number {
  (globalThis as unknown as { gc(): void }).gc();
  return Deno.memoryUsage().heapUsed / 1e6;
}

const before = heap();
for (let i = 0; i < 100; i++) {
  defaultRedactor("x ".repeat(150_000) + `a_long_field_name_${i}=1 `.repeat(2));
}
console.log(heap() - before);
