import { randomBytes } from "node:crypto";
import { accessLog } from "../../admin.ts";
import { generateSigningKeys } from "../../audit.ts";
import { writeAll } from "../../runtime/files.ts";
import { type Command, misuse } from "../command.ts";
import { createPrivate } from "../files.ts";
import { SOURCE_FLAGS, textFlag } from "../flags.ts";
import { emptyLog, openTargets, requireEntries } from "../targets.ts";

export const keygen: Command = {
  summary: "Make a key pair for checkpoints, or an HMAC key for a chain.",
  usage: "<name> | --hmac [flags]",
  flags: {
    hmac: ["", "Make an HMAC key"],
    out: ["<path>", "Write the secret to a new private file, and do not print it"],
  },
  takesArgument: true,
  examples: [
    "damper keygen example.com/audit --out signing.key",
    "damper keygen --hmac --out hmac.key",
  ],
  run(flags, use, name) {
    if (!name === !flags.hmac) {
      throw misuse("Give the log's name, such as example.com/audit, or --hmac.");
    }
    const { signingKey, verifierKey } = name ? generateSigningKeys(name) : {};
    const secret = signingKey ?? randomBytes(32).toString("base64url");
    const [field, variable] = name
      ? ["signingKey", "DAMPER_SIGNING_KEY"]
      : ["hmacKey", "DAMPER_HMAC_KEY"];
    const out = textFlag(flags, "out");
    if (out) writeAll(use(createPrivate(out)).fd, `${secret}\n`);
    const lines = [out ? `${variable}_FILE=${out}` : `${variable}=${secret}`];
    if (verifierKey) lines.push(`DAMPER_VERIFIER_KEY=${verifierKey}`);
    const json = { ...out ? { path: out } : { [field]: secret }, verifierKey };
    return Promise.resolve({ json, lines });
  },
};

export const adoptKey: Command = {
  summary:
    "Protect an unkeyed chain and its state with DAMPER_HMAC_KEY, trusting them as they are.",
  usage: "[file.jsonl] [flags]",
  flags: SOURCE_FLAGS,
  takesArgument: true,
  examples: [
    "DAMPER_HMAC_KEY_FILE=hmac.key damper adopt-key",
    "damper adopt-key audit.jsonl --kv .damper/damper.db",
  ],
  async run(flags, use, path) {
    const file = path ?? textFlag(flags, "file");
    // A file without --kv has no state to encrypt, so it needs no database.
    const hasState = !file || flags.kv;
    const scope = hasState ? "appState" : "log";
    const [target] = await openTargets(hasState ? flags : {}, use, scope, file);
    const { log } = target;
    if (hasState) await requireEntries(target);
    else if (!(await log.status()).count) throw emptyLog(log);
    const logs = hasState ? await Array.fromAsync(target.gov.chains()) : [log];
    const access = use(accessLog(log));
    const all = (await access.status()).count ? [...logs, access] : logs;
    // An app cannot run with only some of its chains keyed, so check them all before changing one.
    for (const one of all) await one.adoptKey({ dryRun: true });
    for (const one of all) await one.adoptKey();
    const { keyId } = await logs.at(-1)!.status();
    const subject = logs.length > 1 ? `${logs.length} chains are` : "log is";
    return { json: { keyId }, lines: [`The ${subject} under the key with id ${keyId}.`] };
  },
};
