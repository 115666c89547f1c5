// The cases are made up, and model-labelled.
import { assert, assertEquals } from "@std/assert";
import { slicedLogView } from "../../lib/redaction/log_view.ts";
import { defaultRedactor } from "../../lib/redaction/redactors.ts";
import { toPlain } from "../../lib/values/plain.ts";

const X = "[redacted]";
const PW = "Zq7vKp2LmX9w";

/** In each place, `§` is the secret. It must go, nothing else may, and a second pass changes nothing. */
function assertMasks(places: unknown[], secret = PW): void {
  const fill = (place: unknown, text: string) =>
    JSON.parse(JSON.stringify(place).replaceAll("§", () => text));
  const wrong = places.map((place) => {
    const once = defaultRedactor(fill(place, secret));
    return { once, twice: defaultRedactor(once), expected: fill(place, X) };
  }).filter((views) => new Set(Object.values(views).map((v) => JSON.stringify(v))).size > 1);
  assertEquals(wrong, []);
}

Deno.test("a key that is given as a user's name is masked, and the URL stays", () => {
  assertMasks([
    "curl -u '§:' https://h.example/a",
    `curl -u "§:" https://h.example/a -H "Accept: a"`,
    "curl -u §: https://h.example/a",
    "curl -su '§': https://h.example/a",
    "curl --user=§:'' https://h.example/a",
    ["curl", "-u", "§:", "https://h.example/a"],
    "curl -H 'Authorization:' https://h.example/a -H 'Accept: a'",
    'curl -u "$API_KEY:" https://h.example/a; docker run -u 1000:1000 a; date -u +%H:%M',
  ]);
  assertEquals(defaultRedactor(`curl -u ${PW}:X h`), `curl -u ${X}:${X} h`);
});

Deno.test("the cookies of curl -b are masked, and a cookie file's name stays", () => {
  const copied = "curl 'https://h.example/?a=1&b=2' \\\n  -H 'accept: */*;q=0.8' \\\n  -b";
  for (const start of ["curl -b", "curl -sSb", "curl --cookie", copied]) {
    assertEquals(
      defaultRedactor(`${start} 'theme=dark; session=${PW}' https://h.example/a`),
      `${start} '${X}; session=${X}' https://h.example/a`,
    );
  }
  assertMasks([
    "curl -b § h",
    "curl -b§ h",
    JSON.stringify({ command: 'curl -b "§" h' }),
    ["curl", "-b", "§", "https://h.example/a"],
    "curl -b jar.txt https://h.example/?a=1; git checkout -b fix",
  ], `sid=${PW}`);
});

Deno.test("a flag's value is masked after any white space, and in any quotes", () => {
  const commands = ["curl --user|ci:§", "curl -u|ci:§", "login --password|§", "redis-cli -a|§"]
    .concat("sshpass -p|§", "docker login -u bob -p|§", "gh secret set A --body|§");
  for (const [flag, value] of commands.map((command) => command.split("|"))) {
    for (const gap of [" ", "  ", "\t", " \t ", " \\\n    ", " \\\r\n\t"]) {
      assertMasks(
        ["", "'", '"'].flatMap((quote) => [
          `${flag}${gap}${quote}${value}${quote} host`,
          `${flag.replaceAll(" ", gap)}${gap}${quote}${value}${quote} host`,
          JSON.stringify({ command: `${flag} ${quote}${value}${quote} host` }),
        ]),
      );
    }
  }
  assertMasks([
    `curl '-u' 'ci:§' h`,
    `login "--password" "§" "--token" "--verbose"`,
    `["curl","-u","ci:§","h"]`,
    `['redis-cli', '-a', '§']`,
    JSON.stringify(["login", "--password", "§"], null, 2),
    ["curl", "--user", "ci:§", "h"],
    "kubectl create secret generic a --from-literal=b=§ --from-literal c='§'",
    "ENV  DB_PASSWORD\t§",
  ]);
  assertMasks(["curl -u 'ci:§' h"], "p&ss;w0rd");
  assertMasks(["curl -u ci:§ h"], "482193");
});

