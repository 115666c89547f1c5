import { fromBase64 } from "../values/bytes.ts";
import { literalParts } from "./code.ts";
import { COMMAND_DETECTORS } from "./commands.ts";
import { type Detector, type Span, tail, whole } from "./detector.ts";
import { SECRET_MANIFEST } from "./kubernetes.ts";
import { PROVIDER_KEYS, WEBHOOK_HOSTS } from "./provider_keys.ts";
import { looksLikeKey } from "./shapes.ts";
import { findRuns } from "./stretches.ts";

/**
 * Every provider's API key lies inside such a run of characters, together with the text that its
 * pattern looks behind at.
 */
const KEY_LIKE = findRuns(/[\w.:/\\+=~|%-]/, 15);
const WORD_START = String.raw`(?<![A-Za-z\d](?<!\\[nrt]|%[0-9A-F]{2}))`;

/**
 * Joins all providers' patterns. The patterns that start at a word boundary share one lookbehind.
 */
function anyProviderKey(): RegExp {
  const sources = Object.values(PROVIDER_KEYS).flat().map(({ source }) => source);
  const words = sources.filter((source) => source.startsWith("\\b")).map((source) =>
    source.slice(2)
  );
  const others = sources.filter((source) => !source.startsWith("\\b"));
  return new RegExp(`${WORD_START}(?:${words.join("|")})|${others.join("|")}`, "g");
}

/** The lines of a private key. Whatever else stands between its first line and its last is kept. */
const KEY_LINES =
  /[A-Za-z\d+/=]{16}[A-Za-z\d+/=]*(?:(?:\s|\\+[rn]){1,40}(?:[A-Za-z\d+/=]{16}[A-Za-z\d+/=]*|[A-Za-z\d+/=]{1,15}(?=(?:\s|\\+[rn]){0,40}-----END))){0,400}|(?<=\n)[A-Za-z\d+/=]{8,15}$/g;

/** Credentials that can be told by their form alone. */
export const CREDENTIAL_DETECTORS: readonly Detector[] = [
  // A private key. One that lost its end line goes on to the end of the text.
  {
    needs: { oneOf: "Vv" },
    pattern: /-----BEGIN[\w -]{0,100}PRIVATE KEY[^]*?(?:-----END|$)/gi,
    locate: ({ 0: block, index }) =>
      Array.from(
        block.matchAll(KEY_LINES),
        (lines): Span => [index + lines.index, index + lines.index + lines[0].length],
      ),
  },
  { needs: {}, within: KEY_LIKE, pattern: anyProviderKey() },
  // A JSON web token, signed or encrypted.
  {
    needs: { oneOf: "y" },
    pattern: /ey(?:J[\w-]{8}|[A-Za-z\d]{17,200}(?=\.ey))[\w-]*(?:\.{1,2}[\w-]+){0,4}/g,
    locate: (match) => match[0].includes(".") ? whole(match) : undefined,
  },
  {
    needs: { oneOf: "/" },
    pattern: new RegExp(
      `(?:${WEBHOOK_HOSTS.map(({ source }) => source).join("|")})([\\w@+/-]{20,})`,
      "g",
    ),
    locate: tail,
  },
  // A bearer token, but not the next word of a sentence, nor the command after `NAME=bearer`.
  {
    needs: { oneOf: "bB" },
    pattern:
      /bearer(?<!(?:\b(?:the|a) |=)bearer(?= +[a-z./]{1,14}\d?(?![\w.+/=-])))(?:[ \t]{1,8}|%20)((?:\d+\|(?=\w{20}))?[\w.~+/=%:-]+)/gi,
    locate: (match) =>
      /^(?:[A-Z]?[a-z]{1,7}|authentication|authorization)[.:]?$/.test(
          match[1],
        )
        ? undefined
        : tail(match),
    overlaps: true,
  },
  // Basic authentication: base64 of `user:password`.
  {
    needs: { oneOf: "bB" },
    pattern: /basic ([A-Za-z0-9+/]{4,}={0,2})/gi,
    locate: (match) =>
      /^[^\p{C}\ufffd:]*:[^\p{C}\ufffd]*$/u.test(fromBase64(match[1])?.toString() ?? "")
        ? tail(match)
        : undefined,
  },
  // The password in a URL, even with an unescaped `/` or `@` in it. A port is not a password.
  {
    needs: { oneOf: "@" },
    pattern:
      /:\\?\/\\?\/[^\s:/?#"]{0,256}:(?!\d{1,5}[\\/?#])((?:(?!:\\?\/\\?\/)[^\s"]){1,4096})(?=@)/g,
    locate: (match, text) => literalParts(text, tail(match)[0], true),
  },
  // An API key used as a user name: in a URL, as `git remote` shows it, or in the output of `curl
  // -v`.
  {
    needs: { oneOf: "@'" },
    pattern: /(?::\/\/(?=[\w.~%+=-]{16,400}(?::[^\s@/]{0,20})?@)|with user ')([\w.~%+=-]{14,400})/g,
    locate: (match) => looksLikeKey(match[1]) ? tail(match) : undefined,
  },
  ...COMMAND_DETECTORS,
  SECRET_MANIFEST,
];
