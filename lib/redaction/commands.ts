// Detects passwords by their position in a command or a file, where no name comes before them.
import { literalParts } from "./code.ts";
import { type Detector, type Found, type Span, textMasker } from "./detector.ts";
import { headerAt, WORD_GAP, wordAt } from "./values.ts";

/** Each row is a command, and what stands right before its password. A space stands for any gap. */
const PASSWORD_ARGUMENTS: [command: RegExp, before: RegExp][] = [
  [/sshpass/, /-p(?<=sshpass -p) ?/],
  [
    /(?:docker|podman|buildah|skopeo|nerdctl|oras|helm registry|az(?: acr)?|oc|cf) login/,
    /-p(?: |=)/,
  ],
  [/(?:redis|valkey)-cli/, /-a /],
  [/mysql\w{0,8}|mariadb|7za?|(?:un)?rar/, /-p(?=[^\s-])/],
  [/mongo(?:sh|dump|restore|export|import)?|cqlsh|rabbitmqadmin/, /-p /],
  [/sqlcmd|bcp|ipmitool|(?:un)?zip|mosquitto_[ps]ub/, /-P /],
  [/ldap(?:search|add|modify|delete|whoami|passwd)/, /-w /],
  [/keytool|jarsigner/, /-(?:src|dest)?(?:store|key)pass /],
  [/openssl/, /(?:-pass\w{0,4} pass:|-k )/],
  [/htpasswd(?= -\w{0,4}b)/, /(?:-\w{0,5}n\w{0,4}|-\w{1,6} \S{1,80}) \w{1,40} /],
  [/smbclient|rpcclient/, /-U ?[\w\\/.-]{1,64}%/],
  // Only in a list of arguments. `COOKIES` finds them in a text.
  [/curl/, /-[a-zA-Z]{0,6}b $/],
  [/nmcli/, /password /],
  [/gh secret set/, /(?:-b|--body)(?: |=)/],
  [/ssm put-parameter/, /--value(?: |=)/],
  [/create secret/, /--from-literal(?: |=)[\w.-]{1,80}=/],
];

const withGaps = ({ source }: RegExp): string => source.replaceAll(" ", WORD_GAP);
/** The arguments between a command and one of its flags. */
const ARGUMENTS = String.raw`(?:[\s"'\\](?:[^\n;&|]|(?<=[\\,]\r?)\n){0,200})?`;
const WORD_START = String.raw`[ \t"']`;
const ROWS = PASSWORD_ARGUMENTS.map((row) => {
  const [command, before] = row.map(withGaps);
  return `(?:${before})(?<=\\b(?:${command})${ARGUMENTS}${WORD_START}(?:${before}))`;
});
const ENDS_BEFORE_PASSWORD = new RegExp(`(?:${ROWS.join("|")})$`);

/** Whether the next of a command's arguments is its password. */
export function takesPasswordNext(words: readonly unknown[]): boolean {
  return ENDS_BEFORE_PASSWORD.test(`${words.join(" ").slice(-200)} `);
}

const nextWord: Detector["locate"] = (match, text) => wordAt(text, match.index + match[0].length);

const IN_CURL = new RegExp(String.raw`(?<=\bcurl${ARGUMENTS})`, "y");
/** The dummy passwords that services accept when the user name is the API key. */
const NO_PASSWORD = /^(?:x|x-oauth-basic|api_token)?$/i;

