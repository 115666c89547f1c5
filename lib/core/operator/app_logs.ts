import { accessLog } from "../../audit/database_log.ts";
import type { AuditLog } from "../../audit/log.ts";
import type { Chains } from "../../identity/chains.ts";

/** Every log of an app: the default chain, the tenants' chains, and the access chain. */
export async function* appLogs(chains: Chains): AsyncGenerator<AuditLog> {
  for await (const { log } of chains.all()) yield log;
  if (chains.home.isAtomic) yield accessLog(chains.home.log);
}
