import type { Database } from "../store/database.ts";
import { defineTable, OPERATOR, type Table } from "../store/table.ts";

/** The ids that are refused. Only a record's existence matters, so a check needs no HMAC key. */
export const deniedIds: Table<{ expiresAt: number }, "id"> = defineTable({
  name: "denied",
  key: ["id"],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: (record) => record.expiresAt,
});

/** Ids that every process must refuse, such as those of sessions that have ended. */
export interface Denylist {
  /**
   * Refuses `id` until the time `expiresAt`.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { govern } from "@damper/damper";
   * import { denylist } from "@damper/damper/admin";
   *
   * await using gov = govern({ kv: ":memory:" });
   * await denylist(gov).add("session-1", Date.now() + 60_000);
   * assertEquals(await denylist(gov).has("session-1"), true);
   * ```
   */
  add(id: string, expiresAt: number): Promise<void>;
  /**
   * Whether `id` is refused.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { govern } from "@damper/damper";
   * import { denylist } from "@damper/damper/admin";
   *
   * await using gov = govern({ kv: ":memory:" });
   * assertEquals(await denylist(gov).has("session-1"), false);
   * ```
   */
  has(id: string): Promise<boolean>;
}

/** The denylist that all apps in a database share. */
export function denylistOf({ records, writer }: Database): Denylist {
  return {
    add: (id, expiresAt) =>
      writer.write({
        chain: "damper.denylist",
        plan: (tx) => tx.set(deniedIds.at({ id }), { expiresAt }),
      }),
    has: async (id) => (await records.snapshot(deniedIds.at({ id }))).version !== null,
  };
}
