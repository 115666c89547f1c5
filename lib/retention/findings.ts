// What an erasure selects in one log.
import { type Parsed, parseLine } from "../audit/line.ts";
import type { AuditLog } from "../audit/log.ts";
import { ERASE_TOOL, PRUNE_TOOL } from "../audit/removal_records.ts";
import { participationId } from "../identity/context.ts";
import type { Match, Selection } from "./selection.ts";

/** A call with no outcome after this long is assumed to have died with its process. */
const RUNNING_MS = 24 * 3_600_000;
const CALL_ID = /"callId":"([^"]+)"/;

/** What a scan of a log has found. Each list of seqs is in order. */
export class Findings {
  /** The entries that can be erased. */
  seqs: number[] = [];
  /** Matching entries of format 1, which cannot be erased because their hash covers their body. */
  format1: number[] = [];
  /** Matching entries that fail their hash. Erasing them would hide the tampering. */
  broken: number[] = [];
  /** The entries that stay, and that name the selected actor. */
  mentions: number[] = [];
  /** How many other entries stay, although they have the selected id inside a longer text. */
  inText = 0;
  /** How many of `seqs` are of other people's calls, which the selected actor approved. */
  approvedForOthers = 0;
  /**
   * The ids of the selected calls that have started and have no outcome. If a call's first entry
   * was already erased, its actor is unknown, so it counts for everyone in its tenant.
   */
  readonly running: Set<string> = new Set();
  readonly log: AuditLog;
  readonly #selection: Selection;
  readonly #ids: Set<string>;
  /** The position that the scan has reached. */
  #count = 0;
  #taken = 0;
  /** Those of `seqs` that the selected actor has only acted in. */
  readonly #asParticipant = new Set<number>();

  /**
   * @param ids Receives the ids of the calls, requests and conversations that the selected entries
   * belong to.
   */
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
    // The outcome of a selected call may lie past the last of `seqs`.
    const isDone = (next: number): boolean => next >= to && !this.running.size;
    await this.#read(from, (seq, text) => this.#scanLine(seq, text, now), onProgress, isDone);
    if (idsWithText.size === known) return;
    // The scan found a matching approval request after passing its first entries, so scan again.
    Object.assign(this, {
      seqs: [],
      format1: [],
      broken: [],
      mentions: [],
      inText: 0,
      approvedForOthers: 0,
    });
    await this.scan(now, onProgress);
  }

  /** Adds the entries that were appended since the scan for the approval requests in `refs`. */
  async addEndings(refs: Set<string>): Promise<void> {
    await this.#read(this.#count, (seq, text) => {
      const parsed = parseLine(text);
      if (parsed.header && refs.has(parsed.entry.approvalRef!)) this.#add(seq, parsed);
    });
  }

  /** Notes the mentions that have been added since the scan. */
  async addMentions(): Promise<void> {
    await this.#read(this.#count, (seq, text) => {
      const parsed = parseLine(text);
      if (parsed.header) this.#noteMention(seq, parsed);
    });
  }

  /** Returns the `seqs` that were found since the last call of this method, by how they match. */
  take(): Map<Match, number[]> {
    const seqs = this.seqs.slice(this.#taken, this.#taken = this.seqs.length);
    return Map.groupBy(seqs, (seq) => this.#asParticipant.has(seq) ? "participant" : "whole");
  }

  async #read(
    from: number,
    onLine: (seq: number, text: string) => void,
    onProgress?: (count: number) => void,
    isDone?: (next: number) => boolean,
  ): Promise<void> {
    const { count } = await this.log.status();
    for await (const page of this.log.rows(Math.min(from, count), count)) {
      for (const { position, text = "" } of page) onLine(position, text);
      if (!page.length) continue;
      const next = page.at(-1)!.position + 1;
      onProgress?.(next);
      if (isDone?.(next)) break;
    }
    this.#count = count;
  }

  #scanLine(seq: number, text: string, now: number): void {
    const selection = this.#selection;
    if (this.running.size) this.running.delete(CALL_ID.exec(text)?.[1]!);
    if (!selection.covers(seq)) return;
    const isErasedIntent = text.includes('"outcome":"executing"') && text.includes('"erased":');
    const parsed = (isErasedIntent || selection.mayMatch(text)) && parseLine(text);
    if (!parsed || !parsed.header) return;
    const { tenantId, outcome, callId, origin, ts } = parsed.entry;
    const isSelected = parsed.body === "erased"
      ? selection.reaches({ owner: tenantId })
      : this.#judge(seq, parsed);
    if (!isSelected || outcome !== "executing") return;
    // A durable call that is run again takes the place of the one whose process died.
    this.running.delete(origin!);
    if (now < Date.parse(ts) + RUNNING_MS) this.running.add(callId!);
  }

  #noteMention(seq: number, { entry }: Parsed): void {
    if (this.#selection.ofMentions?.matchEntry(entry)) this.mentions.push(seq);
    else if (this.#selection.hasIdInText(entry)) this.inText++;
  }

  /** Notes an entry if it is selected or is a mention, and says whether it is selected. */
  #judge(seq: number, parsed: Parsed): boolean {
    const selection = this.#selection;
    const { entry, entry: { tool, actorId, callId, approvalRef, conversation, outcome, origin } } =
      parsed;
    const { seqs, actorId: selected } = selection.selector;
    // An erasure or prune record is kept, unless it is selected by its seq or by its text.
    const isKept = [ERASE_TOOL, PRUNE_TOOL].includes(tool) && !seqs && !selection.isByText;
    const match = isKept ? undefined : selection.matchEntry(entry);
    if (!match) {
      this.#noteMention(seq, parsed);
      return false;
    }
    this.#add(seq, parsed);
    // Erasing an approver leaves the state of the calls that they approved.
    if (match === "participant") {
      this.#asParticipant.add(seq);
      if (actorId !== selected) this.approvedForOthers++;
      return true;
    }
    if (approvalRef && selection.idsWithText.has(callId!)) selection.idsWithText.add(approvalRef);
    // A replay shows the stored result of the call that it repeats.
    const ids = [
      callId,
      approvalRef,
      conversation,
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
