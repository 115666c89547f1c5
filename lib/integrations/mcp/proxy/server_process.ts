// The server's process. It has a process group of its own, so that a launcher such as npx ends
// together with the program that it started.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import type { Readable, Writable } from "node:stream";
import { GovernanceConfigError } from "../../../errors.ts";
import { deadline } from "../../../runtime/time.ts";
import { errorCode, errorMessage } from "../../../values/thrown.ts";

/** The time limit of each step of stopping. The official clients kill the proxy after 4 seconds. */
const GRACE_MS = 700;
const HAS_GROUPS = process.platform !== "win32";
/**
 * A shell script that stops the server when its pipe from the proxy closes, which happens even if
 * the proxy is killed.
 */
const WATCHDOG = 'read -r _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"';

/** A running server. */
export interface ServerProcess {
  stdin: Writable;
  stdout: Readable;
  /** Resolves when the server has exited. `code` is unset if a signal ended it. */
  exited: Promise<{ code: number | null; signal: string | null }>;
  /** Closes the server's input, and then signals it until it has gone. */
  stop(): Promise<void>;
}

/** Starts a server with the proxy's environment, apart from Damper's own variables. */
export async function startServer([program, ...args]: readonly string[]): Promise<ServerProcess> {
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^DAMPER_/i.test(name)),
  );
  let child: ChildProcess;
  try {
    child = spawn(program, args, { env, stdio: ["pipe", "pipe", "inherit"], detached: HAS_GROUPS });
    await once(child, "spawn");
  } catch (cause) {
    const why = errorCode(cause) === "ENOENT" ? "there is no such program" : errorMessage(cause);
    throw new GovernanceConfigError(`Cannot start "${program}": ${why}.`, { cause });
  }
  const exited = once(child, "exit").then(([code, signal]) => ({ code, signal }));
  const watchdog = HAS_GROUPS
    ? spawn("/bin/sh", ["-c", WATCHDOG, `${child.pid}`], {
      env,
      stdio: ["pipe", "ignore", "ignore"],
      detached: true,
    }).on("error", () => {})
    : undefined;

  function signal(name: "SIGTERM" | "SIGKILL"): void {
    try {
      process.kill(HAS_GROUPS ? -child.pid! : child.pid!, name);
    } catch {
      // The server has already exited.
    }
  }

  async function stop(): Promise<void> {
    for (
      const step of [() => child.stdin!.end(), () => signal("SIGTERM"), () => signal("SIGKILL")]
    ) {
      step();
      await deadline(exited, GRACE_MS).catch(() => {});
    }
    watchdog?.kill("SIGKILL");
  }

  return { stdin: child.stdin!, stdout: child.stdout!, exited, stop };
}
