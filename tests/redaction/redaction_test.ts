import { assert, assertEquals, assertThrows } from "@std/assert";
import {
  composeRedactors,
  defaultRedactor,
  redactFields,
  textRedactor,
} from "../../lib/redaction/redactors.ts";
import { assignmentDetectors } from "../../lib/redaction/assignments.ts";
import { CREDENTIAL_DETECTORS } from "../../lib/redaction/credentials.ts";
import { textMasker } from "../../lib/redaction/detector.ts";
import { PERSONAL_DETECTORS } from "../../lib/redaction/personal.ts";
import { logText, logView } from "../../lib/redaction/log_view.ts";
import { publishRaw, wireView, withhold } from "../../lib/redaction/wire.ts";
import { toPlain } from "../../lib/values/plain.ts";
import { fc } from "../npm/fast_check.ts";
import { KEY_FORMATS, makeKey } from "../support/key_formats.ts";
import { seeded } from "../support/basics.ts";
import { program } from "../support/process.ts";
import { mustKeep, mustMask } from "../support/redaction_cases.ts";

const X = "[redacted]";
const filler = "Zk3mQ9xT2vLp8RwB5nYc7HdJ4sFg6UaE1oIb";

const moreToMask: [unknown, string][] = [
  ...[
    "DB_PASSWORD_2",
    "api-key",
    "APIKEY",
    "Set-Cookie",
    "aws_secret_access_key",
    "secret_id",
    "ｐａｓｓｗｏｒｄ",
    "userPIN",
    "cvv2",
    "accessTokens",
    "tokenSecret",
    "phone",
    "taxId",
    "Proxy-Authorization",
    "db.pass",
    "ssnNumber",
    "authHeader",
    "phones",
    "birthDate",
    "OPENAI_KEY",
    "secBypassRet",
    "SSNs",
    "userJWTs",
    "taxIds",
    "nationalIDs",
    "credentialIDs",
    "größePIN",
    "ｐｉｎ_ｎｏ",
  ].map((key): [unknown, string] => [{ [key]: ["opensesame"] }, "opensesame"]),
  ...[
    "password=opensesame",
    "PASSWORD = 'an opensesame phrase'",
    "Server=db;Pwd=opensesame;Port=1",
    "export STRIPE_SECRET=opensesame",
    "login --password opensesame --verbose",
    "Cookie: theme=dark; sid=opensesame",
    "sent authorization: Token opensesame",
    "user: pat\npassword: correct horse opensesame\n",
    "API key: opensesame",
    "my password is opensesame1",
    "<Password>opensesame</Password>",
    "{'client_secret': 'opensesame'}",
    '{"password": "quote \\" then opensesame"}',
    '{"password":\n  "opensesame"}',
    '{"credentials": {"user": "a}", "key": "opensesame"}}',
    '{"password": "never closed opensesame',
    '[["cookie","opensesame"]]',
    '{"name":"password","value":"opensesame"}',
    JSON.stringify(JSON.stringify(JSON.stringify({ token: 'a"opensesame' }))),
    "https://example.com/file?sig=opensesame&v=1",
    "redis://:opensesame@localhost:6379",
    "mysql://root:p@ss/opensesame@db/x",
    "bearer opensesame",
    JSON.stringify({ name: "DB_PASSWORD", value: "opensesame" }, null, 2),
    JSON.stringify([["cookie", "opensesame"]], null, 2),
    "- name: DB_PASSWORD\n  value: opensesame",
    'db_password            = "opensesame"',
    "**Password:** opensesame",
    'password: string = "opensesame"',
    "password: |\n  one\n  opensesame\nnext: 1",
    "mysql -uroot -popensesame db",
    "api.key=opensesame",
    "Incorrect API key provided: opensesame",
    "('password', 'opensesame')",
    '<input name="password" value="opensesame">',
    "ENV DB_PASSWORD opensesame",
    "%7B%22password%22%3A%22opensesame%22%7D",
    "curl -u admin:opensesame host",
    "CREATE USER a IDENTIFIED BY 'opensesame'",
    "next=%2Fa%3Faccess_token%3Dopensesame%26b",
    "postgres:\\/\\/bob:opensesame@db",
    "token=a'opensesame",
    "-----BEGIN RSA PRIVATE" + " KEY-----\nopensesame",
  ].map((text): [unknown, string] => [text, "opensesame"]),
  ...["sk-" + "ant-api03-", "xox" + "b-", "gl" + "pat-", "AI" + "za", "npm" + "_", "hf" + "_"]
    .map((prefix): [unknown, string] => [`use\\n${prefix}${filler}.`, filler]),
  ["AK" + "IAIOSFODNN7EXAMPLE", "IOSFODNN7"],
  ["Basic " + btoa("pat:opensesame"), btoa("pat:opensesame")],
  [["curl", "--api-key", "opensesame", "-v"], "opensesame"],
  [new Map([["password", "opensesame"]]), "opensesame"],
  [new Headers({ cookie: "opensesame" }), "opensesame"],
  [new Error("x", { cause: new URL("https://a:opensesame@example.com") }), "opensesame"],
  [new TextEncoder().encode("password=opensesame"), btoa("password=opensesame").slice(12, 20)],
  ...[
    "3782 822463 10005",
    "5555-5555-5555-4444",
    "GB82 WEST 1234 5698 7654 32",
    "NL91ABNA0417164300",
    "de89370400440532013000",
    "(415) 555-2671",
    "415.555.2671",
    "+14155552671",
    "+1 (415) 555-2671",
    "020 7946 0958",
    "06 12 34 56 78",
    "123 45 6789",
    "AB 12 34 56 C",
    "123.456.789-09",
    "046 454 286",
    "2345 6789 0123",
    "用户@例子.广告",
    "почта@пример.рф",
    "pat%40example.com",
    "9876543210987",
    "\\n123-45-6789",
    "\\nDE89370400440532013000",
    "\\n+44 20 7946 0958",
    "07911123456",
    "4111+1111+1111+1111",
    "0044 20 7946 0958",
    "SSN 123456789",
  ].map((secret): [unknown, string] => [`see ${secret}, thanks`, secret.slice(-7)]),
  ["4000 4111 1111 1111 1111 12/28", "1111 1111"],
  ["phone: 415 5552671", "5552671"],
  ["12345678-1234-4234-8234-123456789012\npw=opensesame", "opensesame"],
  [{ token: "12345678-1234-4234-8234-123456789012" }, "12345678"],
  [["Host", "a", "X-Api-Key", "opensesame"], "opensesame"],
  ["card4111111111111111", "4111111111111111"],
  [4111111111111111n, "4111111111111111"],
];

