const SLOTS = 4096;
const MAX_LENGTH = 64;

/**
 * Remembers the answers for short strings, since the same few keys come in every call. A string has
 * one slot, and takes it from the last. With a `Map`, a flood of new names cost three times as much.
 */
export function memoize<T>(compute: (key: string) => T): (key: string) => T {
  const keys = new Array<string | undefined>(SLOTS).fill(undefined);
  const answers = new Array<T | undefined>(SLOTS).fill(undefined);
  return (key) => {
    if (key.length > MAX_LENGTH) return compute(key);
    let hash = 0;
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash, 31) + key.charCodeAt(i) | 0;
    const slot = hash & (SLOTS - 1);
    if (keys[slot] !== key) {
      // A copy, as a slice would keep the whole text that it was cut from in memory.
      const own = ` ${key}`.slice(1);
      answers[slot] = compute(own);
      keys[slot] = own;
    }
    return answers[slot] as T;
  };
}
