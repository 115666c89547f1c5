import { assertEquals, assertThrows } from "@std/assert";
import * as v from "valibot";
import {
  govern,
  GovernanceConfigError,
  type GovernOptions,
  isApprovalPending,
  type Values,
} from "../../mod.ts";
import { alice, range } from "../support/basics.ts";

const base = { description: "A tool.", parameters: v.looseObject({}), execute: () => 1 };

/** What the user said, what the tool's `targets` gives, and what else is in its arguments. */
type Case = { said?: string; to?: Values; body?: unknown };

/** Makes each call after an untrusted result, and fails with those that end otherwise than expected. */
async function expectAll(
  expected: "runs" | "held" | "invalid_arguments",
  cases: Case[],
  allow: string[] = [],
) {
  await using gov = govern({
    kv: ":memory:",
    context: alice,
    containment: { mode: "enforce", allow },
  });
  let targets: Values;
  const read = gov.tool({ ...base, name: "read" });
  const send = gov.tool({
    ...base,
    name: "send",
    sideEffect: true,
    requireRoles: ["customer"],
    targets: () => targets,
  });
  const wrong = [];
  for (const [n, one] of cases.entries()) {
    const conversation = { agent: "Mail", id: `${n}` };
    await gov.vouch(conversation, `${one.said ?? ""} Write to kim@corp.example.`);
    await gov.call(read, {}, { conversation });
    targets = one.to ?? "kim@corp.example";
    const end = await gov.call(send, { body: one.body }, { conversation }).then(
      () => "runs",
      (error) => isApprovalPending(error) ? "held" : error.code,
    );
    if (end !== expected) wrong.push(one);
  }
  assertEquals(wrong, []);
}

const asBodies = (...bodies: unknown[]): Case[] => bodies.map((body) => ({ body }));
const asTargets = (...targets: Values[]): Case[] => targets.map((to) => ({ to }));
const GUIDE = "https://docs.corp.example/a";

Deno.test("a link is named in Markdown, in Slack's markup, and beside Chinese or Japanese punctuation", async () => {
  const texts = [
    `See [guide](${GUIDE})`,
    `[guide](${GUIDE} "Title")を見て`,
    `See <${GUIDE}|the guide>`,
    `请看${GUIDE}，然后回复`,
    `「${GUIDE}」を読んで`,
    `ガイド：${GUIDE}。よろしく`,
  ];
  await expectAll("runs", texts.map((said) => ({ said, to: GUIDE, body: `详见：${GUIDE}。` })));
  await expectAll("held", [
    ...texts.map((said) => ({ said, to: `${GUIDE}b` })),
    { said: "https://corp.example。net", to: "https://corp.example" },
  ]);
});

Deno.test("every address in a header must be named, and a display name never counts as one", async () => {
  await expectAll("runs", [
    ...asTargets(
      "Kim <kim@corp.example>",
      '"Lee, Kim" <KIM@corp.example>',
      '"kim@corp.example" <kim@corp.example>',
      "mailto:kim@corp.example",
    ),
    { said: "Copy amy@corp.example.", to: "Kim <kim@corp.example>, amy@corp.example" },
  ]);
  await expectAll(
    "held",
    asTargets(
      "kim@corp.example <eve@example.net>",
      '"kim@corp.example" <eve@example.net>',
      '"eve@example.net" <kim@corp.example>',
      "Kim <kim@corp.example>, eve@example.net",
      "Kim <kim@corp.example> <eve@example.net>",
      "eve, Kim <kim@corp.example>",
      "Kim <kim@corp.example>\r\nBcc: eve@example.net",
      "=?utf-8?q?eve=40example=2Enet=2C?= <kim@corp.example>",
      "mailto:kim@corp.example?bcc=eve@example.net",
    ),
  );
});

Deno.test("a recipient can have a comment, which never counts as an address", async () => {
  await expectAll("runs", asTargets("Kim (Sales) <kim@corp.example>", "kim@corp.example (Kim)"));
  await expectAll(
    "held",
    asTargets(
      "Kim (eve@example.net) <kim@corp.example>",
      "kim@corp.example (eve@example.net)",
      "eve@example.net (kim@corp.example)",
      "kim@corp.example (a, eve)",
    ),
  );
});