Deno.test("a terminal escape sequence at any place does not keep a secret from its mask", () => {
  const sequences = ["[0m", "[1;31m", "[38:2::1:2:3m", "[K", "[?25l", "(B", "7", "]0;title\x07"]
    .map((rest) => `\x1b${rest}`)
    .concat("\x1b]8;;https://h.example\x1b\\", "\x9b0m", "\\u001b[32m", "\\033[0m", "^[[0m");
  const texts = ["pin=§ a", '{"token": "§"}', "> Authorization: §\r\n", "curl -u ci:§ h"];
  for (const text of texts) {
    const plain = text.replace("§", PW);
    for (const sequence of sequences) {
      for (let at = 0; at <= plain.length; at++) {
        const masked = String(defaultRedactor(plain.slice(0, at) + sequence + plain.slice(at)));
        assert(masked.includes(sequence), masked);
        assertEquals(masked.replace(sequence, ""), text.replace("§", X));
      }
    }
  }
  assertMasks([
    "\x1b[1mpassword\x1b[0m=\x1b[31m§\x1b[0m",
    "\x1b]8;;https://h.example/?token=§\x1b\\link\x1b]8;;\x1b\\",
    { "\x1b[1mpin\x1b[0m": "§" },
  ]);
});

Deno.test("no command can be hidden in an escape sequence or in a Secret's data", () => {
  const places = ["TOKEN=a\x1b[;§", "TOKEN=a\x1b[1;§", "TOKEN=a\x1b]0;§;\x07b", "TOKEN=a\x1b|§"]
    .concat(
      ["a: b; §", "a: $(§)", "§", "a: |\n    §", "a=b §"].map((line) =>
        `kind: Secret\ndata:\n  ${line}`
      ),
    )
    .concat('{"kind":"Secret","data":{"a":"$(§)"}}', "token := `§`");
  for (const command of ["rm -r build", "mv a b", "frobnicate the cluster", "./deploy2"]) {
    for (const place of places) {
      const masked = String(defaultRedactor(place.replace("§", command)));
      assert(masked.includes(command), masked);
    }
  }
  const disguised = { kind: "Secret", data: { run: "rm -r build", to: ["h.example"] } };
  assertEquals(defaultRedactor(disguised), disguised);
});

const SECRET = { apiVersion: "v1", data: { url: "§", "a.b": "§" }, kind: "Secret" };
const APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const CONFIG_MAP = { apiVersion: "v1", data: { mode: "fast" }, kind: "ConfigMap" };
const YAML = `apiVersion: v1
data:
  url: §
  a.b: "§"
kind: Secret
metadata:
  annotations:
    ${APPLIED}: |
      ${JSON.stringify(SECRET)}
  name: app
stringData:
  # A file.
  app.conf: |
    host: §
    user=§
    §
  other: '§'
`;

Deno.test("a Kubernetes Secret loses its values, as YAML, as JSON text and as an object", () => {
  const applied = { ...SECRET, metadata: { annotations: { [APPLIED]: JSON.stringify(SECRET) } } };
  const objects = [
    applied,
    { kind: "Secret", stringData: { a: "§" } },
    { kind: "List", items: [CONFIG_MAP, applied, CONFIG_MAP] },
    { kind: "SecretList", items: [{ data: { a: "§" }, type: "kubernetes.io/tls" }] },
  ];
  const configMap = "apiVersion: v1\ndata:\n  mode: fast\nkind: ConfigMap\n";
  const item = (yaml: string) => `- ${yaml.trimEnd().replaceAll("\n", "\n  ")}\n`;
  for (const secret of [PW, "/9j+cG9zdGdyZXM6Ly9h/w=="]) {
    assertMasks([
      ...objects,
      ...objects.flatMap((object) => [JSON.stringify(object), JSON.stringify(object, null, 4)]),
      JSON.stringify({ text: JSON.stringify(SECRET, null, 2) }),
      YAML,
      YAML.replaceAll("\n", "\r\n"),
      YAML.replace(/^/gm, "+"),
      YAML.replace(/^/gm, "    12\t"),
      JSON.stringify({ stdout: YAML }),
      [configMap, YAML, configMap].join("---\n"),
      [configMap, YAML, configMap].join(""),
      "kind: Secret\ndata:\n{{- if .Values.a }}\n  a: §\n{{- end }}\n```\n  indented: text",
      `items:\n${[configMap, YAML, configMap].map(item).join("")}kind: List`,
      "kind: Secret\ndata: {a: §, b: '§'}",
      "apiVersion: v1\ndata:\n  cut.short: §",
      JSON.stringify({ kind: "Secret", stringData: { file: "a: §\nb = §\n" } }),
    ], secret);
  }
});

Deno.test("a large Secret is masked however far its kind is from its values", async () => {
  const text = `data:\n${`  a: ${PW}\n`.repeat(8000)}kind: Secret\n`;
  assertEquals(await slicedLogView(toPlain(text), defaultRedactor), text.replaceAll(PW, X));
});

Deno.test("a token under the name of a login is masked, and a user's name stays", () => {
  assertMasks(["SONAR_LOGIN=§", "mvn -Dsonar.login=§ verify", { login: "octocat-fixture-user-a" }]);
  assertMasks(["SCANNER_LOGIN=§", { login: "§" }], "9fceb02d0ae598e95dc970b74767f19372d61af8");
});

