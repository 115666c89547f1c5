import { defaultRedactor } from "../../lib/adapters.ts";
import { range, seeded } from "../support/basics.ts";
import { maskedShare } from "../support/key_formats.ts";
import { orderOf, rates, row, table } from "./measure.ts";

const random = seeded(1);
const noise = (letters: string) => () => letters[Math.floor(random() * letters.length)];

const letter = noise("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
const newName = () => letter() + letter() + letter();

/** Each unit is repeated to fill a megabyte. */
const USUAL: Record<string, string | (() => string)> = {
  "`a`": "a",
  Hex: noise("0123456789abcdef"),
  Digits: noise("0123456789"),
  "`@`": "@",
  "JSON in a string": JSON.stringify(orderOf("o-1")),
};
const PROSE =
  "The parcel left our warehouse on Tuesday, 14 March, and is due by Friday. If it is late, " +
  "please call us: we will trace it (reference 4471) or send another. Thank you for your patience. ";

/** Built to make one detector or another work as hard as it can. */
const HOSTILE: (string | (() => string))[] = [
  ..."1 |1-|1.|12 |4000 |4111 1111 |01 |012 |123 |+1 |+1234567 |(123) |123456789012 |1767349800000 |a1234567890123"
    .split("|"),
  ..."a@|a@b.|a@b.cc |a@2x.png |é@é.|%40|DE12|DE89 |no12 |eyJ|eyJaaaaaaaa |sk-|SG.|bearer |bearer a |basic aaaa "
    .split("|"),
  ...'://a:|:|=|ab=|ab:|pin=1 |token="|token={|?key=a&|--ab |--pin a |["ab",|:"ab",|<ab>|<ab>a</| is|pin is |\\|-----BEGIN '
    .split("|"),
  `${"a".repeat(63)}@`,
  `@${"a.".repeat(9)}`,
  `${"a".repeat(63)}=`,
  noise("0123456789 -"),
  noise("abc=: "),
  ...'aKey=|aKey:|token=${|token=$A:|token={"token":|token="a b;|Cookie: a; b=|\npassword: |sshpass |docker login |id=123456789012 |://a/123456789012|１|<a>b | -p'
    .split("|"),
  "pw=1 ",
  `pin=abcd${"\\".repeat(99_000)}x `,
  "ab%3D",
  "mysql ",
  " DE89",
  "4://_@",
  "'=pw",
  " sk-",
  "set ab ",
  ":ab value:",
  "pin 123 ",
  "pw=abcd ",
  'pw="a"',
  () => `p_w${Math.floor(random() * 1e4)}=1 `,
  () => `pin${Math.floor(random() * 1e6)}x=a `,
  () => `k${Math.floor(random() * 1e6)}=`,
  () => `${newName()}=&`,
  () => `${newName()}pw=`,
  () => `${letter()}${letter()}Pw=1 `,
  "|4111111111111111-4111111111111111",
  "1://<DE89中ab://\\DE89{No1234567890123basic value+No123",
  "a".repeat(15) + " ",
  ...["\x1b[m", "\x1b]", "\x1b]0;pw=1\x07", "pw=\x1b[1ma ", "\\033[1;", "`a/", "pw=`aaaaa"],
  ...[" -u a:", " -u 'a:", "curl -su aaaaaaaa: ", '"-p",', " -p\t", "\t", " \\\n", "-123456789012"],
  `://${"a".repeat(399)}`,
  "://aZ9qX7kW2mP4vB8n@",
  ...["\npw  a", "\\npw\\t", '":"pw\\t', "\n|pw|a|", "\\n|pw|a", 'pw = "" -> "', "a:*:*:*:"],
  `\npw  ${"a".repeat(399)}${" ".repeat(199)}a`,
  `--pw${" ".repeat(399)}`,
  `-p${" ".repeat(399)}`,
  ...["kind: Secret\ndata:\n a: b\n", "stringData:{a:b,", '{"stringData":{"a":"', "{stringData:"],
  `stringData:\\n${" a: b\\n".repeat(999)}`,
  `stringData:\n${" ".repeat(9999)}a${" ".repeat(9999)}b\n`,
];
/** Secrets that uncover each other, so that all the text after them is searched four times. */
const CASCADE = "123-45-6789+14155552671+14155552671pin 123 ";

/** Values that are built to be slow by their shape. */
const HOSTILE_VALUES: Record<string, () => unknown> = {
  "empty objects": () => range(300_000).map(() => ({})),
  "short secrets": () => range(120_000).map(() => "pw=1 "),
  "objects of one new key each": () => range(80_000).map(() => ({ [`${newName()}pw`]: 0 })),
  "keys that are all masked": () =>
    Object.fromEntries(range(80_000).map(() => [`${newName()}@b.cc`, 0])),
};

function speedOf(unit: string | (() => string), rounds: number, size = 1e6, start = "") {
  const next = typeof unit === "string" ? () => unit : unit;
  const text = start + range(Math.ceil(size / next().length)).map(next).join("");
  return rates({ text: () => (defaultRedactor(text), text.length / 1e6) }, rounds).then((
    { text },
  ) => text);
}

/** Every string and number in a value, each with its field's name. */
function leaves(value: unknown, name = ""): [string, unknown][] {
  if (value === null || typeof value === "boolean") return [];
  if (typeof value !== "object") return [[name, value]];
  return Object.entries(value).flatMap(([key, item]) =>
    leaves(item, Array.isArray(value) ? name : `${name}.${key}`)
  );
}

async function shares(): Promise<void> {
  table("What the default redactor masks", "Data", "Masked, in percent");
  row(
    "Keys that stand alone in prose",
    100 * maskedShare("alone", defaultRedactor, seeded(2)).share,
  );
  row("Keys after a provider's name", 100 * maskedShare("named", defaultRedactor, seeded(2)).share);
  const { webhooks } = await import("../npm/webhooks.ts");
  const counts = { people: [0, 0], harmless: [0, 0] };
  for (const payload of webhooks.flatMap(({ examples }): object[] => examples)) {
    const kept = new Set(leaves(defaultRedactor(payload)).map(String));
    for (const leaf of leaves(payload)) {
      const isPerson = /(?:author|committer|owner|pusher)\.name$/.test(leaf[0]);
      // Neither a name nor harmless.
      if (/email$|\.secret$|verification\.payload$/.test(leaf[0])) continue;
      const count = counts[isPerson ? "people" : "harmless"];
      count[0] += Number(!kept.has(String(leaf)));
      count[1]++;
    }
  }
  for (
    const [name, [masked, all]] of [["People's names", counts.people], [
      "Harmless values",
      counts.harmless,
    ]] as const
  ) {
    row(`${name} in GitHub's webhook examples: ${masked} of ${all}`, 100 * masked / all);
  }
}

export async function redaction(): Promise<void> {
  await shares();
  table("Default redaction", "One megabyte of", "MB a second");
  const prose = await speedOf(PROSE, 5);
  row("Prose", prose);
  for (const [name, unit] of Object.entries(USUAL)) row(name, await speedOf(unit, 3));
  for (const [start, how] of [["", ""], [CASCADE, ", searched four times"]]) {
    let speeds: [number, typeof HOSTILE[0]][] = [];
    for (const unit of HOSTILE) speeds.push([await speedOf(unit, 1, 5e4, start), unit]);
    // One short run finds the slowest few, which are then timed with care.
    speeds = speeds.sort(([a], [b]) => a - b).slice(0, 3);
    for (const speed of speeds) speed[0] = await speedOf(speed[1], 3, 1e6, start);
    const [[worst, slowest]] = speeds.sort(([a], [b]) => a - b);
    const unit = (typeof slowest === "string" ? slowest : slowest()).slice(0, 12).trim();
    const name = `The worst of ${HOSTILE.length} hostile texts${how}: \`${unit}\``;
    row(name, worst);
  }

  const values: [speed: number, copying: number, name: string][] = [];
  for (const [name, make] of Object.entries(HOSTILE_VALUES)) {
    const value = make();
    const size = JSON.stringify(value).length / 1e6;
    const { speed, copying } = await rates({
      speed: () => (defaultRedactor(value), size),
      copying: () => (JSON.parse(JSON.stringify(value)), size),
    }, 1);
    values.push([speed, copying, name]);
  }
  const [[speed, copying, name]] = values.sort(([a], [b]) => a - b);
  row(`The worst of ${values.length} hostile values, ${name}`, speed);
  row("The same, only copied by `JSON.stringify` and `JSON.parse`", copying);
}
