import { handOver } from "../approvals/migration.ts";
import { Requests } from "../approvals/requests.ts";
import type { Ledger } from "../audit/ledger.ts";
import { findSuccessor, startSuccessor } from "../audit/recover.ts";
import { GovernanceConfigError } from "../errors.ts";
import { Operations } from "../identity/operations.ts";
import { archiveChain } from "../retention/archive.ts";
import { requireChain } from "../retention/erase.ts";
import { type Address, address, rangeUnder, rawAddress, splitAddress } from "../store/address.ts";
import * as is from "../values/options.ts";
import { Core } from "./core.ts";
import type { Services } from "./pipeline.ts";

/** Options of {@linkcode recoverChain}. */
export interface RecoverOptions {
  /** The new chain's name. */
  to: string;
  /** Who does it, for the record. */
  by: string;
  /** The broken chain, if it is a tenant's. */
  from?: string;
  /** In a second run: a new JSONL file that gets the old chain, which then leaves the database. Otherwise it stays as it is. */
  archive?: string;
}

const OPTIONS = is.fields({ from: is.text, archive: is.text }, { to: is.text, by: is.text });

/**
 * After a break, starts a new chain with a link to the old, and gives it the old one's requests and
 * claims. It can be run again.
 *
 * @param gov A governor on the broken chain, or on its default chain.
 * @returns The number of records that were moved.
 * @throws {GovernanceConfigError} If `to` is in use, or the key is missing.
 */
export async function recoverChain(gov: object, options: RecoverOptions): Promise<number> {
  const { to, by, from, archive } = is.parseOptions("recoverChain", OPTIONS, options);
  const { services } = Core.of(gov);
  const { chains } = services;
  const broken = await requireChain(chains, from);
  if (archive && !await findSuccessor(broken.log)) {
    throw new GovernanceConfigError(
      "Nothing was archived: recover the chain first, and move the app to the new one.",
    );
  }
  const next = await startSuccessor(broken, to, by, broken.member ? chains.chosen(to) : undefined);
  const moved = await (broken.member ? moveEntriesToCome(broken, next) : moveState(services, next));
  if (archive) await archiveChain(broken, next, by, archive);
  return moved;
}

/** A tenant's chain has no state. Its requests, claims and bindings only name it for later entries. */
function moveEntriesToCome({ database, chain, member }: Ledger, next: Ledger): Promise<number> {
  return database.rewrite({
    chain,
    select: (_, found) => found.chain === chain && Object(found.value).chain === member,
    fields: { chain: next.member },
  });
}

async function moveState({ ledger, approval, redaction }: Services, next: Ledger): Promise<number> {
  const requests = await handOver(approval.requests, new Requests(new Operations(next, redaction)));
  await moveDirectory(ledger, next);
  const isOwn = ledger.ownership();
  // These name the old chain in their address, and the new one has made its own.
  const isIndex = ({ id }: Address): boolean =>
    /^(?:job|slot|quota|waiting|sweep|dashboard)\n/.test(id);
  return requests +
    await ledger.database.rewrite({
      chain: next.chain,
      select: (at, found) => !isIndex(at) && isOwn(at, found),
    });
}

/** The tenants' chains go with the state. */
async function moveDirectory(from: Ledger, to: Ledger): Promise<void> {
  for (const table of ["tenant", "member"]) {
    for await (const page of from.database.connection.pages(rangeUnder(address(table)))) {
      const rows = page.map(({ key }) => rawAddress(String(key[1])))
        .filter((at) => splitAddress(at).at(-1) === from.chain);
      await to.commit(undefined, {
        plan(tx) {
          for (const at of rows) {
            tx.delete(at);
            tx.set(rawAddress(...splitAddress(at).with(-1, to.chain)), {});
          }
        },
      });
    }
  }
}
