import { handOver } from "../approvals/migration.ts";
import { Requests } from "../approvals/requests.ts";
import type { Ledger } from "../audit/ledger.ts";
import { startSuccessor } from "../audit/recover.ts";
import { Operations } from "../identity/operations.ts";
import { type Address, address, rangeUnder, rawAddress, splitAddress } from "../store/address.ts";
import { Core } from "./core.ts";

/**
 * After a break, starts a new chain with a link to the old, and gives it the old one's requests and
 * claims. The old entries stay as they were found.
 *
 * @param gov A governor on the broken chain, or on its default chain.
 * @param to The new chain's name.
 * @param by Who does it, for the record.
 * @param from The broken chain, if it is a tenant's.
 * @returns The number of records that were moved.
 * @throws {GovernanceConfigError} If `to` is in use, or the key is missing.
 */
export async function recoverChain(
  gov: object,
  to: string,
  by: string,
  from?: string,
): Promise<number> {
  const { ledger, chains, redaction, approval } = Core.of(gov).services;
  const broken = chains.named(from);
  if (broken.member) {
    const { member: chain = to } = await startSuccessor(broken, to, by, chains.chosen(to));
    return await ledger.database.rewrite({
      chain: ledger.chain,
      select: (_, found) => found.chain === ledger.chain && Object(found.value).chain === from,
      fields: { chain },
    });
  }
  const next = await startSuccessor(ledger, to, by);
  const requests = await handOver(approval.requests, new Requests(new Operations(next, redaction)));
  await moveDirectory(ledger, next);
  const isOwn = ledger.ownership();
  // These name the old chain in their address, and the new one has made its own.
  const isIndex = ({ id }: Address): boolean =>
    /^(?:job|slot|quota|waiting|sweep|dashboard)\n/.test(id);
  return requests +
    await ledger.database.rewrite({
      chain: to,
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
