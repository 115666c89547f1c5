// Random operations for one tenant. Every tenant draws on the same ids, idempotency keys and texts.
import type { EraseSelector, GovernOptions, SwitchSelector } from "../../mod.ts";
import { fail, keyed, type order, range, refundTool, user } from "../support/basics.ts";
import { adminOf, app, mailTools, OPS } from "./support.ts";

const ACTORS = ["pat", "kim"];
const CHATS = ["c-1", "c-2", "c-3"].map((id) => ({ agent: "Mail", id }));
const ADDRESSES = ["amy@example.com", "bob@example.com"];
const ORDERS = ["o-1", "o-2", "o-3", "o-4", "o-fails"];

/** An app with a tool for each kind of state. */
export async function createWorld(options: GovernOptions) {
  const site = await app({ ...options, containment: "enforce", inbox: { maxPerActor: 3 } });
  const refund = refundTool(site.gov, {
    ...keyed,
    source: "trusted",
    targets: "none",
    approval: (a: typeof order) => a.cents > 500,
    limits: [{ max: 4, windowMs: 3_600_000 }, {
      max: 2,
      windowMs: 3_600_000,
      key: (a: typeof order) => a.id,
    }],
    execute: (a: typeof order) => a.id === "o-fails" ? fail() : { refunded: a.cents },
  });
  return { ...site, ...mailTools(site.gov), refund: refund.tool };
}

export type World = Awaited<ReturnType<typeof createWorld>>;
export type Operation = (world: World) => Promise<unknown>;
type Pick = <T>(items: readonly T[]) => T;

/** Draws everything now, so that an operation is the same in whichever world it runs. */
function draw(pick: Pick, tenantId: string) {
  const [actorId, conversation, to] = [pick(ACTORS), pick(CHATS), pick(ADDRESSES)];
  const args = { id: pick(ORDERS), cents: pick([100, 100, 900]) };
  return {
    actorId,
    conversation,
    to,
    args,
    as: user(actorId, { tenantId }),
    approver: user(pick([actorId, "boss", "boss"]), { tenantId, roles: ["approver"] }),
    act: { by: adminOf(tenantId), reason: `Asked by ${to}` },
    yes: pick([true, true, false]),
    before: pick([10_000, 0, -10_000]),
    erasure: pick<EraseSelector>([{ actorId }, { conversation }, { contains: to }, {
      contains: args.id,
    }]),
    off: pick<SwitchSelector>([{ tool: "send", actorId }, { tool: "refund", actorId }, {
      tool: "payroll",
    }]),
  };
}

/** What a tenant's users, approvers and admin do. */
export function ownOperations(pick: Pick, tenantId: string): Record<string, Operation> {
  const { as, approver, act, args, conversation, to, yes, erasure, off } = draw(pick, tenantId);
  const refund: Operation = ({ gov, refund }) =>
    gov.withContext(as).call(refund, args, { conversation });
  const send: Operation = (world) => world.send(as, to, conversation);
  return {
    refund,
    refundAgain: refund,
    send,
    sendAgain: send,
    check: ({ gov, refund }) => gov.withContext(as).check(refund, args, { conversation }),
    read: (world) => world.read(as, conversation),
    vouch: ({ gov }) => gov.run(as, () => gov.vouch(conversation, `Mail ${to}`)),
    // A binding is how a conversation's tenant is found, so a bound id is the one name that tenants cannot share.
    bind: ({ gov }) => gov.bind({ agent: "Mail", id: tenantId }, as),
    async decide({ gov: { approvals } }) {
      const [request] = await approvals.list({ tenantId });
      if (!request) return;
      await approvals.decide(request.ref, {
        by: request.tool === "send" ? as : approver,
        approve: yes,
      });
      return await approvals.resume(request.ref);
    },
    async settle({ gov: { claims } }) {
      const [claim] = await claims.list({ tenantId });
      return claim && await claims.settle(claim.id, { by: approver, done: yes });
    },
    async erase({ gov }) {
      const preview = await gov.erase(erasure, { ...act, dryRun: true });
      // Several requests would be cancelled in the order of their random ids.
      return yes || preview.cancelled > 1 ? preview : await gov.erase(erasure, act);
    },
    switch: ({ gov }) => gov[yes ? "enable" : "disable"](off, act),
  };
}

/** The same, and all else that a neighbour of `victim` can try, or that an operator can do to that neighbour. */
export function neighbourOperations(
  pick: Pick,
  tenantId: string,
  victim: string,
): Record<string, Operation> {
  const { as, approver, act, args, erasure, off, before, to, actorId } = draw(pick, tenantId);
  const chain = pick([tenantId, victim, "default"]);
  const bound = { agent: "Mail", id: victim };
  const name = `payroll_${pick(range(1e4))}`;
  return {
    ...ownOperations(pick, tenantId),
    privateTool: ({ gov }) => refundTool(gov, { name }).call(args, as),
    noIdentity: ({ gov, refund }) => gov.call(refund, args),
    readInTheirs: (world) => world.read(as, bound),
    vouchInTheirs: ({ gov }) => gov.run(as, () => gov.vouch(bound, `Mail ${to}`)),
    eraseNow: ({ gov }) => gov.erase(erasure, act),
    eraseAll: ({ gov }) => gov.erase({ before: new Date(Date.now() + 1) }, act),
    eraseSeqs: ({ gov }) => gov.erase({ seqs: range(500), chain }, act),
    eraseTheirs: ({ gov }) => gov.erase({ ...erasure, tenantId: victim }, act),
    prune: ({ gov }) => gov.prune({ before: new Date(Date.now() - before), chain }, act),
    switchTheirs: ({ gov }) => gov.enable({ ...off, tenantId: victim }, act),
    async answerTheirs({ gov: { approvals, claims } }) {
      const by = { by: approver };
      await Promise.allSettled([
        ...(await approvals.list({ tenantId: victim })).flatMap(({ ref }) => [
          approvals.decide(ref, { ...by, approve: true }),
          approvals.decide(ref, { by: as, approve: true }),
          approvals.cancel(ref, { by: as }),
          approvals.reveal(ref, by),
        ]),
        ...(await claims.list({ tenantId: victim })).map(({ id }) =>
          claims.settle(id, { ...by, done: false })
        ),
      ]);
    },
    reveal: (world) => world.of(tenantId).post("/reveal"),
    operatorSwitches: ({ gov }) => gov.disable({ tenantId, actorId, tool: "read" }, { by: OPS }),
    operatorBans: ({ gov }) => gov.disable({ actorId: `only-in-${tenantId}` }, { by: OPS }),
    operatorErases: ({ gov }) => gov.erase({ ...erasure, tenantId }, { by: OPS }),
  };
}
