import { assertEquals } from "@std/assert";
import { expose } from "../../lib/core/intake.ts";
import { coreOf } from "../../lib/core/core.ts";
import { user } from "../support/basics.ts";
import { adminOf, app, CHAT, LAYOUTS, mailTools, pat } from "./support.ts";

const ADDRESS = "amy@example.com";
const CALLERS = { acme: pat("acme"), globex: pat("globex"), colleague: user("kim") };
const HELD = "approval_pending";

/** What becomes of each caller's mail to the address, once they have read untrusted text. */
async function sendAsEach({ read, send }: ReturnType<typeof mailTools>) {
  const outcomes: Record<string, string> = {};
  for (const [name, caller] of Object.entries(CALLERS)) {
    await read(caller);
    outcomes[name] = await send(caller, ADDRESS);
  }
  return outcomes;
}

for (const [layout, options] of LAYOUTS) {
  const contained = () => app({ ...options, containment: "enforce" });

  Deno.test(`words vouch only for the tenant and actor of the surrounding context, ${layout}`, async () => {
    await using site = await contained();
    await site.gov.run(CALLERS.globex, () => site.gov.vouch(CHAT, `Mail ${ADDRESS}`));
    assertEquals(await sendAsEach(mailTools(site.gov)), {
      acme: HELD,
      globex: "ran",
      colleague: HELD,
    });
  });

  Deno.test(`without a context, words vouch for the conversation's bound actor, ${layout}`, async () => {
    await using site = await contained();
    await site.gov.bind(CHAT, CALLERS.colleague);
    await site.gov.vouch(CHAT, `Mail ${ADDRESS}`);
    assertEquals(await sendAsEach(mailTools(site.gov)), {
      acme: HELD,
      globex: HELD,
      colleague: "ran",
    });
  });

  Deno.test(`with no context and no binding, words go to the first caller alone, ${layout}`, async () => {
    await using site = await contained();
    await site.gov.vouch(CHAT, `Mail ${ADDRESS}`);
    assertEquals(await sendAsEach(mailTools(site.gov)), {
      acme: "ran",
      globex: HELD,
      colleague: HELD,
    });
  });

  Deno.test(`of two tenants that call at once, only one gets the unclaimed words, ${layout}`, async () => {
    await using site = await contained();
    const { read, send } = mailTools(site.gov);
    const both = [CALLERS.acme, CALLERS.globex];
    for (const caller of both) await read(caller);
    await site.gov.vouch(CHAT, `Mail ${ADDRESS}`);
    const outcomes = await Promise.all(both.map((caller) => send(caller, ADDRESS)));
    assertEquals(outcomes.sort(), [HELD, "ran"]);
  });

  Deno.test(`an exposure counts for its tenant, or for all if it has none, ${layout}`, async () => {
    await using site = await contained();
    const { read, send } = mailTools(site.gov);
    await read(CALLERS.acme);
    assertEquals(await send(CALLERS.colleague, ADDRESS), HELD);
    assertEquals(await send(CALLERS.globex, ADDRESS), "ran");
    const core = coreOf(site.gov);
    await expose(core, core.identity.ofConversation(CHAT), { source: "an attachment" });
    assertEquals(await send(CALLERS.globex, ADDRESS), HELD);
  });

  Deno.test(`a tenant's admin can neither find nor erase another's vouched words, ${layout}`, async () => {
    await using site = await contained();
    const { gov } = site;
    await gov.run(CALLERS.acme, () => gov.vouch(CHAT, `Mail ${ADDRESS}`));
    await gov.vouch({ ...CHAT, id: "not yet called" }, `Mail ${ADDRESS}`);
    const erase = async (tenantId: string, dryRun: boolean) =>
      (await gov.erase({ contains: ADDRESS }, { by: adminOf(tenantId), dryRun })).records;
    assertEquals(await erase("globex", true), 0);
    assertEquals(await erase("globex", false), 0);
    assertEquals(await erase("acme", true), 1);
    assertEquals(await erase("*", true), 2);
  });
}
