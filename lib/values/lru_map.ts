/** A map of bounded size, which drops what was least recently used. */
export class LruMap<Key, Value> {
  readonly #map = new Map<Key, Value>();
  readonly #max: number;
  readonly #onDrop?: (value: Value) => void;

  constructor(max: number, onDrop?: (value: Value) => void) {
    this.#max = max;
    this.#onDrop = onDrop;
  }

  get(key: Key): Value | undefined {
    const value = this.#map.get(key);
    return value === undefined ? value : this.set(key, value);
  }

  set(key: Key, value: Value): Value {
    this.#map.delete(key);
    this.#map.set(key, value);
    if (this.#map.size > this.#max) {
      const [[oldest, dropped]] = this.#map;
      this.#map.delete(oldest);
      this.#onDrop?.(dropped);
    }
    return value;
  }

  values(): Iterable<Value> {
    return this.#map.values();
  }
}
