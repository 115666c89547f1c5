// Calls under load that are not the plain case.
import { range, seeded } from "../support/basics.ts";
import { contend, type Contender, onDeno, ratesApart } from "./apart.ts";
import { app, context, FILL, load, row, table } from "./measure.ts";

type App = ReturnType<typeof app>;
type Call = () => Promise<unknown>;

/** More records than the cache holds. */
const MANY = 10_000;

const busy = (
  total: number,
  callOf: (app: App) => Call | Promise<Call>,
  tool: object = {},
  callers = 64,
  options: object = {},
): Contender =>
async () => {
  const call = await callOf(app(options, tool));
  await load(64, FILL, call)();
  return load(callers, total, call);
};

/** As in a Flue turn, where each call reads its conversation's binding. */
async function bound({ gov, lookup }: App): Promise<Call> {
  const conversations = range(64).map((n) => ({ agent: "Support", id: `c-${n}` }));
  await Promise.all(conversations.map((conversation) => gov.bind(conversation, context)));
  let n = 0;
  return () => gov.call(lookup, { id: `o-${n}` }, { conversation: conversations[n++ % 64] });
}

/** Side effects, of which a share repeat one that is too old for the writer to remember. */
const repeating = (share: number) => async ({ write }: App): Promise<Call> => {
  const random = seeded(1);
  let n = 0;
  await load(64, MANY, () => write(`old-${n++}`))();
  return () => write(random() < share ? `old-${n++ % MANY}` : undefined);
};

const CONTENDERS: Record<string, Contender> = {
  read: busy(2560, ({ read }) => read),
  bound: busy(1280, bound),
  contained: busy(1280, bound, {}, 64, { containment: "enforce" }),
  write: busy(640, ({ write }) => write),
  waived: busy(640, ({ write }) => write, { approval: () => false }),
  limited: busy(640, ({ write }) => write, { limits: [{ max: 1e9, windowMs: 60_000 }] }),
  someReplays: busy(640, repeating(0.05)),
  replays: busy(640, repeating(1)),
  crowd: busy(MANY, ({ write }) => write, {}, MANY),
};

export async function traffic(): Promise<void> {
  table("Other traffic", "Path", "Calls a second", "Plain calls a second", "Ratio");
  const of = await ratesApart(onDeno("tests/bench/traffic.ts"), Object.keys(CONTENDERS), 3, 1);
  for (
    const [name, rate, plain] of [
      ["Reads in bound conversations", of.bound, of.read],
      ["The same, with containment", of.contained, of.read],
      ["Side effects on one budget", of.limited, of.write],
      ["Side effects whose `approval` does not ask", of.waived, of.write],
      ["Side effects, one in twenty a replay", of.someReplays, of.write],
      ["Replays alone", of.replays, of.write],
      ["Side effects, 10,000 callers", of.crowd, of.write],
    ] as const
  ) row(name, rate, plain, rate / plain);
}

if (import.meta.main) await contend(CONTENDERS);
