const SLOTS = 4096;
const MAX_LENGTH = 64;

/**
 * Remembers the answers for short strings, since the same few keys come in every call. A string has
 * a pair of slots, and takes the older once it comes again. So a flood of new names stores nothing.
 */
export function memoize<T>(compute: (key: string) => T): (key: string) => T {
  const hashes = new Int32Array(SLOTS);
  const slots = new Array<{ key: string; answer: T } | undefined>(SLOTS).fill(undefined);
  return (key) => {
    if (key.length > MAX_LENGTH) return compute(key);
    let hash = 0;
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash, 131) + key.charCodeAt(i) | 0;
    const pair = hash << 1 & SLOTS - 1;
    const at = hashes[pair] === hash ? pair : pair + 1;
    if (hashes[at] !== hash) {
      hashes[at] = hashes[pair];
      slots[at] = slots[pair];
      hashes[pair] = hash;
      return compute(key);
    }
    const slot = slots[at];
    if (slot?.key === key) return slot.answer;
    // A copy, as a slice would keep the whole text that it was cut from in memory.
    const own = ` ${key}`.slice(1);
    return (slots[at] = { key: own, answer: compute(own) }).answer;
  };
}