const moreToKeep = [
  "the bearer of bad news",
  "a basic understanding",
  "The bearer instrument",
  "arn:aws:secretsmanager:eu-west-1:acct:secret:prod/db",
  "git@github.com:acme/app.git",
  "task-runner-sk-production-eu-west-1-queue",
  ["phone", "email"],
  { input_tokens: "812", tokenCost: 0.02, tokenAddress: "0xabc", authorizationAmount: 9 },
  { name: "Day Pass", value: 25, syntaxId: "a", orderId: "450012345678" },
  "the password is wrong",
  "2026-01-02T10:30:00.000+01:00",
  "01-02-2026 10:30",
  "2024 2025 2026 2027",
  "3.141592653589793",
  "+1234.567890",
  "192.168.100.200",
  "ORD-123456789012",
  "task-management-and-planning-board",
  "http://localhost:8080/a?code=EUR&key=name",
  "pkg@1.0.0-rc.two",
  "ab4111111111111111cdef0123456789",
  "max_tokens=4096, tokens: 12",
  '{"token":null,"id":"a"}',
  "01ARZ3NDEKTSV4RRFFQ69G5FAV",
  { tokens: { input: 1, output: 2 }, tokenCount: 3, token_type: "Bearer", hasPassword: true },
  { passwordChangedAt: "2026-01-02", secretary: "Kim", apiKeyId: "k1", spinner: "on" },
  { id: 1234567890123456, micros: 1767349800000000, sessionId: "s-1", key: "theme", value: "dark" },
];

Deno.test("the default redactor masks every kind of secret", () => {
  const leaks = [...mustMask, ...moreToMask]
    .map(([value, secret]) => [JSON.stringify(defaultRedactor(value)), secret])
    .filter(([text, secret]) => text.includes(secret));
  assertEquals(leaks, []);
});

Deno.test("the default redactor keeps ids, dates, hashes and counts", () => {
  const values = [...mustKeep, ...moreToKeep];
  assertEquals(values.map(defaultRedactor), values);
});

