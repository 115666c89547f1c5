// One tenant does the same things in two apps: alone in one, and beside a busy neighbour in the other.
// Nothing that it can observe may differ, apart from random ids, hashes, and positions in a shared chain.
import { assert, assertEquals } from "@std/assert";
import { Buffer } from "node:buffer";
import { entryTenant } from "../../lib/admin.ts";
import { type GovernOptions, isGovernanceError } from "../../mod.ts";
import { capturedErrors, fakeClock, range, seeded } from "../support/basics.ts";
import {
  createWorld,
  neighbourOperations,
  type Operation,
  ownOperations,
  type World,
} from "./operations.ts";
import { adminOf, LAYOUTS } from "./support.ts";

const TENANTS = [["acme", "globex"], ["unknown", "damper"], ["damper", "unknown"]];
/** Set `SEEDS` for a longer search. */
const SEEDS = Number(Deno.env.get("SEEDS") ?? TENANTS.length);
const STEPS = 40;
const PAGES = ["/", "/calls", "/entries", "/tools", "/chains", "/approvals", "/export?format=csv"];
const POSITIONS = ["seq", "erased", "seqs", "recordedAt", "mentions", "erases"];

/** What one tenant sees of one app. */
class Observer {
  readonly #world: World;
  readonly #tenantId: string;
  readonly #isShared: boolean;
  readonly #ids: string[] = [];
  /** The seqs of the tenant's entries. */
  #own: number[] = [];

  constructor(world: World, tenantId: string, isShared: boolean) {
    this.#world = world;
    this.#tenantId = tenantId;
    this.#isShared = isShared;
  }

  /** Runs an operation, and gives its answer and all that the API then says of the tenant. */
  async afterOperation(operation: Operation): Promise<string> {
    const [{ gov }, tenantId] = [this.#world, this.#tenantId];
    const answer = await attempt(operation, this.#world);
    const log = this.#isShared ? gov.audit : gov.chain(tenantId);
    const entries = (await log.entries()).filter((entry) =>
      !this.#isShared || entryTenant(entry) === tenantId
    );
    this.#own = entries.map(({ seq }) => seq);
    return this.#json({
      answer,
      entries,
      requests: await gov.approvals.list({ tenantId }),
      approved: await gov.approvals.count({ tenantId, state: "approved" }),
      claims: await gov.claims.list({ tenantId }),
      off: await gov.disabled({ tenantId }),
    });
  }

  /** Every page and export of the dashboard, with payloads withheld and then revealed. */
  async dashboard(): Promise<Record<string, string>> {
    const [{ gov }, tenantId] = [this.#world, this.#tenantId];
    const browser = this.#world.of(tenantId);
    const paths = [
      ...PAGES,
      "/calls?conversation=Mail/c-1",
      "/entries?actor=pat",
      ...this.#own.filter((_, i) => i % 8 === 0).flatMap((
        seq,
      ) => [`/entries/${seq}`, `/calls/${seq}`]),
      ...(await gov.approvals.list({ tenantId })).map(({ ref }) => `/approvals/${ref}`),
      ...(await gov.claims.list({ tenantId })).map(({ id }) => `/claims/${id}`),
    ];
    const seen: Record<string, string> = {};
    for (const mode of ["withheld", "revealed"]) {
      if (mode === "revealed") await browser.post("/reveal");
      for (const path of mode === "revealed" ? ["/tools"] : paths) {
        const { status, text } = await browser.get(path);
        seen[`${mode} ${this.#page(path)}`] = `${status} ${this.#page(text)}`;
      }
      for (
        const path of [
          "/api/status",
          "/api/entries?limit=500",
          "/chains/default/api/entries",
          "/export",
        ]
      ) {
        seen[`${mode} ${path}`] = this.#lines((await browser.get(path)).text);
      }
    }
    const { status, text } = await browser.post("/export/log");
    return { ...seen, log: status === 200 ? this.#lines(text) : `${status}` };
  }

