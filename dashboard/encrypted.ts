// After a rotation, state can be encrypted under an HMAC key that none of a viewer's chains names yet.
// Only reading that state shows that the dashboard lacks the key.
import { GovernanceConfigError } from "../mod.ts";

/** Whether a read failed because the dashboard lacks the HMAC key of a record. */
export function isEncrypted(error: unknown): boolean {
  return error instanceof GovernanceConfigError && error.cause === "needs_key";
}

/** For `catch`: gives `undefined` for such a failure, and throws any other. */
export function ifEncrypted(error: unknown): undefined {
  if (!isEncrypted(error)) throw error;
}
