// Prints how many milliseconds the import takes. The specifier is computed, or Deno would load it ahead.
const specifier = new URL("../../mod.ts", import.meta.url).href;
const start = performance.now();
await import(specifier);
console.log(performance.now() - start);