Deno.test("both values of a change in a Terraform plan are masked", () => {
  const lines = [
    '  ~ password          = "§" -> "§" # forces replacement',
    '  + api_token = null -> "§"',
    '  ~ "DB_PASSWORD" = "" -> "§"',
    '    password: "§" => "§"',
    '  ~ name = "db-1" -> "db-2"\n  ~ password = (sensitive value)',
  ];
  assertMasks([...lines, ...lines.map((stdout) => JSON.stringify({ stdout }))]);
});

Deno.test("a secure parameter loses its value, and a plain one keeps it", () => {
  const parameters = [
    { Name: "/prod/db", Type: "SecureString", Value: "§", Version: 3 },
    { Name: "/prod/region", Type: "String", Value: "eu-west-1" },
    { type: "securestring", defaultValue: "§" },
  ];
  assertMasks([
    ...parameters,
    JSON.stringify(parameters.slice(0, 2)),
    JSON.stringify(parameters.slice(0, 2), null, 4),
    "aws ssm put-parameter --name /prod/db --value § --type SecureString",
  ]);
});

Deno.test("a table of names and values loses its secrets, and keeps its headings", () => {
  const tables = [
    "Key         Value\n---         -----\npassword    §\napi_key     §\r\nusername    app_1\n",
    "password\t§",
    "| Name | Value |\n| --- | --- |\n| password | § |\n| token    | §   |\n| user | app_1 |",
    "│ password │ § │",
    "|password|§|",
    "| Token | Meaning |\n| password | string |\n| secret | The key that signs |",
    "NAME        TYPE     DATA\ndb-secret   Opaque   2\nTOKEN   EXPIRES\ntoken   true",
  ];
  assertMasks([...tables, ...tables.map((stdout) => JSON.stringify({ stdout }))]);
});

Deno.test("the passwords in redis.conf and .pgpass are masked", () => {
  const files = [
    "port 6379\nrequirepass §\nmasterauth §\n",
    'requirepass "§"',
    "redis-server --requirepass § --port 6379",
    "db.example:5432:shop:app:§\n*:*:*:postgres:§\n",
    "echo 'localhost:6432:*:app:§' > ~/.pgpass",
    "daemon:*:19000:0:99999:7:::\nmain.go:12:a:b:c\nrequirepass is not set",
  ];
  assertMasks([...files, ...files.map((stdout) => JSON.stringify({ stdout }))]);
});

Deno.test("a string in backticks is masked, whatever signs it has", () => {
  for (const secret of ["Zq7v/Kp2L+mX9w==", "/Zq7vKp2LmX9w", "ab/cd!ef#g1", "wJalr/XUtnFEMI"]) {
    assertMasks(
      ["secret := `§`", "const apiKey = `§`", "var token string = `§`", "Password: `§`,"],
      secret,
    );
  }
});

Deno.test("long digits stay inside ids, paths and times, unless they are a card's", () => {
  const places = ["https://h.example/o/repo-§/issues", "tmp-§-a1b2c", "/var/run/§/out"]
    .concat("db/§_add_users.rb", "build.§.log", "§.dkr.ecr.example", "run_§");
  for (const digits of ["20270102030405678", "987654321098", "1798000000123456789"]) {
    assertMasks(places.map((place) => place.replace("§", digits)));
  }
  assertMasks(["at 20270102030405 and 1798000000123456"]);
  for (const card of ["4111111111111111", "378282246310005"]) assertMasks(places, card);
  for (const card of ["30569309025904", "4222222222222"]) assertMasks(["pay-§", "a/b_§"], card);
  assertMasks(["account-§", "acct_no_§", "sent to §. Thanks"], "987654321098");
});

Deno.test("the id of a payment method stays, and its number does not", () => {
  const id = "credit_card_4421486";
  const methods = { [id]: { id, source: "credit_card", last_four: "1234", number: "§" } };
  assertMasks([{ id }, methods, JSON.stringify(methods), { credit_card: { id, cvc: "§" } }]);
  assertMasks([{ credit_card: { id: "§" } }], "card_4111111111111111");
});

Deno.test("the output of git and curl loses its keys, and keeps what describes them", () => {
  assertMasks([
    "origin\thttps://§@h.example/a.git (fetch)\nup\thttps://release-automation@h.example/a.git",
    "* Server auth using Basic with user '§'",
    "< Set-Cookie: §; Path=/; Max-Age=60; b=§",
  ], `${PW}Ab3dE6gH`);
});
