import type { AuditLog } from "../audit/log.ts";
import { withoutCaller } from "../runtime/caller_context.ts";
import { deadline, every, printFailure } from "../runtime/time.ts";
import * as is from "../values/options.ts";
import { createSigner } from "./note.ts";
import { createCheckpoint } from "./signing.ts";

/** The `checkpoints` option of `govern()`. */
export interface CheckpointSchedule {
  /** From `generateSigningKeys`, or `damper keygen`. */
  signingKey: string;
  /** Gets each new checkpoint. Store it where those who can write the log cannot change it. */
  onCheckpoint(checkpoint: string, chain: string): unknown;
  /**
   * The last checkpoint that `onCheckpoint` stored, which the log must still extend after a
   * restart. With several chains, give a function of the chain's name.
   */
  previous?: string | ((chain: string) => string | undefined | Promise<string | undefined>);
  /**
   * How often to look for new entries.
   * @default {300000}
   */
  everyMs?: number;
}

const SCHEDULE = is.fields(
  { previous: is.either(is.text, is.callback), everyMs: is.positive },
  { signingKey: is.text, onCheckpoint: is.callback },
);
/** How many chains are signed at once. */
const AT_ONCE = 8;

/** The chains to sign. */
interface Logs {
  home: AuditLog;
  named(chain: string): AuditLog;
  /** The names of the chains that this process has used since the last round. */
  due(): string[];
  deadlineMs: number;
}

/** Makes checkpoints of each chain that grows. Stopping makes a last one. */
export function scheduleCheckpoints(logs: Logs, schedule: CheckpointSchedule): () => Promise<void> {
  is.parseOptions("checkpoints", SCHEDULE, schedule);
  const { signingKey, onCheckpoint, previous: given, everyMs = 5 * 60_000 } = schedule;
  createSigner(signingKey);
  const failed = new Set<string>();
  const last = new WeakMap<AuditLog, { note: string; isHandedOver?: boolean }>();
  const inTime = <T>(answer: T | Promise<T>): Promise<T> =>
    deadline(Promise.resolve(answer), logs.deadlineMs);

  function givenFor(
    chain: string,
    log: AuditLog,
  ): string | undefined | Promise<string | undefined> {
    if (typeof given === "function") return inTime(given(chain));
    return log === logs.home ? given : undefined;
  }

  async function sign(chain: string): Promise<void> {
    const log = logs.named(chain);
    const before = last.get(log);
    const previous = before?.note ?? await givenFor(chain, log);
    if (!previous && !(await log.status()).count) return;
    const note = await createCheckpoint(log, { signingKey, previous, incremental: true });
    if (note === before?.note && before.isHandedOver) return;
    last.set(log, { note });
    await inTime(onCheckpoint(note, chain));
    last.set(log, { note, isHandedOver: true });
  }

  /** Signs the chains that are due. One that fails stops no other, and is retried next round. */
  async function round(): Promise<void> {
    const due = [...new Set([...logs.due(), ...failed])];
    failed.clear();
    await Promise.all(Array.from({ length: AT_ONCE }, async () => {
      for (let chain; (chain = due.pop());) {
        await sign(chain).catch((error) => {
          failed.add(chain!);
          printFailure(`making a checkpoint of "${chain}"`)(error);
        });
      }
    }));
  }
  const timer = every(everyMs, "making a checkpoint", round, { keepsAlive: false });
  return () => timer.stop().then(() => withoutCaller(round));
}
