import { Buffer } from "node:buffer";
import { read, readSync } from "node:fs";
import { AuditUnavailableError } from "../errors.ts";
import { parseLine } from "./line.ts";
import type { Row } from "./rows.ts";

const BLOCK = 64 * 1024;
/** Above what the largest entry can take, even if every character is escaped. */
const MAX_LINE_BYTES = 128 * 1024 * 1024;
const NEWLINE = 10;

/** A place in a file where a line starts. */
export interface Mark {
  offset: number;
  position: number;
  lineNumber: number;
}

const COPIED_RECORD = '{"voucher":';

/** The line in an archive that holds a copy of a later erasure or prune record. */
export function copiedRecordLine(line: string): string {
  return `${COPIED_RECORD}${line}}\n`;
}

/** The position of a file's first line. After a prune, it is not 0. */
function firstPosition(text: string): number {
  const seq = parseLine(text).header?.seq;
  return Number.isSafeInteger(seq) && seq! > 0 ? seq! : 0;
}

/** The start of a file. */
export const TOP: Mark = { offset: 0, position: 0, lineNumber: 1 };

/**
 * Reads the lines that are not blank, from `mark` up to `size`, a block at a time. Each page comes
 * with the place where it starts, for a later read to resume from.
 */
export async function* readLines(
  fd: number,
  mark: Mark,
  size: number,
  onCopiedRecord?: (line: string) => void,
): AsyncGenerator<[Mark, Row[]]> {
  let { offset, position, lineNumber } = mark;
  let pending: Uint8Array[] = [];
  const buffer = Buffer.alloc(BLOCK);
  for (let reached = offset; reached < size;) {
    const length = await new Promise<number>((resolve, reject) =>
      read(
        fd,
        buffer,
        0,
        Math.min(BLOCK, size - reached),
        reached,
        (error, count) => error ? reject(error) : resolve(count),
      )
    );
    const block = buffer.subarray(0, length);
    reached = length ? reached + length : size;
    const cut = reached === size ? block.length : block.lastIndexOf(NEWLINE) + 1;
    if (cut || reached === size) {
      const start = { offset, position, lineNumber };
      const lines = Buffer.concat([...pending, block.subarray(0, cut)]).toString().split("\n");
      const rows: Row[] = [];
      for (const [i, line] of lines.entries()) {
        // Trimming also removes a carriage return and a byte order mark.
        const text = line.trim();
        const unfinished = i === lines.length - 1;
        if (text.startsWith(COPIED_RECORD)) onCopiedRecord?.(text.slice(COPIED_RECORD.length, -1));
        else if (text) {
          position ||= firstPosition(text);
          rows.push({ position: position++, text, lineNumber, unfinished });
        }
        if (!unfinished) lineNumber++;
      }
      yield [start, rows];
      offset = reached - block.length + cut;
      pending = [];
    }
    pending.push(Buffer.from(block.subarray(cut)));
    if (reached - offset > MAX_LINE_BYTES) {
      return yield [{ offset, position, lineNumber }, [{ position, lineNumber, text: undefined }]];
    }
  }
}

/** The last line that is not blank. */
export interface LastLine {
  text: string;
  offset: number;
  /** No line break follows it. */
  unfinished: boolean;
}

/** Reads the last line before `size`, from the end, in time that depends only on its length. */
export function lastLine(fd: number, size: number): LastLine | undefined {
  for (let length = 4096; length < 4 * MAX_LINE_BYTES; length *= 4) {
    const from = Math.max(0, size - length);
    const tail = Buffer.alloc(size - from);
    for (let filled = 0, count = 1; count && filled < tail.length; filled += count) {
      count = readSync(fd, tail, filled, tail.length - filled, from + filled);
    }
    for (let end = tail.length; end > 0;) {
      const start = tail.lastIndexOf(NEWLINE, end - 1) + 1;
      if (start === 0 && from > 0) break;
      const text = tail.toString("utf8", start, end).trim();
      if (text) return { text, offset: from + start, unfinished: end === tail.length };
      end = start - 1;
    }
    if (from === 0) return undefined;
  }
  throw new AuditUnavailableError(`The log's last line is over ${MAX_LINE_BYTES} bytes.`);
}

/** Whether the first `size` bytes are whole lines. */
export function endsLine(fd: number, size: number): boolean {
  const last = Buffer.alloc(1);
  return size === 0 || (readSync(fd, last, 0, 1, size - 1) === 1 && last[0] === NEWLINE);
}