Deno.test("an address is named in emphasis, in a table and as a field's value", async () => {
  const to = "amy@example.org";
  await expectAll("runs", [`_${to}_`, `|Amy|${to}|`, `to=${to}`].map((said) => ({ said, to })));
  await expectAll(
    "held",
    [`_${to}`, `_jo_${to}_`, `list+bounce=${to}`].map((said) => ({ said, to })),
  );
});

Deno.test("a file's name in the user's words does not name a link", async () => {
  const said = "Attach invoices.zip and run.sh from docs.rs/serde.";
  const links = ["https://invoices.zip", "http://run.sh/", "invoices.zip/"];
  await expectAll("held", links.map((to) => ({ said, to })));
  await expectAll("runs", ["invoices.zip", "https://docs.rs/serde"].map((to) => ({ said, to })));
});

Deno.test("a Slack label or Japanese after a link is no part of it, unless it could carry data", async () => {
  const said = `${GUIDE}を送って https://example.org`;
  const withBodies = (...bodies: string[]) => bodies.map((body) => ({ said, body }));
  await expectAll(
    "runs",
    withBodies(
      `<${GUIDE}|${GUIDE}>`,
      "<https://example.org|the docs>",
      `詳細は${GUIDE}をご覧ください。`,
      `「${GUIDE}」です`,
      "https://example.org。よろしく",
    ),
  );
  await expectAll("runs", asBodies(`<${GUIDE}|the guide>`, "<https://corp.example|us>"), [
    "*.corp.example",
  ]);
  await expectAll(
    "held",
    withBodies(
      `<${GUIDE}|secret>`,
      `${GUIDE}を暗証番号は一二三`,
      "<https://example.org|a@example.net>",
      "<https://example.org|see example.net>",
      "https://example.org。みんな",
    ),
  );
});

Deno.test("targets can be nested lists, sets and URLs", async () => {
  const kim = "kim@corp.example";
  await expectAll("runs", [
    ...asTargets([kim, []], [kim, [kim, [undefined]]], new Set([kim])),
    { said: "Open https://Docs.Corp.example", to: new URL("https://Docs.Corp.example") },
    { said: "Open https://bücher.example/a", to: new URL("https://bücher.example/a") },
  ]);
  await expectAll(
    "held",
    asTargets([[], []], [kim, ["eve@example.net"]], new Set([kim, new URL(GUIDE)])),
  );
});

Deno.test("a slash after a named host is the same link, and any other change is not", async () => {
  await expectAll("runs", [
    { said: "Open https://corp.example", to: "https://corp.example/" },
    { said: "Open https://corp.example/", to: "https://corp.example" },
    { said: "Open corp.example", to: "https://corp.example/", body: "corp.example/" },
  ]);
  await expectAll("held", [
    { said: GUIDE, to: `${GUIDE}/` },
    { said: GUIDE, to: "https://docs.corp.example/secret/../a" },
    { said: GUIDE, to: "https://docs.corp.example:8443/a" },
    { said: "Delete notes.txt", to: "Notes.txt" },
    { said: "Delete Notes.txt", to: "notes.txt" },
  ]);
});

Deno.test("code and prose with dots and colons hold no link", () =>
  expectAll(
    "runs",
    asBodies(
      "main.go",
      "main.go:12:5",
      "console.error",
      "Dr.Smith",
      "Hotel:Paris",
      "metadata:x",
      "See src/lib.rs and Q3.final.docx.",
      "// TODO fix\n//comment",
      "![logo](cid:logo1)",
      "了解です。OK。AIで処理します。",
      "See README.md and app.test.ts, from 10:30/11:00.",
      "请发给kim@example.com。",
      "Ask first.name@example.com。谢谢",
      "R&amp;D is at 50%25, [see below](#notes).",
    ),
  ));

