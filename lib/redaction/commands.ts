// Passwords that a command or a file takes by their place, with no name before them.
import type { Detector } from "./detector.ts";
import { wordAt } from "./values.ts";

/** Each row is a command, and what stands right before its password. To add a command, add a row. */
const PASSWORD_ARGUMENTS: [command: RegExp, before: RegExp][] = [
  [/sshpass/, /-p ?(?<=sshpass -p ?)/],
  [/(?:docker|podman|buildah|skopeo|nerdctl|oras|helm registry|az(?: acr)?|oc|cf) login/, /-p[ =]/],
  [/(?:redis|valkey)-cli/, /-a /],
  [/mysql\w{0,8}|mariadb|7za?|(?:un)?rar/, /-p(?=[^\s-])/],
  [/mongo(?:sh|dump|restore|export|import)?|cqlsh|rabbitmqadmin/, /-p /],
  [/sqlcmd|bcp|ipmitool|(?:un)?zip|mosquitto_[ps]ub/, /-P /],
  [/ldap(?:search|add|modify|delete|whoami|passwd)/, /-w /],
  [/keytool|jarsigner/, /-(?:src|dest)?(?:store|key)pass /],
  [/openssl/, /(?:-pass\w{0,4} pass:|-k )/],
  [/htpasswd(?= -\w{0,4}b)/, /(?:-\w{0,5}n\w{0,4}|-\w{1,6} \S{1,80}) \w{1,40} /],
  [/smbclient|rpcclient/, /-U ?[\w\\/.-]{1,64}%/],
  [/nmcli/, /password /],
  [/gh secret set/, /(?:-b|--body)[ =]/],
];

const ROWS = PASSWORD_ARGUMENTS.map(([command, before]) =>
  `(?:${before.source})(?<=\\b(?:${command.source})(?: [^\\n;&|]{0,160})? (?:${before.source}))`
);
const ENDS_BEFORE_PASSWORD = new RegExp(`(?:${ROWS.join("|")})$`);

/** Whether the next of a command's arguments is its password. */
export function takesPasswordNext(words: readonly unknown[]): boolean {
  return ENDS_BEFORE_PASSWORD.test(`${words.join(" ").slice(-200)} `);
}

const nextWord: Detector["locate"] = (match, text) => wordAt(text, match.index + match[0].length);

/** The detectors of those passwords. */
export const COMMAND_DETECTORS: readonly Detector[] = [
  { needs: { oneOf: " " }, pattern: new RegExp(` (?:${ROWS.join("|")})`, "g"), locate: nextWord },
  // `curl -u user:password`, but not `docker run -u 1000:1000`.
  {
    needs: { oneOf: ":" },
    pattern: / -(?:u|U|-user|-proxy-user)[ =]?['"]?[\w.@+-]{0,64}:(?!\d+\b|\/\/)/g,
    locate: nextWord,
  },
  // One word that is piped into a command which reads a password.
  {
    needs: { oneOf: "|" },
    pattern:
      /\b(?:echo|printf)(?: -n)? (?=\S{1,400} ?\| ?(?:sudo )?(?:chpasswd|[\w .:/=$-]{1,160} --(?:password-stdin|with-token)))(?:["']?[\w-]{1,40}:)?/g,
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
