import { randomBytes } from "node:crypto";
import { accessLog } from "../../admin.ts";
import { generateSigningKeys } from "../../audit.ts";
import { writeAll } from "../../runtime/files.ts";
import { type Command, misuse, textFlag } from "../command.ts";
import { emptyLog, openGovernor, openLog, requireEntries, SOURCE_FLAGS } from "../source.ts";
import { report } from "../terminal.ts";
import { createPrivate } from "./transfer.ts";

export const keygen: Command = {
  summary: "Make a key pair for checkpoints, or an HMAC key for a chain.",
  usage: "<name> | --hmac [flags]",
  flags: {
    hmac: ["", "Make an HMAC key"],
    out: ["<path>", "Write the secret to a new private file, and do not print it"],
  },
  maxArguments: 1,
  examples: [
    "damper keygen example.com/audit --out signing.key",
    "damper keygen --hmac --out hmac.key",
  ],
  run(flags, [name], use) {
    if (!name === !flags.hmac) {
      throw misuse("Give the log's name, such as example.com/audit, or --hmac.");
    }
    const { signingKey, verifierKey } = name
      ? generateSigningKeys(name)
      : { signingKey: undefined, verifierKey: undefined };
    const secret = signingKey ?? randomBytes(32).toString("base64url");
    const [field, variable] = name
      ? ["signingKey", "DAMPER_SIGNING_KEY"]
      : ["hmacKey", "DAMPER_HMAC_KEY"];
    const out = textFlag(flags, "out");
    if (out) writeAll(use(createPrivate(out)).fd, `${secret}\n`);
    report(
      flags,
      { ...out ? { path: out } : { [field]: secret }, verifierKey },
      out ? `${variable}_FILE=${out}` : `${variable}=${secret}`,
      ...verifierKey ? [`DAMPER_VERIFIER_KEY=${verifierKey}`] : [],
    );
    return Promise.resolve(0);
  },
};

export const adoptKey: Command = {
  summary: "Put an unkeyed chain and its state under DAMPER_HMAC_KEY. This vouches for both.",
  usage: "[file.jsonl] [flags]",
  flags: SOURCE_FLAGS,
  maxArguments: 1,
  examples: [
    "DAMPER_HMAC_KEY_FILE=hmac.key damper adopt-key",
    "damper adopt-key audit.jsonl --kv .damper/damper.db",
  ],
  async run(flags, [path], use) {
    const file = path ?? textFlag(flags, "file");
    const gov = file && !flags.kv ? undefined : use(await openGovernor(flags, file));
    const log = gov?.audit ?? openLog({}, use, file);
    if (gov) await requireEntries(gov);
    else if (!(await log.status()).count) throw emptyLog(log);
    let keyId, count = 0;
    for await (const one of gov?.chains() ?? [log]) {
      await one.adoptKey();
      count++;
      ({ keyId } = await one.status());
    }
    const access = use(accessLog(log));
    if ((await access.status()).count) await access.adoptKey();
    report(
      flags,
      { keyId },
      `The ${count > 1 ? `${count} chains are` : "log is"} under the key with id ${keyId}.`,
    );
    return 0;
  },
};
