// What an erasure selects in one log.
import { type Parsed, parseLine } from "../audit/line.ts";
import type { AuditLog } from "../audit/log.ts";
import { ERASE_TOOL, PRUNE_TOOL } from "../audit/removal_records.ts";
import { participationId } from "../identity/context.ts";
import type { Selection } from "./selection.ts";

/** An intent this old that has no outcome is taken for a call whose process has died. */
const RUNNING_MS = 24 * 3_600_000;
const CALL_ID = /"callId":"([^"]+)"/;

/** What a scan of a log has found. Each list of seqs is in order. */
export class Findings {
  /** The entries that can be erased. */
  seqs: number[] = [];
  /** Those that match, and whose hash covers their body. */
  format1: number[] = [];
  /** Those that match, and fail their hash. Erasing one would hide that. */
  broken: number[] = [];
  /** Other people's entries that name the selected actor. */
  mentions: number[] = [];
  /** How many of `seqs` are of other people's calls, which the selected actor approved. */
  approvedForOthers = 0;
  /** The calls that have an intent and no outcome, and that are selected or were erased before. */
  readonly running: Set<string> = new Set();
  readonly log: AuditLog;
  readonly #selection: Selection;
  readonly #ids: Set<string>;
  /** Where the scan has come to. */
  #count = 0;

  /** `ids` gets those of the calls, requests and conversations that the selected entries belong to. */
  constructor(log: AuditLog, selection: Selection, ids: Set<string>) {
    this.log = log;
    this.#selection = selection;
    this.#ids = ids;
  }

  /** Scans the whole log. */
  async scan(now: number, onProgress?: (count: number) => void): Promise<void> {
    const { idsWithText, selector: { seqs } } = this.#selection;
    const from = seqs?.reduce((a, b) => Math.min(a, b), Infinity) ?? 0;
    const to = (seqs?.reduce((a, b) => Math.max(a, b), -1) ?? Infinity) + 1;
    const known = idsWithText.size;
    await this.#read(from, to, onProgress, (seq, text) => {
      if (this.running.size) this.running.delete(CALL_ID.exec(text)?.[1]!);
      const isErasedIntent = text.includes('"erased":') && text.includes('"outcome":"executing"');
      const parsed = (isErasedIntent || this.#selection.mayMatch(seq, text)) && parseLine(text);
      if (!parsed || !parsed.header) return;
      const isSelected = parsed.body === "erased"
        ? this.#selection.reaches({ owner: parsed.header.tenantId })
        : this.#judge(seq, parsed);
      const { outcome, callId, ts } = parsed.header;
      // A scan of some seqs cannot see an outcome that lies past them.
      if (isSelected && !seqs && outcome === "executing" && now < Date.parse(ts) + RUNNING_MS) {
        this.running.add(callId!);
      }
    });
    if (idsWithText.size === known) return;
    // A result has led to its request, whose first entries the scan had passed already.
    Object.assign(this, { seqs: [], format1: [], broken: [], mentions: [], approvedForOthers: 0 });
    await this.scan(now, onProgress);
  }

  /** Takes the entries that have been added since the scan for the requests in `refs`. */
  async addEndings(refs: Set<string>): Promise<void> {
    await this.#read(this.#count, Infinity, undefined, (seq, text) => {
      const parsed = parseLine(text);
      if (parsed.header && refs.has(parsed.entry.approvalRef!)) this.#add(seq, parsed);
    });
  }

  async #read(
    from: number,
    to: number,
    onProgress: ((count: number) => void) | undefined,
    onLine: (seq: number, text: string) => void,
  ): Promise<void> {
    const { count } = await this.log.status();
    for await (const page of this.log.rows(from, Math.min(to, count))) {
      for (const { position, text = "" } of page) onLine(position, text);
      if (page.length) onProgress?.(page.at(-1)!.position + 1);
    }
    this.#count = count;
  }

  /** Notes an entry if it is selected or is a mention, and says whether it is selected. */
  #judge(seq: number, parsed: Parsed): boolean {
    const selection = this.#selection;
    const { entry, entry: { tool, actorId, callId, approvalRef, conversation, outcome, origin } } =
      parsed;
    const { seqs, contains, actorId: selected } = selection.selector;
    // The record of a removal is kept, unless it is named, or holds the very text.
    const isKept = [ERASE_TOOL, PRUNE_TOOL].includes(tool) && !seqs && !contains;
    const match = isKept ? undefined : selection.matchEntry(entry);
    if (!match) {
      if (
        selection.isMention(entry) ||
        (isKept && actorId === selected && selection.matchEntry(entry))
      ) this.mentions.push(seq);
      return false;
    }
    this.#add(seq, parsed);
    // Erasing an approver leaves the state of the calls that they approved.
    if (match === "participant") {
      if (actorId !== selected) this.approvedForOthers++;
      return true;
    }
    if (approvalRef && selection.idsWithText.has(callId!)) selection.idsWithText.add(approvalRef);
    // A replay shows the stored result of the call that it repeats.
    const ids = [
      callId,
      approvalRef,
      conversation && participationId(entry),
      outcome === "replayed" && origin,
    ];
    for (const id of ids) if (id) this.#ids.add(id);
    return true;
  }

  #add(seq: number, { entry, body }: Parsed): void {
    (body !== "intact" ? this.broken : entry.bodyHash ? this.seqs : this.format1).push(seq);
  }
}
