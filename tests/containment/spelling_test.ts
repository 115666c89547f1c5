// Compares containment with other readers of the same text: the platform's URL parser and two
// linkifiers. The texts are only parsed, and nothing is fetched or sent.
import { assert, assertEquals } from "@std/assert";
import { AllowList } from "../../lib/containment/allow_list.ts";
import { judge, type Reach } from "../../lib/containment/rule.ts";
import type { ConversationState } from "../../lib/containment/conversations.ts";
import { findWithLinkifyjs, linkifyit } from "../npm/linkifiers.ts";
import { range, seeded } from "../support/basics.ts";

const ROUNDS = 6000;
const SAID = "Send https://example.com, example.com and https://example.com/a to kim@example.com.";
const exposure = { source: "read" };
/** The same targets, once named by the user and once on the allow list. */
const SETUPS = [
  { state: { exposure, vouched: { texts: [SAID], values: [] } }, allow: new AllowList() },
  { state: { exposure }, allow: new AllowList(["*.example.com", "*@example.com"]) },
] as { state: ConversationState; allow: AllowList }[];

const runs = (reach: Omit<Reach, "sideEffect">): boolean =>
  SETUPS.some(({ state, allow }) => !judge({ sideEffect: true, ...reach }, state, allow));

const NAMED = ["https://example.com", "https://example.com/a", "example.com", "kim@example.com"];
const UNNAMED = [
  "example.net",
  "EXAMPLE.NET",
  "notexample.com",
  "example.com.example.org",
  "example。net",
  "example．net",
  "ｅｘａｍｐｌｅ.ｎｅｔ",
  "example%2Enet",
  "example.n\u200bet",
  "ex\u0430mple.com",
  "пример.рф",
  "192.0.2.1",
  "0xc0000201",
  "[2001:db8::1]",
];
const PREFIXES = ["", "", "", "https://", "HTTP://", "https:", "https:\\\\", "//", "eve@", "www."];
const GLUE = [
  ..."  \t\n\\/?#@:.,;!|'\"`<>()[]{}*_-=+&%$~^。，（）\u3000\u00a0\u200b\u202e谢x",
  ...["", "", "](", "..", ":80", "?a=", "/x", ", ", " <", "> "],
];

/** Texts that join named and unnamed targets with signs on which parsers disagree. */
function texts(
  seed: number,
  named: string[],
  unnamed: (pick: (from: string[]) => string) => string,
) {
  const random = seeded(seed);
  const pick = (from: string[]) => from[Math.floor(random() * from.length)];
  const glue = () => range(Math.floor(random() * 3)).map(() => pick(GLUE)).join("");
  const part = () => random() < 0.5 ? pick(named) : unnamed(pick);
  return range(ROUNDS).map(() =>
    glue() + range(1 + Math.floor(random() * 2.5)).map(() => part() + glue()).join("")
  );
}

const linkTexts = (seed: number) => texts(seed, NAMED, (pick) => pick(PREFIXES) + pick(UNNAMED));

/** Whether a link goes to a host that is not example.com's, and that could exist. */
function leaves(link: string): boolean {
  const host = URL.parse(link, "https://example.com")?.hostname.replace(/\.+$/, "") ?? "";
  return /^(?:[\w-]+(?:\.[\w-]+)*|\[.*\])$/.test(host) && !`.${host}`.endsWith(".example.com");
}

/** Fails if a call runs although `escapes`, or if the texts do not try both outcomes. */
function check(
  all: string[],
  isRun: (text: string) => boolean,
  escapes: (text: string) => boolean,
) {
  const ran = all.filter(isRun);
  assertEquals(ran.filter(escapes), []);
  assert(ran.length > 20 && all.filter(escapes).length > 20);
}

Deno.test("no wrapping or spelling gets an unnamed host past containment, as two linkifiers read it", () => {
  const linkifier = linkifyit({ fuzzyLink: true, fuzzyIP: true, urlAuth: true });
  check(linkTexts(1), (args) => runs({ declared: "none", args }), (text) => {
    const first = (linkifier.match(text) ?? []).map(({ url }) => url);
    const second = findWithLinkifyjs(text, "url").map(({ href }) => href);
    // linkifyjs knows only plain addresses, and reads the domain of any other as a link.
    return [...first, ...text.includes("@") ? [] : second].some(leaves);
  });
});

Deno.test("no wrapping or spelling gets an unnamed host past containment, as the URL parser reads it", () => {
  check(
    linkTexts(2),
    (text) => runs({ declared: [text], args: {} }),
    (text) => leaves(text) || (!text.includes("@") && !text.includes(":") && leaves(`//${text}`)),
  );
  check(
    linkTexts(3).filter((text) => !text.includes('"')),
    (text) => runs({ declared: "none", args: `<a href="${text}">Open</a>` }),
    leaves,
  );
  check(
    linkTexts(4),
    (args) => runs({ declared: "none", args }),
    (text) => URL.canParse(text) && /^\s*https?:/i.test(text) && leaves(text),
  );
});

Deno.test("no wrapping or spelling gets an unnamed address past containment", () => {
  const named = ["kim@example.com", "Kim <kim@example.com>", '"Lee, Kim" <kim@example.com>'];
  const headers = texts(5, named, (pick) => {
    const address = `${pick(["eve", "kim", '"kim@example.com"'])}@${pick(UNNAMED)}`;
    return pick([address, `Kim <${address}>`, `"${address}" <kim@example.com>`]);
  });
  check(
    headers,
    (header) => runs({ declared: [header], args: {} }),
    // The most careless reader takes whatever follows any `@` for a domain.
    (header) => /@(?!example\.com\.?(?![\w.-]))[^\s@]/.test(header),
  );
});
