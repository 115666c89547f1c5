// An entry as text. In flue-guard's form, the hash covers every field. In the erasable form it covers
// the header: the permanent fields, and `bodyHash`, a salted digest of the rest.
import { hash as digest } from "node:crypto";
import { GovernanceConfigError } from "../errors.ts";
import { canonical, canonicalKeys } from "../values/canonical.ts";
import { isRecord, put } from "../values/json.ts";
import type { AuditEntry } from "./entry.ts";

const PERMANENT = new Set(
  "seq ts prevHash keyId handover bodyHash tenantId tool callId origin decision outcome gate erases prunes"
    .split(" "),
);
const CODE = /^[a-z_]{1,40}$/;

type Fields = Readonly<Record<string, unknown>>;

/** Whether a field is in the header. A refusal's code is, and a handler's error is not. */
function isPermanent(key: string, { decision, error }: Fields): boolean {
  return PERMANENT.has(key) ||
    (key === "error" && decision !== "allow" && typeof error === "string" && CODE.test(error));
}

/** The text that is hashed, split where `keyId`, `prevHash` and `seq` will be inserted. */
export type Parts = [string, string, string, string];

/** An entry's text before it is linked into a chain. */
export interface Unlinked {
  parts: Parts;
  /** In the erasable form, the canonical text of the body. */
  body?: string;
}

/** Serializes an entry ahead of time, so that the writer only has to insert the links. */
export function splitEntry(input: object, isErasable: boolean): Unlinked {
  const fields: Record<string, unknown> = { ...input };
  if (isErasable) fields.salt = crypto.randomUUID();
  const parts: Parts = ["", "", "", ""];
  let body = "";
  for (const key of canonicalKeys(fields)) {
    const value = fields[key];
    if (value === undefined || LINKS.has(key) || MARKS.has(key)) continue;
    // Serialize each field alone, or one unusual value would put the whole entry on V8's slow path.
    const field = `${JSON.stringify(key)}:${canonical(value) ?? null}`;
    if (isErasable && !isPermanent(key, fields)) body += `${field},`;
    else if (key > "seq") parts[3] += `,${field}`;
    else parts[key < "keyId" ? 0 : key < "prevHash" ? 1 : 2] += `${field},`;
  }
  if (!isErasable) return { parts };
  body = `{${body.slice(0, -1)}}`;
  parts[0] = `"bodyHash":"${digest("sha256", body)}",${parts[0]}`;
  return { parts, body };
}

const LINKS = new Set(["hash", "keyId", "prevHash", "seq"]);
/** The fields that only the erasable form itself may set. */
const MARKS = new Set(["bodyHash", "erased", "withheld"]);

/** The text that is hashed. */
export function linkParts(
  [a, b, c, d]: Parts,
  keyId: string | undefined,
  prevHash: string,
  seq: number,
): string {
  return `{${a}${
    keyId ? `"keyId":"${keyId}",` : ""
  }${b}"prevHash":"${prevHash}",${c}"seq":${seq}${d}}`;
}

/** The text that is stored: the hashed text, then `hash`, then the fields of the object `rest`. */
export function formatLine(hashed: string, hash: string, rest?: string): string {
  return `${hashed.slice(0, -1)},"hash":"${hash}"${
    rest && rest !== "{}" ? `,${rest.slice(1)}` : "}"
  }`;
}

/** An entry as it was read. */
export class Parsed {
  /** The fields that the hash covers, with `hash`. In the erasable form, only the permanent ones. */
  readonly header: AuditEntry;
  /** The text that is hashed. */
  readonly hashed: string;
  /** The state of the entry's body. */
  readonly body: "intact" | "erased" | "withheld" | "changed";
  readonly #rest?: string;
  #entry?: AuditEntry;

  /** Made by `parseLine`. */
  constructor(header: AuditEntry, hashed: string, rest?: string) {
    this.header = header;
    this.hashed = hashed;
    this.#rest = rest;
    this.body = rest === undefined
      ? "intact"
      : /^\{"erased":\d{1,15}\}$/.test(rest)
      ? "erased"
      : rest === WITHHELD
      ? "withheld"
      : digest("sha256", rest) === header.bodyHash
      ? "intact"
      : "changed";
  }

  /** All fields. The body is parsed only when this is asked for. */
  get entry(): AuditEntry {
    return this.#entry ??= this.#rest ? { ...JSON.parse(this.#rest), ...this.header } : this.header;
  }

