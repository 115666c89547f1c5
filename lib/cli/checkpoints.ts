// Reads and writes checkpoint files, and reads the public key that verifies them.
import { mkdirSync, readdirSync } from "node:fs";
import { secretSetting } from "../runtime/environment.ts";
import { exists, readText, writeNewFile } from "../runtime/files.ts";
import { errorMessage } from "../values/thrown.ts";
import { type Flags, misuse } from "./command.ts";
import { chainFile } from "./files.ts";
import { textFlag } from "./flags.ts";

const ENDING = ".checkpoint";

/** The flags that say who must have signed a checkpoint. */
export const VERIFIER_FLAGS = {
  "verifier-key": ["<key|path>", "The checkpoints' public key (default: DAMPER_VERIFIER_KEY)"],
  origin: ["<name>", "The log name that the checkpoint must have"],
} as const;

/** Reads the public key from `--verifier-key`, from the file that the flag names, or from the environment. */
export function readVerifierKey(flags: Flags): string {
  const key = textFlag(flags, "verifier-key") ?? secretSetting("DAMPER_VERIFIER_KEY");
  if (!key) throw misuse("Give the public key, with --verifier-key or DAMPER_VERIFIER_KEY.");
  const text = key.includes("+") && !exists(key) ? key : readText(key, "the verifier key");
  // The file may hold the whole output of `keygen`.
  return /^DAMPER_VERIFIER_KEY=(\S+)/m.exec(text)?.[1] ?? text;
}

/** A file with one checkpoint, or a folder with a checkpoint for each of `chains`. */
export interface Checkpoints {
  chains?: Set<string>;
  read(chain?: string): string | undefined;
}

/** Opens the checkpoint file that `flag` names, or with `--all` the folder. Errors call the file `what`. */
export function openCheckpoints(flags: Flags, flag: string, what: string): Checkpoints | undefined {
  const path = textFlag(flags, flag);
  if (path === undefined) return undefined;
  if (!flags.all) return { read: () => readText(path, what) };
  const chains = listChains(path);
  if (!chains.size) throw misuse(`There is no checkpoint in ${path}.`);
  const read = (chain: string): string | undefined =>
    chains.has(chain) ? readText(chainFile(path, chain, ENDING), "a checkpoint") : undefined;
  return { chains, read };
}

/** Creates a folder for new checkpoints. Throws if the folder already has some. */
export function createCheckpointFolder(path: string): void {
  mkdirSync(path, { recursive: true });
  if (!listChains(path).size) return;
  throw misuse(`${path} has checkpoints. Keep them, and name a new folder.`);
}

/** Writes a chain's checkpoint into a folder, and returns the file's path once it is durable. */
export async function writeCheckpoint(
  folder: string,
  chain: string,
  note: string,
): Promise<string> {
  const path = chainFile(folder, chain, ENDING);
  await writeNewFile(path, (write) => Promise.resolve(write(note)));
  return path;
}

/** Lists the chains that have a checkpoint in a folder. */
function listChains(folder: string): Set<string> {
  try {
    const files = readdirSync(folder).filter((name) => name.endsWith(ENDING));
    return new Set(files.map((name) => decodeURIComponent(name.slice(0, -ENDING.length))));
  } catch (error) {
    throw misuse(`With --all, checkpoints are in a folder: ${errorMessage(error)}`);
  }
}
