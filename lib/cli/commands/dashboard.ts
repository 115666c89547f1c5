import { randomBytes } from "node:crypto";
import { publishRaw, withhold } from "../../adapters.ts";
import { KvAuditLog } from "../../audit.ts";
import { onDeploy, secretSetting, setting } from "../../runtime/environment.ts";
import { serve } from "../../runtime/serve.ts";
import { type Command, misuse } from "../command.ts";
import { existingFile, existingKv, suggestProxyDatabase } from "../files.ts";
import { chainName, SOURCE_FLAGS, textFlag, wholeNumber } from "../flags.ts";
import { findDefaultChain } from "../targets.ts";

const LOOPBACK = ["127.0.0.1", "localhost", "::1"];

export const dashboard: Command = {
  summary: "Serve the dashboard.",
  usage: "[flags]",
  flags: {
    ...SOURCE_FLAGS,
    port: ["<number>", "The port (default: 4747)"],
    host: ["<address>", "The address (default: 127.0.0.1). Any other needs DAMPER_DASHBOARD_TOKEN"],
    wire: [
      "<withhold|raw>",
      "Whether pages withhold or show arguments and results (default: withhold)",
    ],
  },
  examples: ["damper dashboard", "damper dashboard --file audit.jsonl --port 8000"],
  async run(flags, use) {
    const isDeploy = onDeploy();
    const hostname = textFlag(flags, "host") ?? (isDeploy ? "0.0.0.0" : "127.0.0.1");
    const port = wholeNumber(textFlag(flags, "port") ?? (isDeploy ? "8000" : "4747"), "--port");
    const given = secretSetting("DAMPER_DASHBOARD_TOKEN");
    if (!given && (isDeploy || !LOOPBACK.includes(hostname))) {
      throw misuse(
        "Set DAMPER_DASHBOARD_TOKEN. Damper generates a token only when it serves on localhost.",
      );
    }
    const token = given ?? randomBytes(24).toString("base64url");
    const { createDashboard } = await import("../../../dashboard/mod.ts").catch((error) => {
      throw /'hono/.test(error.message)
        ? misuse("The dashboard needs the package hono. Install it.")
        : error;
    });
    const wire = new Map([["withhold", withhold], ["raw", publishRaw]]).get(
      textFlag(flags, "wire") ?? "withhold",
    );
    if (!wire) throw misuse("--wire is withhold or raw.");

    const file = textFlag(flags, "file");
    if (!file) suggestProxyDatabase(flags);
    // The default database may be created, as `govern()` would. A named database must exist.
    const kv = flags.kv !== undefined || (!file && setting("DAMPER_KV"))
      ? existingKv(flags)
      : undefined;
    // The server does not start if its database cannot be opened.
    if (kv || !file) await use(new KvAuditLog({ kv })).status();
    const named = chainName(flags);
    const home = kv || !file ? await findDefaultChain(kv, named) : undefined;
    const chain = home ?? named;
    const app = createDashboard({ kv, chain, file: file && existingFile(file), token, wire });
    const host = hostname.includes(":") ? `[${hostname}]` : hostname;
    // A configured token is never printed, so that it stays out of the platform's logs.
    const query = given ? "" : `?token=${token}`;
    const path = home ? `chains/${encodeURIComponent(named!)}` : "";
    const url = `http://${host}:${await serve(hostname, port, app.fetch)}/${path}${query}`;
    return { json: { url }, lines: [`Damper's dashboard is at ${url}`] };
  },
};