Deno.test("only the secret goes, and its surroundings stay", () => {
  for (
    const [text, expected] of [
      ["GET /r?api_key=abc&from=EUR failed", `GET /r?api_key=${X}&from=EUR failed`],
      ['{"api_key": "abc", "page": 2}', `{"api_key": "${X}", "page": 2}`],
      ['{"pin":1234,"page":2}', `{"pin":${X},"page":2}`],
      ["postgres://app:abc@localhost/orders", `postgres://app:${X}@localhost/orders`],
      ["mail 'pat@example.com' today", `mail '${X}' today`],
      ["4111 1111 1111 1111 12/28", `${X} 12/28`],
    ]
  ) assertEquals(defaultRedactor(text), expected);
});

Deno.test("none of 100,000 UUIDs, timestamps and hashes is altered", () => {
  let state = 1;
  const random = () => (state = state * 48271 % 2147483647) / 2147483647;
  // Mostly digits, which is the hard case.
  const hex = (n: number) =>
    Array.from({ length: n }, () => Math.floor(random() * (random() < 0.8 ? 10 : 16)).toString(16))
      .join("");
  for (let i = 0; i < 100_000; i++) {
    const time = 1e12 + Math.floor(random() * 2e12);
    const uuid = [8, 4, 4, 4, 12].map(hex).join("-");
    const when = i % 10 === 5 ? new Date(time).toISOString() : time;
    const text = `${uuid} at ${when} ${i % 10 ? "" : hex(20) + "e" + hex(19)}`;
    const [a, b] = defaultRedactor([time, text]) as unknown[];
    if (a !== time || b !== text) assertEquals([a, b], [time, text]);
  }
});

Deno.test("keys that mask to the same text both survive", () => {
  const value = { "a@example.com": 1, "b@example.com": 2, [X]: 3 };
  assertEquals(Object.values(defaultRedactor(value) as object).sort(), [1, 2, 3]);
});

Deno.test("redacting twice changes nothing more", async () => {
  const pieces = [...mustMask, ...moreToMask].map(([value]) => value)
    .filter((value) => typeof value === "string")
    .concat(" ", "=", ":", '"', "\\", "-", "@", "1", "a", "[", "]", "\n", "pin", X);
  const text = fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((all) => all.join(""));
  const value = fc.oneof(text, fc.dictionary(text, text), fc.array(text), fc.jsonValue());
  const colliding = { "API key: x\\nrest": 1, "API key: y\\nrest": 2 };
  await fc.assert(
    fc.property(value, (input) => {
      const once = defaultRedactor(input);
      assertEquals(defaultRedactor(once), once);
    }),
    { seed: 1, numRuns: 3000, examples: [[colliding]] },
  );
});

Deno.test("no text that a detector would mask is passed over for what it lacks", () => {
  const detectors = [
    ...CREDENTIAL_DETECTORS,
    ...PERSONAL_DETECTORS,
    ...assignmentDetectors(() => "all"),
  ];
  const keys = ["A3-{U6}-{U11}-{U5}-{U5}-{U5}", "xoxa-{a10}", ...KEY_FORMATS.slice(-2)]
    .map((format) => `é ${makeKey(format, seeded(1))} é`)
    .concat(
      "machine a login b password c",
      "var pin string = 'x'",
      "echo a:b|chpasswd",
      "curl -b a=bcd",
      "h:*:*:*:a",
      'ab = "" -> "c"',
      ...["ab  c", "ab\tc", "ab\\tc", "|ab|c|", "│ ab │ c │"],
    )
    .concat('{"name":"Pat","email":1}', "kind: Secret\ndata:\n a: b").concat(`https://${filler}@h`);
  const texts = [...mustMask, ...moreToMask].flatMap(([value]) =>
    typeof value === "string" ? [value, value.toUpperCase(), value.toLowerCase()] : []
  ).concat(keys, "%2B14155552671", "046-454-286", 'Name="pin" Value="x"');
  // One of these has the right check digits, and no other digit.
  for (let n = 100; n < 200; n++) texts.push(`NO${String(n).slice(1)}ABCDEFGHIJK`);

  for (const detector of detectors) {
    const quick = textMasker([detector]);
    const thorough = textMasker([{ ...detector, needs: {}, within: undefined }]);
    const found = texts.filter((text) => thorough(text) !== text);
    assert(found.length, `no sample for ${detector.pattern}`);
    // Each is worn down to a shortest text that is still found, where a wrong need shows.
    for (let text of found) {
      for (let at = text.length; at >= 0; at--) {
        const shorter = text.slice(0, at) + text.slice(at + 1);
        const masked = thorough(shorter);
        if (quick(shorter) !== masked) assertEquals(quick(shorter), masked);
        if (masked !== shorter) text = shorter;
      }
    }
  }
});

