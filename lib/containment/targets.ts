// Whether the user or the app has named a target. A target matches only whole.
import { CJK_PUNCTUATION, CLOSING, OPENING, trimPunctuation } from "./links.ts";
import { lowerCase, parseAddresses, parseWebLink, type WebLink } from "./parsing.ts";

/** Signs that no address holds, and the scripts that put no space beside one. */
const ENDS_EMAIL = /[,;:<>"\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u;
const EMAIL = /^[^\s@/]+@[^\s@/]+$/;

/** A link in Markdown, `[label](link)`, or in Slack's markup, `<link|label>`. */
const MARKUP = /\]\(((?:[^\s()]|\([^\s()]*\))+)(?: "[^"]*")?\)|<([^\s<>|]+)\|[^<>]*>/g;
/** Where one word ends and the next begins with no space. A `。` inside a host's name is a dot. */
const UNSPACED_BREAK = new RegExp(
  `(?!(?<=[a-z\\d])。(?!https?:)[a-z\\d])[${CJK_PUNCTUATION}]|` +
    "(?<=[\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}])(?=https?://)",
  "gu",
);

/** The user's text, and the same text with a space around each link that had none. */
function withSpacedLinks(text: string): string {
  const spaced = text.replace(MARKUP, "] $1$2 ").replace(UNSPACED_BREAK, " ");
  return spaced === text ? text : `${text}\n\0\n${spaced}`;
}

/** Whether only punctuation lies between `at` and the next space, going by `step`. */
function isEdge(text: string, at: number, step: 1 | -1, isEmail: boolean): boolean {
  const signs = step === 1 ? CLOSING : OPENING;
  if (step === 1 && /^['’]s$/.test(text.slice(at, at + 2))) at += 2;
  for (let left = 8; left--; at += step) {
    const sign = text[at];
    if (sign === undefined || /[\s—…]/.test(sign) || (isEmail && ENDS_EMAIL.test(sign))) {
      return true;
    }
    if (!signs.includes(sign)) return false;
  }
  return false;
}

function occursWhole(text: string, target: string, isEmail: boolean): boolean {
  for (let at = text.indexOf(target); at >= 0; at = text.indexOf(target, at + 1)) {
    if (isEdge(text, at - 1, -1, isEmail) && isEdge(text, at + target.length, 1, isEmail)) {
      return true;
    }
  }
  return false;
}

const linkKey = ({ scheme, host, port, rest }: WebLink): string => scheme + host + port + rest;

/** What has been vouched for: texts that name targets, and values that are targets. */
export interface Vouched {
  texts: string[];
  values: string[];
}

/** Gives the test of whether one target was named. */
export function createMatcher({ texts, values }: Vouched): (target: string) => boolean {
  const [text, exact] = [texts.map(withSpacedLinks).join("\n\0\n"), new Set(values)];
  let folded: { text: string; exact: Set<string> } | undefined;
  let links: Set<string> | undefined;

  const isWritten = (target: string): boolean =>
    exact.has(target) || occursWhole(text, target, false);

  function hasAddress(address: string): boolean {
    folded ??= {
      text: lowerCase(text),
      exact: new Set(values.flatMap((value) => parseAddresses(value) ?? lowerCase(value))),
    };
    return folded.exact.has(address) || occursWhole(folded.text, address, /^[!-~]+$/.test(address));
  }

  /** A link that was named without a scheme stands for both `https://` and `http://`. */
  function hasLink(link: WebLink): boolean {
    links ??= new Set(
      [...values, ...text.split(/[\s—…]+/).map((word) => trimPunctuation(word))]
        .flatMap((word) => /[./]/.test(word) && parseWebLink(word) || []).map(linkKey),
    );
    return links.has(linkKey(link)) || links.has(linkKey({ ...link, scheme: "" }));
  }

  return (target) => {
    if (!/[\p{L}\p{N}]/u.test(target) || target.includes("\0")) return false;
    if (EMAIL.test(target)) return hasAddress(lowerCase(target));
    if (isWritten(target)) return true;
    const link = parseWebLink(target);
    if (link?.scheme) return hasLink(link);
    // Without a scheme it could be a file's name, so only a slash after it is forgiven.
    return link?.rest === "/" && target.endsWith("/") && isWritten(target.slice(0, -1));
  };
}
