import { Buffer } from "node:buffer";
import fs, {
  closeSync,
  fsyncSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeSync,
} from "node:fs";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { GovernanceConfigError } from "../errors.ts";
import { errorCode, errorMessage } from "../values/thrown.ts";

/** Whether there is something at `path`. Unlike `existsSync`, it throws if it may not look. */
export function exists(path: string): boolean {
  return !!statSync(path, { throwIfNoEntry: false });
}

/** Reads a small text file, without its byte order mark. `role` says what the file was for. */
export function readText(path: string, role: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (cause) {
    const why = cause instanceof TypeError ? `${path} is not UTF-8` : errorMessage(cause);
    throw new GovernanceConfigError(`Cannot read ${role}: ${why}`, { cause });
  }
}

/** Writes all of `text` to a file descriptor. One write may take only a part. */
export function writeAll(fd: number, text: string): void {
  const bytes = Buffer.from(text);
  for (let written = 0; written < bytes.length;) {
    try {
      written += writeSync(fd, bytes, written);
    } catch (error) {
      if (errorCode(error) !== "EAGAIN") throw error;
      // A pipe is full. Waiting for its reader keeps memory flat.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    }
  }
}

/** Opens a file while `work` runs. A new file is readable only by its owner. */
export async function withFile<T>(
  path: string,
  flags: string,
  work: (fd: number) => T | Promise<T>,
): Promise<T> {
  const fd = openSync(path, flags, 0o600);
  try {
    return await work(fd);
  } finally {
    closeSync(fd);
  }
}

/** Resolves once what was written to a file is on disk. */
export function syncData(fd: number): Promise<void> {
  return promisify(fs.fdatasync)(fd);
}

/** Makes a new file's name durable. Windows cannot open a folder, and does not need to. */
export async function syncFolder(path: string): Promise<void> {
  await withFile(path, "r", fsyncSync).catch((error) => {
    if (errorCode(error) === "EIO") throw error;
  });
}

/**
 * Writes a new file that only its owner can read. It appears at `path` only once it is complete and
 * durable.
 */
export async function writeNewFile(
  path: string,
  fill: (write: (text: string) => void) => Promise<void>,
): Promise<void> {
  if (exists(path)) {
    throw new GovernanceConfigError(`${path} exists already. Keep it, and name another file.`);
  }
  await replaceFile(path, fill);
}

/** Writes a private file in place of any that is there. A crash leaves the old file or the new one. */
export async function replaceFile(
  path: string,
  fill: (write: (text: string) => void) => void | Promise<void>,
): Promise<void> {
  const partial = `${path}.partial`;
  rmSync(partial, { force: true });
  try {
    await withFile(partial, "wx", async (fd) => {
      await fill((text) => writeAll(fd, text));
      await syncData(fd);
    });
    renameSync(partial, path);
    await syncFolder(dirname(path));
  } finally {
    rmSync(partial, { force: true });
  }
}
