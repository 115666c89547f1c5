// The file in which a shipper remembers how far it has shipped each chain.
import { readFileSync, realpathSync } from "node:fs";
import * as v from "valibot";
import { GovernanceConfigError } from "../../errors.ts";
import { withLock } from "../../runtime/file_lock.ts";
import { replaceFile, withFile } from "../../runtime/files.ts";
import { isLocked } from "../../runtime/kv.ts";
import { errorMessage } from "../../values/thrown.ts";
import { isChainName } from "../chain_name.ts";

/** How far one chain has been shipped. */
export interface Position {
  /** The seq of the next entry to ship. */
  count: number;
  /** The hash of the entry before that, unless it could not be read. */
  hash?: string;
  /** The hash of the first entry that was shipped, by which a chain is known after a rollback. */
  firstHash?: string;
  /** The chain has been reported as archived. */
  isArchived?: boolean;
}

const CONTENT = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    damperCursor: v.literal(1),
    chains: v.array(v.object({
      chain: v.pipe(v.string(), v.check(isChainName)),
      count: v.pipe(v.number(), v.safeInteger(), v.minValue(0)),
      hash: v.optional(v.string()),
      firstHash: v.optional(v.string()),
      isArchived: v.optional(v.boolean()),
    })),
  }),
);

/** How long to wait for the lock of a shipper that is just ending. */
const LOCK_WAIT_MS = 250;

/** A cursor file, while this process holds its lock. */
export class CursorFile {
  readonly path: string;
  readonly #positions = new Map<string, Position>();
  #isSaved = true;

  /** An empty file is a cursor that has shipped nothing. */
  constructor(path: string) {
    this.path = path;
    const text = readFileSync(path, "utf8");
    if (!text) return;
    const { success, output } = v.safeParse(CONTENT, text);
    if (!success) {
      throw new GovernanceConfigError(
        `${path} is not a cursor file, or is damaged. Name a new file to ship from the start.`,
      );
    }
    for (const { chain, ...position } of output.chains) this.#positions.set(chain, position);
  }

  get positions(): ReadonlyMap<string, Position> {
    return this.#positions;
  }

  /** Notes that a chain's entries before `position` have been written out. */
  move(chain: string, position: Position): void {
    this.#positions.set(chain, position);
    this.#isSaved = false;
  }

  /** Replaces the file atomically and durably, if a position has moved. */
  async save(): Promise<void> {
    if (this.#isSaved) return;
    const chains = Array.from(this.#positions, ([chain, position]) => ({ chain, ...position }));
    const text = `${JSON.stringify({ damperCursor: 1, chains })}\n`;
    await replaceFile(this.path, (write) => write(text));
    this.#isSaved = true;
  }
}

/** Runs `work` as the only user of the cursor file at `path`, which is created if it is missing. */
export async function withCursorFile<T>(
  path: string,
  work: (cursor: CursorFile) => Promise<T>,
): Promise<T> {
  await withFile(path, "a", () => {}).catch((cause) => {
    throw new GovernanceConfigError(`Cannot open the cursor file: ${errorMessage(cause)}`, {
      cause,
    });
  });
  let hasLock = false;
  return await withLock(path, "exclusive", LOCK_WAIT_MS, () => {
    hasLock = true;
    return work(new CursorFile(realpathSync(path)));
  }).catch((error) => {
    if (hasLock || !isLocked(error)) throw error;
    throw new GovernanceConfigError(
      `Another shipper is using ${path}. Give each destination a cursor file of its own.`,
    );
  });
}
