import { assertEquals, assertRejects } from "@std/assert";
import { Readable } from "node:stream";
import * as v from "valibot";
import { coreOf } from "../../lib/core/core.ts";
import { govern, type Governor, OutcomeUnknownError } from "../../mod.ts";
import { alice } from "../support/basics.ts";
import { agentWith, startFlue, test } from "../support/flue.ts";

const BASE = { name: "work", description: "Works.", parameters: v.object({}) };
const KEYED = {
  ...BASE,
  sideEffect: true,
  requireRoles: ["customer"],
  idempotency: { key: () => "k" },
};
const open = () => govern({ kv: ":memory:", context: alice });
const bytes = (text: string) => new TextEncoder().encode(text);
const outcomes = async (gov: Governor) =>
  (await gov.audit.entries()).filter(({ tool }) => tool === "work")
    .map(({ outcome }) => outcome);

test("a generator runs to its end under Flue, and its last value is logged, shown and replayed", async () => {
  await using gov = open();
  let runs = 0;
  const work = gov.tool({
    ...KEYED,
    async *execute() {
      yield { percent: 50 };
      runs++;
      yield { percent: 100 };
    },
  });
  await using flue = await startFlue(gov, [agentWith(work)]);
  assertEquals(await flue.turn("c", [["work", {}]]), ['{"percent":100}']);
  const replayed: { percent: number } = await gov.call(work, {});
  assertEquals({ replayed, runs, outcomes: await outcomes(gov) }, {
    replayed: { percent: 100 },
    runs: 1,
    outcomes: ["executing", "success", "replayed"],
  });
});

Deno.test("each kind of lazy result is read whole, and has the type that it says", async () => {
  await using gov = open();
  const generator: number = await gov.call(
    gov.tool({
      ...BASE,
      *execute() {
        yield 1;
        yield Promise.resolve(2);
      },
    }),
    {},
  );
  const returned: string = await gov.call(
    gov.tool({
      ...BASE,
      async *execute() {
        yield 1;
        return "done";
      },
    }),
    {},
  );
  const stream: number = await gov.call(
    gov.tool({ ...BASE, execute: () => Promise.resolve(ReadableStream.from([1, 2])) }),
    {},
  );
  const textStream = () => ReadableStream.from(["a", "b"]);
  assertEquals(await gov.call(gov.tool({ ...BASE, execute: textStream }), {}), "ab");
  const byteStream = () => ReadableStream.from([bytes("a"), bytes("b")]);
  const joined: string = await gov.call(
    gov.tool({
      ...BASE,
      execute: byteStream,
      toModelOutput: (all) => new TextDecoder().decode(all),
    }),
    {},
  );
  const nodeText = await gov.call(
    gov.tool({
      ...BASE,
      execute: () => Readable.fromWeb(byteStream() as never).setEncoding("utf8"),
    }),
    {},
  );
  const body: string = await gov.call(
    gov.tool({
      ...BASE,
      execute: () => new Response(byteStream()),
      toModelOutput: (r) => r.text(),
    }),
    {},
  );
  const items: number[] = await gov.call(gov.tool({ ...BASE, execute: () => [1, 2].values() }), {});
  assertEquals({ generator, returned, stream, joined, nodeText, body, items }, {
    generator: 2,
    returned: "done",
    stream: 2,
    joined: "ab",
    nodeText: "ab",
    body: "ab",
    items: [1, 2],
  });
});

async function* breaks() {
  yield bytes("a");
  throw new Error("It broke.");
}

const FAILURES: Record<string, [execute: () => unknown, message: string]> = {
  "a generator that throws": [breaks, "It broke."],
  "a stream that breaks": [() => ReadableStream.from(breaks()), "It broke."],
  "a body that breaks": [() => new Response(ReadableStream.from(breaks())), "It broke."],
  "a generator inside the result": [() => ({ rows: [breaks()] }), "has not run"],
  "a function": [() => breaks, "has not run"],
};

Deno.test("lazy work that fails or cannot be run is an error, and holds the idempotency key", async () => {
  for (const [kind, [execute, message]] of Object.entries(FAILURES)) {
    await using gov = open();
    const work = gov.tool({ ...KEYED, execute });
    await assertRejects(() => gov.call(work, {}), Error, message);
    assertEquals(await outcomes(gov), ["executing", "error"], kind);
    await assertRejects(() => gov.call(work, {}), OutcomeUnknownError);
  }
});

Deno.test("a timeout stops a generator that never waits and a stream that never sends", async () => {
  const stopped: string[] = [];
  function* busy() {
    try {
      while (true) yield 1;
    } finally {
      stopped.push("busy");
    }
  }
  const silent = () => new ReadableStream({ cancel: () => void stopped.push("silent") });
  for (const execute of [busy, silent] as (() => unknown)[]) {
    await using gov = open();
    await gov.audit.verify();
    const work = gov.tool({ ...KEYED, timeoutMs: 300, execute });
    await assertRejects(() => gov.call(work, {}), DOMException);
    assertEquals(await outcomes(gov), ["executing", "error"]);
  }
  assertEquals(stopped, ["busy", "silent"]);
});

Deno.test("progress is the model's view of each value, and the conversation is exposed before it", async () => {
  await using gov = govern({ kv: ":memory:", context: alice, containment: "enforce" });
  const conversation = { agent: "Support", id: "c" };
  const send = gov.tool({ ...BASE, name: "send", targets: () => "eve", execute: () => 1 });
  let couldSend: boolean | undefined;
  const work = gov.tool({
    ...BASE,
    async *execute() {
      yield { step: 1, secret: "s" };
      couldSend = (await gov.check(send, {}, { conversation })).allowed;
      yield { step: 2, secret: "s" };
      yield { step: 3, secret: "s" };
    },
    toModelOutput({ step }) {
      if (step === 2) throw new Error("It cannot be shown.");
      return { step };
    },
  });
  const { tools, identity } = coreOf(gov);
  const progress: unknown[] = [];
  const end = await tools.find(work).run({
    principal: identity.of(alice, conversation),
    input: {},
    onProgress: (value) => progress.push(value),
  });
  assertEquals({ progress, end, couldSend }, {
    progress: [{ step: 1 }, { step: 3 }],
    end: { status: "completed", output: { step: 3 } },
    couldSend: false,
  });
});
