import { HashChainAuditLog } from "./file_log.ts";
import { KvAuditLog } from "./kv_log.ts";
import type { AuditLog } from "./log.ts";

/** Where the dashboard records who looked at `log`'s payloads. `file` is its path, if it has one. */
export function accessLogOf(log: AuditLog, file: string | undefined): AuditLog {
  const beside = (name: string): string => name.replace(/(?:\.jsonl)?$/, ".access$&");
  return log instanceof KvAuditLog
    ? log.sibling(beside(log.layout.chain))
    : new HashChainAuditLog({ path: beside(file!), ...log.keyring.option() });
}
