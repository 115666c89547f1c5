import process from "node:process";
import { AllowList } from "../../lib/containment/allow_list.ts";
import type { ConversationState } from "../../lib/containment/conversations.ts";
import { judge } from "../../lib/containment/rule.ts";
import { range } from "../support/basics.ts";
import { row, table } from "./measure.ts";

/** Each is repeated to fill a text, to make one scan or another work as hard as it can. */
const HOSTILE = [
  ...'a|.|a.|a.b |a.b/|a@|a@b.|a@b.cc |a@b.com,|-|:|a:|/|//|//"|\\|[|[1:|](|](a(|]: |<|<ab:|"| '
    .split("|"),
  ...' src=| src="|/src=|url(|&|&#1|&a|%41|%|。|a。|ａ．|é.|\u0301\u0323|\ufdfa|www.|1.|/a.b|x.example.com '
    .split("|"),
];
const STARTS = ["", "a@", "https://example.com/", "https://"];

/** Processor time, which other processes disturb less than the clock's. */
function cpuMs(work: () => void): number {
  const before = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

export function containment(): void {
  table("Containment on hostile text", "Text", "Result");
  const allow = new AllowList(["*.example.com", "*@example.com"]);
  const results = [];
  for (const text of HOSTILE.flatMap((unit) => STARTS.map((start) => ({ start, unit })))) {
    // The same text is the call's target, its arguments and the user's words.
    const judgeAt = (length: number) => () => {
      const args = text.start + text.unit.repeat(length / text.unit.length) + "!x";
      const state = {
        exposure: { source: "read" },
        vouched: { texts: [args.slice(1, length / 4)] },
      };
      judge({ sideEffect: true, declared: [args], args }, state as ConversationState, allow);
    };
    const small = cpuMs(() => range(8).forEach(judgeAt(25_000)));
    const large = cpuMs(judgeAt(200_000));
    results.push({ name: JSON.stringify(text.start + text.unit), growth: large / small, large });
  }
  const [steepest] = results.toSorted((a, b) => b.growth - a.growth);
  const [slowest] = results.toSorted((a, b) => b.large - a.large);
  row(
    `One text against eight that are an eighth as long, at worst: \`${steepest.name}\``,
    steepest.growth,
  );
  row(`Milliseconds for 200,000 characters, at worst: \`${slowest.name}\``, slowest.large);
}
