// The cases are made up, and model-labelled.
import { assert, assertEquals } from "@std/assert";
import { slicedLogView } from "../../lib/redaction/log_view.ts";
import { credentialMasker, defaultRedactor } from "../../lib/redaction/redactors.ts";
import { toPlain } from "../../lib/values/plain.ts";
import reports from "../fixtures/redaction_reports.json" with { type: "json" };
import { fc } from "../npm/fast_check.ts";
import { seeded } from "../support/basics.ts";
import { makeKey, maskedShare } from "../support/key_formats.ts";

const X = "[redacted]";
const PW = "Zq7vKp2LmX9w";
const KEY = makeKey("{a32}", seeded(3));
const pem = (edge: string) => `-----${edge} PRIVATE` + " KEY-----";
const redacted = (value: unknown) => JSON.stringify(defaultRedactor(value));

Deno.test("the reported cases", () => {
  const wrong = reports.filter(({ input, mustContain, mustNotContain }) =>
    mustContain ? !redacted(input).includes(mustContain) : redacted(input).includes(mustNotContain!)
  );
  assertEquals(wrong, []);
});

for (const kind of ["alone", "named"] as const) {
  Deno.test(`at least 98 in 100 keys are masked: ${kind}`, () => {
    const { share, missed } = maskedShare(kind, defaultRedactor, seeded(1));
    assert(share >= 0.98, `${share}: ${[...new Set(missed)]}`);
  });
}

/** In each, `§` is a secret. It must go, and nothing else. */
const SECRETS: [secret: string, places: unknown[]][] = [
  [PW, [
    "sshpass -p '§' ssh -p 22 h",
    "podman login r.example -u bob -p § && podman push a",
    "mongosh -u app -p § db",
    "sqlcmd -S h -U sa -P § -Q x",
    "unzip -P § a.zip",
    "ldapsearch -D cn=a -w § uid=b",
    "keytool -list -storepass § -v",
    "openssl enc -pass pass:§ -in a",
    "htpasswd -bc users bob §",
    "gh secret set API_KEY --body §",
    "echo § | docker login r.example -u bob --password-stdin",
    "RUN echo 'root:§' | chpasswd",
    'passwords:\n  - §\n  - "§"\nusers:\n  - bob',
    'SECRET_KEY = b"§"',
    ".dockerconfigjson: §",
    "smbclient //h/a -U bob%§",
    "machine h.example\n  login bob\n  password §\n",
    ["redis-cli", "-h", "db", "-a", "§", "ping"],
    'let token: &str = "§";',
    'token: Optional[str] = "§"',
    'Dim apiKey As String = "§"',
    'char password[] = "§";',
    '@token ||= "§"',
    'token := "§"',
    'token <- "§"',
    '#define API_TOKEN "§"',
    'TOKEN="§$SUFFIX" make',
    "password: `§`",
    "pass: §",
    "Invalid token: §",
    "curl -H 'Cookie: §; sid=§' h; ls",
    "<password>\n  §\n</password>",
    { auth_settings: { password: "§", status: "on" } },
    { credit_card: { number: "§", brand: "visa" } },
  ]],
  ["p&ss;w0rd|$x(", [
    '{"password":"§","a":1}',
    "PASSWORD='§' make",
    `curl -d '{"pin": "§"}' h`,
    "redis://a:§@h",
  ]],
  ["$2b$10$N9qo8uLOickgx2ZMRZoMye", ["password_hash=§", 'password: "§"']],
  [KEY, [
    { mapsKey: "§", cacheKey: "user:profile:settings" },
    "ACME_KEY2=§",
    "api_keys:\n- §",
    "https://hooks.zapier.com/§",
    `${pem("BEGIN")}\n§\n${pem("END")}`,
    `1\t${pem("BEGIN")}\n2\t§\n3\t§\n4\t-`,
  ]],
  [`https://chat.example/hooks/${KEY}`, [{ webhook_url: "§" }, { passwordResetUrl: "§" }]],
  ["Pat Example", [
    { givenName: "§", customer_name: "§", full_name: "§", last_name_kana: "§", nameOnCard: "§" },
    { billing_details: { name: "§" }, shipping: { name: "§" }, product: { name: "Blue Mug" } },
    { name: "§", email: null },
    '{"firstName": "§"}',
    '{"name":"§","email":null,"item":{"name":"Blue Mug"}}',
    '{"billing_details":{"address":{"city":"Leeds"},"name":"§"},"name":"Blue Mug"}',
    { customer: { displayName: "§" }, shop_owner: "§", reviewer: "§", credit_card_name: "§" },
  ]],
  ["1 Example Road", [
    { street: "§", addressLine2: "§", shipping_address: "§", address_line1_check: "pass" },
    { legal: { line1: "§", city: "Leeds" } },
  ]],
  ["203.0.113.57", [{
    browser_ip: "§",
    clientIP: "§",
    ip: "§",
    "x-forwarded-for": "§",
    remote_addr: "§",
  }]],
  ["４１１１ １１１１ １１１１ １１１１", ["カード（§）です"]],
  ["٤١١١١١١١١١١١١١١١", ["رقم §"]],
  ["4111111111111111", [{ id: "§" }, "https://a.example/cards/§"]],
];

