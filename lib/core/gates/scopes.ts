/**
 * Matches a wildcard, a control character, a `..` segment, or `undefined` from a template with a
 * missing value.
 */
const UNSAFE = /[*\p{Cc}]|(?:^|[:/\\])(?:\.\.|undefined)(?=$|[:/\\])/u;
const SEPARATOR = /[:/]/g;

/** What is wrong with the scopes that a call asks for, or `undefined` if all are granted. */
export function scopeProblem(
  requested: readonly string[],
  granted: readonly string[] = [],
): string | undefined {
  if (!requested.length) return "The tool's scope returned no scopes.";
  // With many scopes on both sides, the exact grants are looked up and only the patterns are tried.
  const exact = requested.length > 8 ? new Set(granted) : undefined;
  const patterns = exact ? granted.filter((grant) => grant.includes("*")) : granted;
  for (const scope of requested) {
    if (!scope || UNSAFE.test(scope)) return `The scope ${JSON.stringify(scope)} is malformed.`;
    if (exact?.has(scope) || patterns.some((grant) => covers(grant, scope))) continue;
    return `None of the actor's ${granted.length} scopes covers ${JSON.stringify(scope)}.`;
  }
}

/**
 * Whether a granted pattern covers a scope. A final `*` matches any non-empty remainder. Any other
 * `*` matches one or more characters within a segment. Each literal is matched at its first
 * position, so there is no backtracking.
 */
export function covers(grant: string, scope: string): boolean {
  if (grant[0] !== scope[0] && grant[0] !== "*") return false;
  let star = grant.indexOf("*");
  if (star < 0) return grant === scope;
  for (let i = 0; i < star; i++) if (grant.charCodeAt(i) !== scope.charCodeAt(i)) return false;
  let at = star;
  let segmentEnd = -1;
  while (star < grant.length - 1) {
    const next = grant.indexOf("*", star + 1);
    const literal = grant.slice(star + 1, next < 0 ? undefined : next);
    const found = next < 0 ? scope.length - literal.length : scope.indexOf(literal, at + 1);
    if (segmentEnd < at) {
      SEPARATOR.lastIndex = at;
      segmentEnd = SEPARATOR.exec(scope)?.index ?? scope.length;
    }
    if (found <= at || found > segmentEnd) return false;
    if (next < 0) return scope.endsWith(literal);
    at = found + literal.length;
    star = next;
  }
  return at < scope.length;
}