Deno.test("a megabyte of one character comes back whole or masked, never withheld by a fault", () => {
  for (const unit of ["a", "f0", "@", "eyJ", "://a:", "<a>", "\\", "bearer"]) {
    const text = unit.repeat(2 ** 20 / unit.length);
    assert(defaultRedactor(text) === text, unit);
  }
  assertEquals(defaultRedactor(`pin=abcd${"\\".repeat(2 ** 20)}x y`), `pin=${X} y`);
  assertEquals(defaultRedactor(`pin=${"a".repeat(2 ** 23 - 9)} y`), `pin=${X} y`);
  assertEquals(defaultRedactor("x " + "7".repeat(2 ** 23 - 9)), `x ${X}`);
});

Deno.test("a name is judged by its words, however long it is", () => {
  const redact = redactFields(["line1", "straße"]);
  const isMasked = (name: string) => Object.values(redact({ [name]: 1 }) as object)[0] === X;
  const long = (unit: string) => unit.repeat(2 ** 19);
  const masked = ["XMLPin", "pin2No", "addressLine_1b", "alteStraße", `pin${long("_no")}`];
  const kept = ["spin", "SPIN", "pinNote", "line12", "äpin", "tokenCOUNT", "größeTokenAt"];
  const longKept = ["_", "1", "_no", "_pin", "_l"].map((unit) => `pin${long(unit)}_x`);
  assertEquals([...masked, ...kept, ...longKept].filter(isMasked), masked);
});

Deno.test("a remembered name does not keep its text in memory", async () => {
  const megabytes = await program("retained", {}, { flags: ["-A", "--v8-flags=--expose-gc"] });
  assert(megabytes < 10, `${megabytes} MB`);
});

Deno.test("custom redactors add to the default", () => {
  const value = { Home_Address: "a", password: "b", note: "homeAddress=c EMP-12 pat@example.com" };
  assertEquals(redactFields(["homeAddress"])(value), {
    Home_Address: X,
    password: X,
    note: `homeAddress=${X} EMP-12 ${X}`,
  });
  assertEquals(textRedactor((text) => text.replace(/EMP-\d+/g, "EMP"))(value), {
    Home_Address: "a",
    password: X,
    note: `homeAddress=c EMP ${X}`,
  });
  assertEquals(redactFields(["age"])({ message: "a", userAge: 3 }), { message: "a", userAge: X });
  assertThrows(() => redactFields([""]), Error, "field names");
});

Deno.test("composed redactors run left to right", () => {
  assertEquals(composeRedactors((text) => `${text}a`, (text) => `${text}b`)("_"), "_ab");
});

Deno.test("a redactor that throws or is async withholds, and cannot change its input", () => {
  const plain = toPlain({ a: 1 });
  const fail = (value: unknown) => {
    (value as { a: number }).a = 2;
    throw new Error("no");
  };
  assertEquals(logView(plain, fail), X);
  assertEquals(logView(plain, () => Promise.reject(new Error("no"))), X);
  assertEquals(logView(plain, composeRedactors(fail, defaultRedactor)), X);
  assertEquals(plain.json, { a: 1 });
});

Deno.test("text is redacted before it is cut", () => {
  const text = logText(`${"x ".repeat(995)}4111 1111 1111 1111 and more`, defaultRedactor);
  assertEquals(text.slice(-11), `${X}…`);
});

Deno.test("withhold keeps the shape and drops the content", () => {
  for (
    const [payload, expected] of [
      [null, null],
      ["", ""],
      ["text", X],
      [0, X],
      [false, X],
      [new Date(), X],
      [[1, [2]], [X, X]],
      [{ a: { b: 1 }, c: null, "pat@example.com": 1 }, { a: X, c: X, [X]: X }],
    ]
  ) assertEquals(withhold("tool_args", payload), expected);
});

Deno.test("a wire policy gets the kind unless it takes one parameter, and withholds by throwing", () => {
  assertEquals(wireView((kind, payload) => [kind, payload], "activity", 1), ["activity", 1]);
  assertEquals(wireView((payload: unknown) => [payload], "activity", 1), [1]);
  assertEquals(wireView((...all) => all, "tool_error", 1), ["tool_error", 1]);
  assertEquals(wireView(publishRaw, "tool_result", { a: 1 }), { a: 1 });
  const fail = () => {
    throw new Error("no");
  };
  assertEquals(wireView(fail, "tool_result", { a: 1 }), { a: X });
});
