// A governor stores its manifest in the database, so that a dashboard in another process can show
// it.
import type { Ledger } from "../../audit/ledger.ts";
import {
  type Budget,
  budgetName,
  budgets as budgetTable,
  inUse,
  waitUntil,
} from "../../limits/budget.ts";
import { type Address, HashedPart, isPart, splitAddress } from "../../store/address.ts";
import { defineTable, OPERATOR, type Table } from "../../store/table.ts";
import { canonical } from "../../values/canonical.ts";
import { memoize } from "../../values/memoize.ts";
import { coreOf } from "../core.ts";
import type { Manifest, ManifestEntry } from "./manifest.ts";
import { patternTest } from "./rules.ts";
import type { Tools } from "./tools.ts";

const DAY_MS = 24 * 3_600_000;
/** A tool that no process has defined for this long is forgotten. */
const LIFE_MS = 30 * DAY_MS;
const MAX_ENTRIES = 500;
/** How many budgets {@linkcode budgetsInUse} reads. */
const MAX_BUDGETS = 5000;

/** The tools and rules that a chain's processes have defined. */
export type PublishedTools = Pick<Manifest, "tools" | "rules">;

type Row = { kind: keyof PublishedTools; entry: Manifest["rules"][number]; seenAt: number };

/** What each app's processes have defined. */
export const manifests: Table<{ rows: Row[] }, "app"> = defineTable({
  name: "manifest",
  key: ["app"],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: "never",
});

/**
 * Lists this process's definitions, followed by other processes' definitions that have not expired.
 */
function merge(tools: Tools, stored: Row[] = [], now: number): Row[] {
  const manifest = tools.manifest();
  const earlier = new Map(stored.map((row) => [`${row.kind} ${row.entry.name}`, row]));
  const own = (["tools", "rules"] as const).flatMap((kind) =>
    manifest[kind].map((entry): Row => {
      const { seenAt = 0 } = earlier.get(`${kind} ${entry.name}`) ?? {};
      earlier.delete(`${kind} ${entry.name}`);
      return { kind, entry, seenAt: now < seenAt + DAY_MS ? seenAt : now };
    })
  );
  return [...own, ...[...earlier.values()].filter(({ seenAt }) => now < seenAt + LIFE_MS)]
    .slice(0, MAX_ENTRIES);
}

/** Stores the manifest, if it has changed or is a day old. */
export async function publishTools(ledger: Ledger, tools: Tools): Promise<void> {
  const at = manifests.at({ app: ledger.chain });
  const { value, version, problem } = await ledger.records.snapshot(at);
  const rows = merge(tools, value?.rows, ledger.now());
  const text = (all: Row[] = []): string => all.map((row) => canonical(row)).sort().join();
  if (problem === "needs_key" || text(rows) === text(value?.rows)) return;
  const write = await ledger.stage(at, { rows });
  await ledger.commit(undefined, {
    plan: (tx) => tx.snapshot(at).version === version ? tx.put(write) : undefined,
  });
}

/**
 * The tools and rules that `gov` defines, and those that other processes defined in the last 30
 * days.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern } from "@damper/damper";
 * import { publishedTools } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * gov.tool({ name: "ping", description: "Ping.", parameters: v.object({}), execute: () => "ok" });
 * assertEquals((await publishedTools(gov)).tools[0].name, "ping");
 * ```
 */
export async function publishedTools(gov: object): Promise<PublishedTools> {
  const { tools, chains: { home: ledger } } = coreOf(gov);
  const { value } = await ledger.records.snapshot(manifests.at({ app: ledger.chain }));
  const rows = merge(tools, value?.rows, ledger.now());
  const of = (kind: Row["kind"]): Row["entry"][] =>
    rows.filter((row) => row.kind === kind).map(({ entry }) => entry);
  return { tools: of("tools") as ManifestEntry[], rules: of("rules") };
}

/**
 * The definition that governs the tool `name`: its own, or else the first rule that fits.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern } from "@damper/damper";
 * import { findGates, publishedTools } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * gov.tool({ name: "ping", description: "Ping.", parameters: v.object({}), execute: () => "ok" });
 *
 * const published = await publishedTools(gov);
 * assertEquals(findGates(published, "ping")?.name, "ping");
 * assertEquals(findGates(published, "refund"), undefined);
 * ```
 */
export function findGates(
  { tools, rules }: PublishedTools,
  name: string,
): Manifest["rules"][number] | undefined {
  return [...tools, ...rules].find((entry) => entry.name === name) ??
    rules.find((rule) => patternTest(rule.name).test(name));
}