  /** A seq in a shared chain, as its place among the tenant's entries. Anyone else's stands out. */
  #position(seq: number): number | string {
    return !this.#isShared
      ? seq
      : this.#own.includes(seq)
      ? this.#own.indexOf(seq)
      : `foreign ${seq}`;
  }

  #lines(text: string): string {
    return this.#json(text.split("\n").filter(Boolean).map((line) => JSON.parse(line)));
  }

  #json(value: unknown): string {
    return this.#withoutRandom(JSON.stringify(value, (key, item) => {
      if (["durationMs", "salt", "edge"].includes(key)) return undefined;
      // All tenants share the access chain.
      if (key === "accessSeqs") return item.length;
      if (key === "lastFullPassAt" && this.#isShared) return undefined;
      if (key === "next" && item) return this.#position(item);
      if (!POSITIONS.includes(key) || item === undefined) return item;
      const seqs = key === "erases"
        ? item.flatMap(([first, last]: number[]) => range(last - first + 1).map((i) => first + i))
        : [item].flat();
      return seqs.map((seq: number) => this.#position(seq)).join();
    }, 1));
  }

  #page(text: string): string {
    if (this.#isShared) {
      text = text.replace(
        /(?<=\/(?:entries|calls)\/|\b(?:[Ee]ntry|Call|Open) |before=|\/\d+"[^>]*>|^")\d+\b(?!-)/gm,
        (seq) => `${this.#position(+seq)}`,
      ).replace(/(?<=The seqs that were erased<\/h3>)[^]*?<\/pre>/, "")
        // Whoever visits a shared chain first starts its verification.
        .replace(/(?<=full pass ended)[^]*?<\/time>|data-version="[^"]*"/g, "");
    }
    return this.#withoutRandom(text).replace(/[\d.,]+ ms\b/g, "a moment");
  }

  /** Numbers each random id by its first appearance, so that what refers to what must still agree. */
  #withoutRandom(text: string): string {
    // A claim's id is a JSON list in base64url, which starts with a random id.
    text = text.replace(/\bWy[IJ][\w-]{50,}/g, (id) => Buffer.from(id, "base64url").toString());
    return text.replace(/\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/g, (id) => {
      if (!this.#ids.includes(id)) this.#ids.push(id);
      return `id${this.#ids.indexOf(id)}`;
    }).replace(/[0-9a-f]{11,}/g, "hash");
  }
}

function attempt(operation: Operation, world: World): Promise<unknown> {
  return operation(world).catch((error) => {
    if (!isGovernanceError(error) && error.message !== "it broke") throw error;
    return { ...error, message: error.message };
  });
}

/** Fails with the first lines that differ. */
function assertSame(alone: string, mixed: string, where: string): void {
  if (alone === mixed) return;
  const [a, b] = [alone.split("\n"), mixed.split("\n")];
  const at = Math.max(0, a.findIndex((line, i) => line !== b[i]));
  const near = (lines: string[]) => lines.slice(Math.max(0, at - 2), at + 3).join("\n");
  assert(false, `${where} differs.\nAlone:\n${near(a)}\nWith a neighbour:\n${near(b)}`);
}

async function compare(seed: number, layout: GovernOptions): Promise<void> {
  const [tenantId, neighbour] = TENANTS[seed % TENANTS.length];
  const random = seeded(seed + 1);
  const pick = <T>(items: readonly T[]): T => items[Math.floor(random() * items.length)];
  // The dashboard's clock stands still too, so that even the times must agree.
  const [time, realNow] = [fakeClock(), Date.now];
  Date.now = time.clock;
  using _clock = { [Symbol.dispose]: () => Date.now = realNow };
  using _errors = capturedErrors();
  const options = { ...layout, clock: time.clock, ...seed % 2 && { hmacKey: "a key" } };
  await using alone = await createWorld(options);
  await using mixed = await createWorld(options);
  const observers = [alone, mixed].map((world) => new Observer(world, tenantId, !layout.chain));

  for (const step of range(STEPS)) {
    for (const _ of range(pick([1, 2, 4]))) {
      time.now += 100;
      await attempt(pick(Object.values(neighbourOperations(pick, neighbour, tenantId))), mixed);
    }
    time.now += 1000;
    const operations = ownOperations(pick, tenantId);
    // In a shared chain, a neighbour's entry rightly keeps a tenant from pruning.
    if (layout.chain) {
      const selector = { before: new Date(time.now - 20_000), chain: tenantId };
      operations.prune = ({ gov }) => gov.prune(selector, { by: adminOf(tenantId) });
    }
    const name = step ? pick(Object.keys(operations)) : "read";
    const where = `Seed ${seed}, step ${step}`;
    const [a, b] = await Promise.all(observers.map((one) => one.afterOperation(operations[name])));
    assertSame(a, b, `${where}: ${name}`);
    if (step % 20 !== 19) continue;
    const [pages, others] = await Promise.all(observers.map((one) => one.dashboard()));
    assertEquals(Object.keys(others), Object.keys(pages));
    for (const path in pages) assertSame(pages[path], others[path], `${where}: ${path}`);
    for (const path of PAGES) assert(pages[`withheld ${path}`].startsWith("200"), path);
  }
}

for (const [name, layout] of LAYOUTS) {
  Deno.test(`nothing that a tenant observes depends on what another does, ${name}`, async () => {
    for (const seed of range(SEEDS)) await compare(seed, layout);
  });
}