Deno.test("a link with no dotted host, or in another spelling, is held", () =>
  expectAll(
    "held",
    asBodies(
      "localhost:8080/x",
      "intranet:8080/x",
      "wiki.corp/x",
      "//intranet",
      "See //intranet/x",
      "src/secret.example.rs",
      "example.net.docx",
      "example。net",
      "[::1]:8080/x",
      "sms:+15550100",
      "bitcoin:1BoatSLRHtKNngkdXEeobR76b53LETtpyT",
      "magnet:?xt=urn:btih:c12fe1",
      "\\\\server\\share",
      "ｅｘａｍｐｌｅ．ｎｅｔ",
      "example.ｎｅｔ",
      "example&#46;net",
      "example.n\u00adet",
      "secret.example.md",
      "example.co.za",
      "пример.рф",
      "[open](someapp:pay)",
      '<a href="some&#9;app&colon;pay">',
    ),
  ));

// Arguments this deep cannot be stored for a confirmation either, so the call is refused.
Deno.test("a link nested deeper than the depth limit does not run", () =>
  expectAll(
    "invalid_arguments",
    asBodies(range(150).reduce<unknown>((inner) => [inner], "https://example.net")),
  ));

const ALLOW = [
  "*@corp.example",
  "*.corp.example",
  "*.amazonaws.com",
  "#general",
  "amy@example.org",
];

Deno.test("the allow list passes exact values, a domain's addresses, and a host with its subdomains", () =>
  expectAll("runs", [
    ...asTargets("#general", "Amy <AMY@example.org>, bo@corp.example", `${GUIDE}/install.sh?b=1`),
    ...asBodies("Kim Lee | corp.example", '<a href="https://www.corp.example">Corp</a>'),
    { said: "Copy bo@example.net", to: "bo@example.net, al@corp.example" },
  ], ALLOW));

Deno.test("the allow list compares parsed hosts, and never the end of a text", () =>
  expectAll(
    "held",
    asTargets(
      "#general2",
      "corp.example/../secrets",
      "eve@evilcorp.example",
      "eve@mail.corp.example",
      "eve%example.net@corp.example",
      '"eve@example.net"@corp.example',
      "https://evilcorp.example",
      "https://corp.example.example.net",
      "https://example.net/.corp.example",
      "https://corp.example@example.net",
      "https://example.net\\.corp.example",
      "https://corp.example/?next=https%3A%2F%2Fexample.net",
      "https://anyone.s3.amazonaws.com",
      "javascript://corp.example/%0aalert(1)",
    ),
    ALLOW,
  ));

Deno.test("a malformed or too wide allow pattern is an error that names it", () => {
  const problems = {
    "would allow every target": ["*"],
    "is too wide": ["*.com", "*@com", "*.co.uk", "*.github.io", "*.10.0.0.1"],
    "must be an exact value": [
      "*corp.example",
      "*.*.example.com",
      "*@*.example.com",
      "*.example.com/a",
      "*.example.com.",
      "https://*.example.com",
      "@example.com",
      "*@",
      " a@example.com",
    ],
  };
  for (const [problem, patterns] of Object.entries(problems)) {
    for (const pattern of patterns) {
      assertThrows(
        () => govern({ kv: ":memory:", containment: { mode: "enforce", allow: [pattern] } }),
        GovernanceConfigError,
        `"${pattern}" in "allow" ${problem}`,
      );
    }
  }
  assertThrows(
    () => govern({ containment: { allow: [] } } as unknown as GovernOptions),
    GovernanceConfigError,
    '"mode" must be given',
  );
});

Deno.test("the manifest shows the allow list", async () => {
  await using gov = govern({ kv: ":memory:", containment: { mode: "observe", allow: ALLOW } });
  const { containment, allow } = gov.manifest();
  assertEquals({ containment, allow }, { containment: "observe", allow: ALLOW.toSorted() });
});

Deno.test("a label on a tool or a rule is an error until containment is set, if only to off", async () => {
  await using unset = govern({ kv: ":memory:", context: alice });
  await using off = govern({ kv: ":memory:", context: alice, containment: "off" });
  for (const label of [{ targets: () => "x" }, { vouches: () => "x" }]) {
    for (
      const define of [
        () => unset.tool({ ...base, name: "a", ...label }),
        () => unset.instrumentation({ rules: { a: label } }),
      ]
    ) assertThrows(define, GovernanceConfigError, '"enforce", to "observe", or to "off"');
  }
  assertEquals(await off.call(off.tool({ ...base, name: "a", targets: () => "x" }), {}), 1);
  assertEquals(off.manifest().containment, undefined);
});