/** One budget that has something spent. */
export interface BudgetInUse {
  /** A shared budget's name, or else the tool's. */
  name: string;
  /** Whether several tools share the budget by name. */
  isShared: boolean;
  /** Its tenant. */
  tenantId: string;
  /**
   * Whose budget it is: an actor's id, or the value of the limit's `key`, which may come from the
   * arguments.
   */
  key: string;
  /** Whether `key` is an actor's id. */
  isActors: boolean;
  /** What has been spent in the window. */
  spent: number;
  /** The most that may be spent in the window. */
  max: number;
  /** The length of the sliding window. */
  windowMs: number;
  /** How long until some of what is spent leaves the window. */
  freesAfterMs: number;
}

/** Which budgets to list. */
export interface BudgetQuery {
  /** Only this tenant's. */
  tenantId?: string;
  /** Words that must each be part of a budget's name, tenant or actor, in any case. */
  search?: string;
  /**
   * Also searches the values of limits' `key` callbacks. Anyone who can search those values can
   * work them out.
   */
  searchesKeys?: boolean;
}

/**
 * The budgets that have something spent: exact matches first, and then the fullest. It searches all
 * budgets, reads at most 5,000 that match, and says if there are more.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern } from "@damper/damper";
 * import { budgetsInUse, publishedTools } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const ping = gov.tool({
 *   name: "ping",
 *   description: "Ping.",
 *   parameters: v.object({}),
 *   limits: [{ max: 10, windowMs: 60_000 }],
 *   execute: () => "pong",
 * });
 * await gov.run({ actor: { id: "u-1", roles: [] }, tenantId: "acme" }, () => gov.call(ping, {}));
 *
 * const { budgets: [budget] } = await budgetsInUse(gov, await publishedTools(gov));
 * assertEquals([budget.key, budget.spent, budget.max], ["u-1", 1, 10]);
 * ```
 */
export async function budgetsInUse(
  gov: object,
  published: PublishedTools,
  { tenantId, search = "", searchesKeys = false }: BudgetQuery = {},
): Promise<{ budgets: BudgetInUse[]; isComplete: boolean }> {
  const ledger = coreOf(gov).chains.home;
  const limitsOf = memoize((owner: string) =>
    (owner.startsWith("damper.")
      ? [...published.tools, ...published.rules]
      : [findGates(published, owner)])
      .flatMap((entry) => entry && "limits" in entry ? [entry.limits] : [])
      .flatMap((limits) =>
        limits.map((limit, i) => ({ ...limit, id: budgetName(owner, limits, i) }))
      )
  );
  const words = search.split(/\s+/).filter(Boolean);
  const range = budgetTable.range(...tenantId === undefined ? [] : [tenantId]);
  const found: { budget: BudgetInUse; exact: number }[] = [];
  let left = MAX_BUDGETS;

  /**
   * Describes the budget at an address, if its limit is still defined and it matches the search.
   */
  function match(at: Address) {
    const [, tenant, owner, place, key] = splitAddress(at);
    const limit = limitsOf(owner).find(({ id }) => id[0] === owner && id[1] === place);
    if (!limit) return undefined;
    const { budget: name = owner, max, windowMs } = limit;
    const [isShared, isActors] = [name !== owner, !limit.key];
    const texts = [name, tenant, ...isActors || searchesKeys ? [key] : []];
    // A long id is stored as its hash, so it is found only as a whole.
    const isExact = (word: string): boolean =>
      texts.some((text) => isPart(new HashedPart(text), word));
    const isIn = (word: string): boolean =>
      texts.some((text) => text.toLowerCase().includes(word.toLowerCase())) || isExact(word);
    if (!words.every(isIn)) return undefined;
    const terms = { name, isShared, tenantId: tenant, key, isActors, max, windowMs };
    return { terms, exact: words.filter(isExact).length };
  }

  for await (const [at, { value }] of ledger.records.scan<Budget>(range, 500)) {
    const matched = match(at);
    if (!matched) continue;
    if (left-- === 0) break;
    const [{ terms, exact }, now] = [matched, ledger.now()];
    const spent = value ? inUse(value, terms.windowMs, now) : 0;
    if (!spent) continue;
    const freesAfterMs = waitUntil(value!, terms.windowMs, now, (total) => total < spent);
    found.push({ budget: { ...terms, spent, freesAfterMs }, exact });
  }
  const share = ({ spent, max }: BudgetInUse): number => spent / max;
  found.sort((a, b) => b.exact - a.exact || share(b.budget) - share(a.budget));
  return { budgets: found.map(({ budget }) => budget), isComplete: left >= 0 };
}
