import { AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { withFormat } from "../kv/database.ts";
import { draftOf, keyOf, type Link } from "./chain.ts";
import { UNKEYED } from "./keyring.ts";
import { type StagedDraft, stampsOf } from "./kv_layout.ts";
import type { KvAuditLog } from "./kv_log.ts";
import { lineOf, type Parsed } from "./line.ts";
import type { AuditLog } from "./log.ts";
import { type Fault, START, unsealed } from "./verifier.ts";

const BATCH = { entries: 500, bytes: 700_000 };

/**
 * Copies a log into KV with its hashes intact, and gives the number of entries added, or the fault
 * of a log that does not verify. The target must be empty or hold the start of the same log, so an
 * interrupted import can be run again.
 */
export async function importLog(
  source: AuditLog,
  target: KvAuditLog,
  onProgress?: (count: number) => void,
): Promise<number | Fault> {
  const verified = { ...START };
  const fault = await source.check(verified);
  if (fault) return fault;
  const held = { ...START };
  const damage = await target.check(held);
  // An import that was interrupted may not have reached the log's first keyed entry.
  const isWhole = !damage || damage.reason === unsealed(held, target.keyring)?.reason;
  const [twin] = await Array.fromAsync(
    source.stream({ from: Math.max(0, held.count - 1), to: held.count }),
  );
  if (!isWhole || (held.count && twin?.hash !== held.hash)) {
    throw new GovernanceConfigError(
      `Nothing was imported: the chain "${target.layout.chain}" holds another log. Name a new one.`,
    );
  }
  // Verified again as it is copied, in case the file changed in between.
  const changed = await source.check({ ...START }, {
    until: verified.count,
    async onPage(page) {
      let batch: Parsed[] = [];
      let bytes = 0;
      for (const parsed of page.filter(({ entry }) => entry.seq >= held.count)) {
        // A UTF-16 unit is at most three bytes.
        bytes += 3 * parsed.body.length;
        if (batch.length && (bytes > BATCH.bytes || batch.length === BATCH.entries)) {
          await copy(batch, target);
          [batch, bytes] = [[], 3 * parsed.body.length];
        }
        batch.push(parsed);
      }
      if (batch.length) await copy(batch, target);
      if (page.length) onProgress?.(page.at(-1)!.entry.seq + 1);
    },
  });
  return changed ?? verified.count - held.count;
}

async function copy(batch: Parsed[], { layout, keyring }: KvAuditLog): Promise<void> {
  const links: Link<StagedDraft>[] = [];
  for (const { entry, body } of batch) {
    const { seq, prevHash, hash } = entry;
    const draft = await layout.stage(draftOf(entry, entry.keyId));
    links.push({ draft, seq, prevHash, hash, line: lineOf(body, hash) });
  }
  const { seq, hash } = links.at(-1)!;
  const tip = { count: seq + 1, hash, key: keyOf(batch.at(-1)!, keyring, UNKEYED)! };
  await layout.database.use(async (kv) => {
    const end = await layout.readEnd(kv);
    const last = end.last && await layout.rowOf(end.last);
    if (last?.text === links.at(-1)!.line) return;
    const follows = last ? last.text?.endsWith(`"${links[0].prevHash}"}`) : links[0].seq === 0;
    if (!follows) {
      throw new AuditUnavailableError("The import stopped: the chain has another writer.");
    }
    const atomic = withFormat(kv.atomic());
    layout.encode(links, tip)(atomic, stampsOf(end));
    // It may have landed all the same. The next try reads the end, and sees.
    if (!(await atomic.commit()).ok) throw new Error("the commit was refused");
  });
}
