import { secretSetting, setting } from "../runtime/environment.ts";
import type { HmacKey } from "./keyring.ts";

/**
 * Reads the HMAC key from `DAMPER_HMAC_KEY`, or from the file that `DAMPER_HMAC_KEY_FILE` names, as
 * an option to spread. Each line is one HMAC key, and the first is used for writing.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { hmacKeySetting } from "@damper/damper/admin";
 *
 * Deno.env.set("DAMPER_HMAC_KEY", "new secret\nold secret");
 * assertEquals(hmacKeySetting(), { hmacKey: ["new secret", "old secret"] });
 * Deno.env.delete("DAMPER_HMAC_KEY");
 * ```
 */
export function hmacKeySetting(): { hmacKey?: HmacKey } {
  const keys = secretSetting("DAMPER_HMAC_KEY")?.split(/\r?\n/).filter((line) => line.trim());
  return keys ? { hmacKey: keys } : {};
}

/**
 * The chain that `DAMPER_CHAIN` names.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { chainSetting } from "@damper/damper/admin";
 *
 * Deno.env.set("DAMPER_CHAIN", "billing");
 * assertEquals(chainSetting(), "billing");
 * Deno.env.delete("DAMPER_CHAIN");
 * ```
 */
export function chainSetting(): string | undefined {
  return setting("DAMPER_CHAIN");
}
