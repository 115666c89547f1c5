const MAX_SIZE = 2048;
const MAX_LENGTH = 64;

/** Caches the results for short strings, because the same few field names appear in every call. */
export function memoize<T>(compute: (key: string) => T): (key: string) => T {
  const answers = new Map<string, T>();
  return (key) => {
    if (key.length > MAX_LENGTH) return compute(key);
    const known = answers.get(key);
    if (known !== undefined || answers.has(key)) return known as T;
    if (answers.size >= MAX_SIZE) answers.clear();
    // Copy the string, because a slice would keep the whole text that it was cut from in memory.
    const own = ` ${key}`.slice(1);
    const answer = compute(own);
    answers.set(own, answer);
    return answer;
  };
}