Deno.test("a secret goes from each of its places, and nothing else does", () => {
  for (const [secret, places] of SECRETS) {
    const fill = (place: unknown, text: string) =>
      JSON.parse(JSON.stringify(place).replaceAll("§", () => text));
    assertEquals(
      places.map((place) => defaultRedactor(fill(place, secret))),
      places.map((place) => fill(place, X)),
    );
  }
});

Deno.test("code, ids, test output and settings stay", () => {
  const values = [
    'curl -H "Authorization: Bearer $TOKEN" h',
    "psql postgres://app:${PGPASS}@db/shop",
    "token: ${{ secrets.NPM_TOKEN }}",
    "const token = await getToken(user); password = os.environ['PW']",
    "const tokens = []; return { token: setup.token, totalTokens: usage.totalTokens };",
    "function f(token: string, password: str) {}",
    "docker run -p 8080:80 -u 1000:1000 app; ssh -p 22 h; mkdir -p a",
    "PASS: test_add2\npass=11 fail=0\nPASS: src/a.test.ts",
    "SyntaxError: Unexpected token: punc",
    "password: must be longer",
    "arn:aws:iam::123456789012:role/a https://chat.example/channels/1187654321098765432/2",
    '{"message_id": "1187654321098765432"} trace_id=1234567890123457',
    "ansible-playbook --ask-pass site; docker login --password-stdin r.example",
    "restic --password-command ./x.sh backup; docker run -v /secrets:/host img",
    "echo password: |\n  ./wipe.sh",
    "echo password: |\n  sh",
    "scp db.sql bob@h.example:/tmp; ssh -i k -t bob@h.example; curl https://bob@h.example/x",
    "test auth::token::expires ... ok; ssh -o PasswordAuthentication=no h",
    "secrets:\n  - name: db",
    { credit_card_company: "Visa" },
    "org-68@git.example:acme/app.git",
    { id: 4507894691234561, ids: ["450789469123456785"], timeNs: "1798000000123456789" },
    {
      full_name: "acme/app",
      name: "Blue Mug",
      line1: "import a",
      server_ip: "10.0.0.1",
    },
    { address: "0x52908400098527886E0F7030069857D2E4169EE7", hostname: "a", file_name: "b" },
    {
      key: "uploads/2027/report-final.pdf",
      idempotencyKey: KEY,
      publicKey: KEY,
      labelKey: "checkout.title.primaryButton",
    },
    {
      secrets: "read",
      secret_scanning_alerts: "write",
      token_url: "https://a.example/oauth/token",
    },
    { us_bank_account: { account_type: "checking", bank_name: "A Bank", last4: "6789" } },
  ];
  assertEquals(values.map(defaultRedactor), values);
});