function locateLogin(match: RegExpExecArray, text: string): Found {
  const { 0: all, 1: otherFlags, 2: quote = "", 3: user, 4: closed, index } = match;
  IN_CURL.lastIndex = index + 1;
  const isCurl = IN_CURL.test(text);
  const start = index + all.length;
  const userAt = start - 1 - closed.length - user.length;
  // `docker run -u 1000:1000` names a user and a group.
  if (!isCurl && (otherFlags || /^\d+\b/.test(text.substr(start, 12)))) return;
  const password = quote && !closed
    ? wordAt(text, userAt - quote.length).filter(([, to]) => to > start)
      .map(([from, to]): Span => [Math.max(from, start), to])
    : wordAt(text, start);
  const isKey = user.length >= 8 &&
    (password.length
      ? NO_PASSWORD.test(text.slice(...password[0]))
      : /^(?:\\*["']){0,2}(?:[\s,;]|$)/.test(text.substr(start, 10)));
  return isKey ? [...literalParts(text, [userAt, userAt + user.length]), ...password] : password;
}

/** `curl -u user:password`, and `curl -u key:` with no password. */
const LOGIN: Detector = {
  needs: { oneOf: "-" },
  pattern: new RegExp(
    String
      .raw`${WORD_START}-(?:[uU]|([a-zA-Z]{1,6})u|-user|-proxy-user)(?:${WORD_GAP}|=|(?<=-[uU]))` +
      String.raw`(\\{0,3}["'])?((?:[\w.@+=$\{\}/-]|\\(?=\w)){0,256})(\2|):(?!//)`,
    "g",
  ),
  locate: locateLogin,
};
const maskLoginInText = textMasker([LOGIN]);

/** One of a command's arguments, masked if the flag before it takes `user:password`. */
export function maskLogin(flag: string, argument: string): string {
  if (!/^-(?:u|U|-user|-proxy-user)$/.test(flag)) return argument;
  const quote = argument.includes("'") ? '"' : "'";
  return maskLoginInText(` -u ${quote}${argument}${quote}`).slice(5, -1);
}

/** `curl -b 'name=value; …'`. Without `name=`, the argument is the name of a file. */
const COOKIES: Detector = {
  needs: { oneOf: "=" },
  pattern: new RegExp(
    String.raw`${WORD_START}-(?:([a-zA-Z]{0,6})b${WORD_GAP}|b)(?=(\\{0,3}["'])?[^\s="']{1,80}=)`,
    "g",
  ),
  locate({ 0: all, 1: otherFlags, 2: quote, index }, text) {
    IN_CURL.lastIndex = index + 1;
    // A browser's "Copy as cURL" puts many headers between the command and a quoted `-b`.
    const isCookie = (quote && !otherFlags) || IN_CURL.test(text);
    return isCookie ? headerAt(text, index + all.length, false) : undefined;
  },
};

/** The detectors of passwords in commands. */
export const COMMAND_DETECTORS: readonly Detector[] = [
  {
    needs: { oneOf: " \t," },
    pattern: new RegExp(`${WORD_START}(?:${ROWS.join("|")})`, "g"),
    locate: nextWord,
  },
  LOGIN,
  COOKIES,
  // One word that is piped into a command which reads a password.
  {
    needs: { oneOf: "|" },
    pattern:
      /\b(?:echo|printf)(?:[ \t]+(?:-n|["']?%s["']?))?[ \t]+(?=\S{1,400}[ \t]{0,40}\|[ \t]{0,40}(?:sudo )?(?:chpasswd|[\w .:/=$-]{1,160} --(?:password-stdin|with-token)))(?:["']?[\w-]{1,40}:)?/g,
    locate: nextWord,
  },
  // A `.pgpass` line: `host:port:database:user:password`.
  {
    needs: { oneOf: ":" },
    pattern: /:(?<=[\w*]:)(?:[56]43\d|\*)(?::(?:\*|[A-Za-z_][\w.@-]{0,62})){2}:/g,
    locate: nextWord,
  },
  // A `.netrc` entry, on one line or on several.
  {
    needs: { oneOf: "w" },
    pattern:
      /password[ \t]{1,40}(?<=\b(?:login|machine)[ \t]+\S{1,128}\s{1,40}password[ \t]+)(?![=:])/g,
    locate: (match, text) =>
      /\b(?:machine|default)\s/.test(text.slice(Math.max(0, match.index - 300), match.index))
        ? nextWord(match, text)
        : undefined,
  },
];
