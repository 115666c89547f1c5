// The release that wrote format 2, from git's history, stored an exposure under no tenant.
import { assertEquals } from "@std/assert";
import { govern, type GovernOptions } from "../../mod.ts";
import { dump, tempDir } from "../support/basics.ts";
import { inRepo } from "../support/process.ts";
import { adminOf, CHAT, mailTools, pat } from "../tenants/support.ts";
import { sh } from "./support.ts";

const FORMAT_2 = "82f68c6";
/** A shallow clone lacks it, and the test is then reported as ignored. */
const hasHistory =
  new Deno.Command("git", { args: ["cat-file", "-e", FORMAT_2], cwd: inRepo("") }).outputSync()
    .success;

Deno.test(
  "an exposure of format 2 counts for every tenant, and its words for the bound actor alone",
  { ignore: !hasHistory },
  async () => {
    using dir = tempDir();
    await sh(inRepo(""), `git archive ${FORMAT_2} mod.ts lib | tar -x -C ${dir.path}`);
    const released = await import(`file://${dir.path}/mod.ts`);
    for (const [i, key] of [{}, { hmacKey: "k" }].entries()) {
      const options: GovernOptions = { kv: `${dir.path}/${i}.db`, containment: "enforce", ...key };
      {
        await using old = released.govern(options);
        await old.bind(CHAT, pat("acme"));
        await old.vouch(CHAT, "Mail amy@example.com");
        await mailTools(old).read(pat("acme"));
      }
      await using gov = govern(options);
      const { send } = mailTools(gov);
      assertEquals({
        otherTenant: await send(pat("globex"), "amy@example.com"),
        unnamed: await send(pat("acme"), "eve@example.net"),
        named: await send(pat("acme"), "amy@example.com"),
      }, { otherTenant: "approval_pending", unnamed: "approval_pending", named: "ran" });
    }
  },
);

Deno.test(
  "an erasure takes the words that format 2 kept for an unbound conversation",
  { ignore: !hasHistory },
  async () => {
    using dir = tempDir();
    await sh(inRepo(""), `git archive ${FORMAT_2} mod.ts lib | tar -x -C ${dir.path}`);
    const released = await import(`file://${dir.path}/mod.ts`);
    const options: GovernOptions = { kv: `${dir.path}/a.db`, containment: "enforce" };
    {
      await using old = released.govern(options);
      await old.vouch(CHAT, "I live at 4 Baker Street");
      await mailTools(old).read(pat("acme"));
    }
    await using gov = govern(options);
    using kv = await Deno.openKv(`${dir.path}/a.db`);
    const isLeftBy = async (tenantId: string) => {
      await gov.erase({ actorId: "pat" }, { by: adminOf(tenantId) });
      return (await dump(kv)).includes("Baker");
    };
    assertEquals({ globex: await isLeftBy("globex"), acme: await isLeftBy("acme") }, {
      globex: true,
      acme: false,
    });
  },
);