  /** If the body is erased, the seq of the entry that it names as its erasure record. */
  get erased(): number | undefined {
    return this.body === "erased" ? parseInt(this.#rest!.slice('{"erased":'.length)) : undefined;
  }

  /** About how many characters the line has. */
  get size(): number {
    return this.hashed.length + (this.#rest?.length ?? 0);
  }

  /** The canonical line. */
  get line(): string {
    return formatLine(this.hashed, this.header.hash, this.#rest);
  }

  /**
   * The line without its body. It is the Merkle leaf, so a checkpoint still verifies after an
   * erasure.
   */
  get headerLine(): string {
    return formatLine(this.hashed, this.header.hash);
  }

  /**
   * The line with its body left out, for someone who may verify the log but not read it.
   * @throws {GovernanceConfigError} If the entry's hash covers its body.
   */
  get withheldLine(): string {
    if (this.#rest === undefined) {
      throw new GovernanceConfigError(
        `Seq ${this.header.seq} is of format 1 or from a JSONL log, so its body cannot be left out.`,
      );
    }
    return this.body === "erased" ? this.line : formatLine(this.hashed, this.header.hash, WITHHELD);
  }
}

/** The placeholder for a body that is left out. */
export const WITHHELD = '{"withheld":true}';

const PROBLEMS = {
  missing: "cannot be read",
  not_json: "is not JSON",
  not_entry: "is not an entry",
  repeated_key: "has a repeated key",
  inexact_number: "has an inexact number",
};

/** Why a line cannot be read as an entry. */
export interface Unreadable {
  /** Never set, which distinguishes this from a {@linkcode Parsed}. */
  header?: undefined;
  /** Never set. */
  entry?: undefined;
  /** The problem as a code, for programs. */
  code: "missing" | "not_json" | "not_entry" | "repeated_key" | "inexact_number";
  /** The problem in words that complete a sentence starting with "the entry". */
  problem: string;
}

const unreadable = (code: Unreadable["code"]): Unreadable => ({ code, problem: PROBLEMS[code] });

const HASH_FIELD = /,"hash":"[0-9a-f]{64}"(?:}$|,)/y;
const HASH_FIELD_LENGTH = 75;

/**
 * Reads a line, however it is spaced.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { parseLine } from "@damper/damper/admin";
 * import { KvAuditLog } from "@damper/damper/audit";
 *
 * await using log = new KvAuditLog({ kv: ":memory:" });
 * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
 * await log.append({ ...call, decision: "allow", outcome: "success" });
 *
 * const [row] = (await Array.fromAsync(log.rows(0, 1))).flat();
 * assertEquals(parseLine(row.text).entry?.tool, "lookup");
 * assertEquals(parseLine("not JSON").entry, undefined);
 * ```
 */
export function parseLine(line: string | undefined): Parsed | Unreadable {
  if (line === undefined) return unreadable("missing");
  try {
    return parseAsWritten(line) ?? parseLoosely(line);
  } catch {
    return unreadable("not_json");
  }
}

function parseAsWritten(line: string): Parsed | undefined {
  const isErasable = line.startsWith('{"bodyHash":"');
  const at = HASH_FIELD.lastIndex = isErasable
    ? line.indexOf(',"hash":"')
    : line.length - HASH_FIELD_LENGTH;
  if (at < 0 || !HASH_FIELD.test(line)) return;
  const hashed = `${line.slice(0, at)}}`;
  const header = JSON.parse(hashed);
  if (
    header.hash !== undefined || isErasable !== "bodyHash" in header || canonical(header) !== hashed
  ) return;
  if (isErasable) { for (const key in header) if (!isPermanent(key, header)) return; }
  header.hash = line.slice(at + 9, at + 73);
  const parsed = new Parsed(
    header,
    hashed,
    isErasable ? `{${line.slice(at + HASH_FIELD_LENGTH)}` : undefined,
  );
  // The body may differ only in its spacing, so let `parseLoosely` decide.
  return parsed.body === "changed" ? undefined : parsed;
}

function parseLoosely(line: string): Parsed | Unreadable {
  const entry = JSON.parse(line);
  if (!isRecord(entry)) return unreadable("not_entry");
  // JSON parsers disagree on which of two duplicate properties counts, so such a line proves
  // nothing.
  const bare = withoutStrings(line);
  if (countKeys(bare) !== countKeys(withoutStrings(JSON.stringify(entry)))) {
    return unreadable("repeated_key");
  }
  // They also disagree on a number such as 1e999.
  if (!(bare.match(/\d[\d.]*(?:[eE][+-]?\d+)?/g) ?? []).every(isExact)) {
    return unreadable("inexact_number");
  }
  return fromEntry(entry as unknown as AuditEntry);
}

/** An entry's fields, as they would be read from its line. */
export function fromEntry(entry: AuditEntry): Parsed {
  if (entry.bodyHash === undefined) {
    return new Parsed(entry, canonical({ ...entry, hash: undefined }));
  }
  const [header, body]: Record<string, unknown>[] = [{}, {}];
  const { hash, ...fields } = entry;
  for (const [key, value] of Object.entries(fields)) {
    put(isPermanent(key, fields) ? header : body, key, value);
  }
  return new Parsed({ ...header, hash } as AuditEntry, canonical(header), canonical(body));
}

function withoutStrings(json: string): string {
  return json.replace(/\\./g, "").replace(/"[^"]*"/g, "");
}

/** Outside its strings, JSON has one colon for each key. */
function countKeys(bare: string): number {
  return bare.replace(/[^:]+/g, "").length;
}

/** Whether a number has the same digits after it is read. `1.50` and `1e-07` do. */
function isExact(number: string): boolean {
  const digits = (text: string): string =>
    /[1-9](?:\d*[1-9])?/.exec(text.split(/e/i)[0].replace(".", ""))?.[0] ?? "";
  return digits(number) === digits(String(Number(number)));
}
