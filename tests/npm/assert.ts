// The part of `@std/assert` that the tests use, on Node's assertions, for machines without JSR.
import strict from "node:assert/strict";

// deno-lint-ignore no-explicit-any
type ErrorClass<E> = abstract new (...args: any[]) => E;

export function assert(value: unknown, message?: string): asserts value {
  strict.ok(value, message ?? "Expected a truthy value");
}

export function assertEquals<T>(actual: T, expected: T, message?: string): void {
  if (message) strict.deepEqual(actual, expected, message);
  else strict.deepEqual(actual, expected);
}

export function assertNotEquals<T>(actual: T, expected: T): void {
  strict.notDeepEqual(actual, expected);
}

export function assertStrictEquals<T>(actual: unknown, expected: T): void {
  strict.equal(actual, expected);
}

export function assertMatch(actual: string, expected: RegExp): void {
  strict.match(actual, expected);
}

export function assertStringIncludes(actual: string, expected: string): void {
  assert(actual.includes(expected), `Expected ${actual.slice(0, 2000)} to include ${expected}`);
}

function expectError<E extends Error>(error: unknown, type?: ErrorClass<E>, includes = ""): E {
  if (!type) return error as E;
  assert(error instanceof type, `Expected a ${type.name}, got ${(error as Error)?.stack ?? error}`);
  assertStringIncludes(error.message, includes);
  return error;
}

export function assertThrows<E extends Error>(
  fn: () => unknown,
  type?: ErrorClass<E>,
  includes?: string,
): E {
  try {
    fn();
  } catch (error) {
    return expectError(error, type, includes);
  }
  strict.fail("Expected the function to throw");
}

export function assertRejects<E extends Error>(
  fn: () => PromiseLike<unknown>,
  type?: ErrorClass<E>,
  includes?: string,
): Promise<E> {
  return Promise.resolve(fn()).then(
    () => strict.fail("Expected the promise to reject"),
    (error) => expectError(error, type, includes),
  );
}
