import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { readText, writeNewFile } from "../runtime/files.ts";
import { errorMessage } from "../values/thrown.ts";
import { type Flags, misuse, textFlag } from "./command.ts";

const ENDING = ".checkpoint";

/** A chain's file in a folder. Capitals are escaped, as some disks ignore case, and so is a first dot. */
export function chainFile(folder: string, chain: string, ending: string): string {
  const escape = (sign: string): string => `%${sign.charCodeAt(0).toString(16)}`;
  return join(folder, chain.replace(/^\.|[^a-z\d_.~-]/g, escape) + ending);
}

/** A folder with a checkpoint for each chain. */
export class CheckpointFolder {
  readonly chains: Set<string>;
  readonly #path: string;

  private constructor(path: string) {
    this.#path = path;
    try {
      const files = readdirSync(path).filter((name) => name.endsWith(ENDING));
      this.chains = new Set(files.map((name) => decodeURIComponent(name.slice(0, -ENDING.length))));
    } catch (error) {
      throw misuse(`With --all, checkpoints are in a folder: ${errorMessage(error)}`);
    }
  }

  /** The one that a flag names, if it is given. */
  static read(flags: Flags, flag: string): CheckpointFolder | undefined {
    const path = textFlag(flags, flag);
    const folder = path === undefined ? path : new CheckpointFolder(path);
    if (folder?.chains.size === 0) throw misuse(`There is no checkpoint in ${path}.`);
    return folder;
  }

  static create(path: string): CheckpointFolder {
    mkdirSync(path, { recursive: true });
    const folder = new CheckpointFolder(path);
    if (folder.chains.size) {
      throw misuse(`${path} has checkpoints. Keep them, and name a new folder.`);
    }
    return folder;
  }

  get(chain: string): string | undefined {
    if (!this.chains.has(chain)) return undefined;
    return readText(chainFile(this.#path, chain, ENDING), "a checkpoint");
  }

  /** Gives the new file's path, once that is durable. */
  async add(chain: string, note: string): Promise<string> {
    const path = chainFile(this.#path, chain, ENDING);
    await writeNewFile(path, (write) => Promise.resolve(write(note)));
    this.chains.add(chain);
    return path;
  }
}
