// Parses a target, but only if every program would read it the same way. Any other spelling is left
// unparsed, and then matches only letter for letter.
import { domainToUnicode } from "node:url";

/** Lowers only ASCII, since other letters can fold to look-alikes. */
export const lowerCase = (text: string): string =>
  text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());

/**
 * Converts a host's name to ASCII. It returns `undefined` if the URL parser reads a different name
 * than the one written.
 */
export function parseHost(name: string): string | undefined {
  // The two standards for international names disagree on ß and ς.
  if (
    name.length > 253 || !/^[\p{L}\p{N}][\p{L}\p{M}\p{N}.-]*$/u.test(name) || /[ßς]|\.\./.test(name)
  ) {
    return undefined;
  }
  const host = URL.parse(`https://${name}`)?.hostname;
  return host && [host, domainToUnicode(host)].includes(lowerCase(name)) ? host : undefined;
}

/** A web link, in parts. */
export interface WebLink {
  /** `"https://"`, `"http://"`, or `""` if it was left out. */
  scheme: string;
  host: string;
  /** With its colon, or `""`. */
  port: string;
  /** The path, query and fragment as they were written, from a `/` on. */
  rest: string;
}

/** Parses a web link. One with a user name, a backslash or a space is left unparsed. */
export function parseWebLink(text: string): WebLink | undefined {
  const [, scheme = "", name = "", port = "", rest = ""] =
    /^(https?:\/\/)?([^/?#:]+)(:\d{1,5})?([/?#][^\s\\\p{Cc}]*)?$/iu.exec(text) ?? [];
  const host = parseHost(name);
  if (!host || !(scheme || host.includes("."))) return undefined;
  return { scheme: lowerCase(scheme), host, port, rest: rest[0] === "/" ? rest : `/${rest}` };
}

/**
 * An email address without `%`, `!` or double quotes, which can tell a mail server to relay the
 * message.
 */
const ADDRESS = /^(?!.*\.\.)[\w.+'-]{1,64}@[a-z\d.-]{1,253}$/i;
/** One recipient of a header: an address, perhaps with a comment, or a display name and an address. */
const RECIPIENT =
  /(?:("[^"\\<>=\p{Cc}]*" *|[\p{L}\p{M}\p{N} .'’_-]*(?:\([\p{L}\p{M}\p{N} .'’_-]*\) *)?)<([^<>]*)>| *([^ ,;<>"]+)(?: +\([\p{L}\p{M}\p{N} .'’_-]*\))?) *(?:[,;] *|$)/guy;

/** The addresses in a mail header or a plain `mailto:` link, in lower case, if it holds nothing else. */
export function parseAddresses(text: string): string[] | undefined {
  const header = text.replace(/^mailto:(?=[^ <]*$)/i, "").trim();
  const addresses: string[] = [];
  let length = 0;
  for (const [recipient, name = "", bracketed, bare] of header.matchAll(RECIPIENT)) {
    length += recipient.length;
    addresses.push(bracketed ?? bare);
    // A careless mail library sends to an address in a display name, so it must be named too.
    if (name.includes("@")) addresses.push(name.trim().slice(1, -1));
  }
  const isWhole = length > 0 && length === header.length && !/\p{Cc}/u.test(text);
  return isWhole && addresses.every((address) => ADDRESS.test(address))
    ? [...new Set(addresses.map(lowerCase))]
    : undefined;
}
