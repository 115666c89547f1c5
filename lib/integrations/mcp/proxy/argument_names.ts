// Some servers read the argument `Path` as `path`, and a rule that checks `path` would not see it.
import { isRecord } from "../../../values/json.ts";

type Schema = Record<string, unknown>;

const foldCase = (name: string): string => name.toUpperCase().toLowerCase();

/** Finds a property of the JSON Schema `root` that `args` spell in another case, at any depth. */
export function findMiscased(root: unknown, args: unknown): string | undefined {
  function search(given: unknown[], value: unknown): string | undefined {
    if (typeof value !== "object" || !value) return undefined;
    const schemas = withSubschemas(root, given);
    if (!schemas.length) return undefined;
    if (Array.isArray(value)) {
      const ofItems = schemas.flatMap(({ items, prefixItems }) => [items, prefixItems].flat());
      return value.values().map((item) => search(ofItems, item)).find(Boolean);
    }
    const declared = schemas.flatMap(({ properties }) => Object.entries(properties ?? {}));
    const byFoldedName = Map.groupBy(declared, ([name]) => foldCase(name));
    const ofOthers = schemas.flatMap(({ additionalProperties, patternProperties }) => [
      additionalProperties,
      ...Object.values(patternProperties ?? {}),
    ]);
    return Object.entries(value).values().map(([name, item]) => {
      const alike = byFoldedName.get(foldCase(name));
      const own = alike?.filter(([one]) => one === name).map(([, schema]) => schema);
      return own?.length === 0 ? alike![0][0] : search(own ?? ofOthers, item);
    }).find(Boolean);
  }
  return search([root], args);
}

/** `schemas`, with every schema that they refer to or combine for the same value. */
function withSubschemas(root: unknown, schemas: unknown[]): Schema[] {
  // A Set's iterator also visits what is added on the way, and a cycle adds nothing.
  const found = new Set(schemas.filter(isRecord));
  for (const { $ref, allOf, anyOf, oneOf, then, else: otherwise } of found) {
    const more = [resolve(root, $ref), allOf, anyOf, oneOf, then, otherwise].flat();
    for (const schema of more.filter(isRecord)) found.add(schema);
  }
  return [...found];
}

/** Follows a reference within the schema, such as `#/$defs/Edit`. */
function resolve(root: unknown, ref: unknown): unknown {
  if (typeof ref !== "string" || !/^#(?:\/|$)/.test(ref)) return undefined;
  const steps = decodeURIComponent(ref).split("/").slice(1);
  return steps.reduce(
    (schema, step) => Object(schema)[step.replaceAll("~1", "/").replaceAll("~0", "~")],
    root,
  );
}