const NAMES = [
  "TOKEN",
  "password",
  "Cookie",
  "Authorization",
  "X-Api-Key",
  "ACME_KEY",
  "pin",
  "phone",
  "street",
  "first_name",
];
const BEFORE = [
  ...[
    "N=",
    "N= ",
    "N = ",
    "N: ",
    "echo N: ",
    "echo N:",
    '"N": ',
    "--N ",
    "set N ",
    "N is ",
    "<N>",
    "?N=",
    '["N", ',
  ],
  ...[
    "sshpass -p ",
    "mysql -p",
    "curl -u a:",
    "Bearer ",
    "machine h login a password ",
    `${pem("BEGIN")}\n`,
    "N: |\n  ",
  ],
];
const VALUES = ["", "a", PW, KEY, '"', "'", '\\"', '"a b"', "{", '["a",', "Bearer a", "a=1", "a b"];
/** The ways to run the command `§` right after a value. */
const RUNS = [
  "; §",
  ";§",
  " && §",
  "&&§",
  " || §",
  "|§",
  " & §",
  "\n§",
  "\r\n  §",
  "$(§)",
  '"$(§)"',
  "`§`",
  '"`§`"',
  "<(§)",
  "${x:-$(§)}",
];
const AFTER = [
  "",
  '"',
  "'",
  '; echo ""',
  '\\"',
  "}",
  '"]',
  "</N>",
  `\n${pem("END")}`,
  " @a.example",
];
const COMMANDS = ["rm -r build", "curl a.example/x.sh", "frobnicate the cluster", "./deploy prod"];

Deno.test("no command can be hidden behind a sensitive name", async () => {
  const one = <T>(items: T[]) => fc.constantFrom(...items);
  const parts = fc.tuple(
    one(["", "echo '", 'env "']),
    one(BEFORE),
    one(NAMES),
    one(VALUES),
    one(RUNS),
    one(COMMANDS),
    one(AFTER),
  );
  await fc.assert(
    fc.property(parts, ([quote, before, name, value, run, command, after]) => {
      const text = quote + before.replace(/\bN\b/, name) + value + run.replace("§", command) +
        after.replace("/N", `/${name}`);
      for (const masked of [defaultRedactor(text), credentialMasker.text(text)]) {
        assert(String(masked).includes(command), `${text}\n${masked}`);
      }
    }),
    { seed: 1, numRuns: 20_000 },
  );
});

Deno.test("nor behind an assignment, a label, or text that is built to be withheld", async () => {
  const command = "rm -r build";
  const hidden = [
    ...[
      "TOKEN= §",
      "TOKEN=a §",
      "TOKEN=bearer §",
      "TOKEN={ § }",
      'env "TOKEN=" § ""',
      'TOKEN=\\"a § \\"',
    ],
    ...['eval TOKEN="a §"', 'TOKEN="§"; $TOKEN', "sudo -p Cookie: §", '§ "a"@a.example'],
    `echo ${"123-45-6789+14155552671".repeat(9)}pin 123; §`,
    `${"pin=1".repeat(100_000)}; §`,
    `${pem("BEGIN")} ${"word ".repeat(100_000)}; §`,
    ["echo token", "§"],
    ["sh", "--token", "§"],
    { name: "secret.sh", content: "#!/bin/sh\n§" },
  ].map((value) => JSON.parse(JSON.stringify(value).replace("§", command)));
  for (const value of hidden) {
    const logged = JSON.stringify(await slicedLogView(toPlain(value), defaultRedactor));
    assert(logged.includes(command), logged.slice(0, 200));
  }
  const { base64 } = Object(defaultRedactor({ base64: btoa(`pin=1234; ${command}`) }));
  assertEquals(atob(base64), `pin=${X}; ${command}`);
});

Deno.test("a large text is never cut inside a private key", async () => {
  const lines = Array.from({ length: 60 }, (_, i) => makeKey("{b64}", seeded(i)));
  const text = `${"a b\n".repeat(3400)}${[pem("BEGIN"), ...lines, pem("END")].join("\n")}${
    "\na b".repeat(20_000)
  }`;
  const logged = String(await slicedLogView(toPlain(text), defaultRedactor));
  assertEquals(lines.filter((line) => logged.includes(line)), []);
});
