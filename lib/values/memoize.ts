const SLOTS = 4096;
const MAX_LENGTH = 64;

/**
 * Remembers the answers for short strings, since the same few keys come in every call. A string has
 * a pair of slots, and takes the older. In a `Map`, a flood of new names would cost far more.
 */
export function memoize<T>(compute: (key: string) => T): (key: string) => T {
  const slots = new Array<{ key: string; answer: T } | undefined>(SLOTS).fill(undefined);
  return (key) => {
    if (key.length > MAX_LENGTH) return compute(key);
    let hash = 0;
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash, 31) + key.charCodeAt(i) | 0;
    const at = hash << 1 & SLOTS - 1;
    const [newer, older] = [slots[at], slots[at + 1]];
    if (newer?.key === key) return newer.answer;
    if (older?.key === key) return older.answer;
    // A copy, as a slice would keep the whole text that it was cut from in memory.
    const own = ` ${key}`.slice(1);
    const answer = compute(own);
    slots[at + 1] = newer;
    slots[at] = { key: own, answer };
    return answer;
  };
}
