// Whether the user or the app has named a target. A target matches only whole.
import { CJK_PUNCTUATION, CLOSING, isFileName, OPENING, trimPunctuation } from "./links.ts";
import { lowerCase, parseAddresses, parseWebLink, type WebLink } from "./parsing.ts";

/**
 * Characters that end an email address: separators, and scripts that put no space after an address.
 */
const ENDS_EMAIL = /[,;:<>"|\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u;
const EMAIL = /^[^\s@/]+@[^\s@/]+$/;

/** A link in Markdown, `[label](link)`, or in Slack's markup, `<link|label>`. */
const MARKUP = /\]\(((?:[^\s()]|\([^\s()]*\))+)(?: "[^"]*")?\)|<([^\s<>|]+)\|[^<>]*>/g;
/** Where one word ends and the next begins with no space. A `。` inside a host's name is a dot. */
const UNSPACED_BREAK = new RegExp(
  `(?!(?<=[a-z\\d])。(?!https?:)[a-z\\d])[${CJK_PUNCTUATION}]|` +
    "(?<=[\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}])(?=https?://)",
  "gu",
);

/**
 * Targets that touch the surrounding text but still have clear ends. The group `target` captures
 * each.
 */
const TOUCHING = [
  // A link before a Japanese particle. Of these, only を cannot be part of a host's name.
  /(?<![!-~])(?<target>https?:\/\/(?:[\w.-]+\/[!-~]*\w(?=\p{sc=Hiragana})|[\w.-]+(?=を)))/gu,
  // An address in Markdown's emphasis, and one that is a field's value.
  /(?<!\S)(_{1,2})(?<target>[a-z\d][\w.+'-]{0,63}@[a-z\d.-]{1,253})\1[.,;:!?]?(?!\S)/gi,
  /(?<!\S)(?:to|b?cc|from|e?mail|recipient)=(?<target>[^\s=@]{1,64}@\S+)/gi,
];

/** The user's text, and the same text with a space around each target that had none. */
function withSpacedTargets(text: string): string {
  const spaced = text.replace(MARKUP, "] $1$2 ").replace(UNSPACED_BREAK, " ");
  const touching = TOUCHING.flatMap((pattern) =>
    [...spaced.matchAll(pattern)].map(({ groups }) => groups!.target)
  );
  return [...new Set([text, spaced, ...touching])].join("\n\0\n");
}

/** Whether only punctuation lies between `at` and the next space, in the direction `step`. */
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

/** Builds a function that tests whether a target is vouched for. */
export function createMatcher({ texts, values }: Vouched): (target: string) => boolean {
  const [text, exact] = [texts.map(withSpacedTargets).join("\n\0\n"), new Set(values)];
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
        .flatMap((word) => /[./]/.test(word) && !isFileName(word) && parseWebLink(word) || []).map(
          linkKey,
        ),
    );
    return links.has(linkKey(link)) || links.has(linkKey({ ...link, scheme: "" }));
  }

  return (target) => {
    if (!/[\p{L}\p{N}]/u.test(target) || target.includes("\0")) return false;
    if (EMAIL.test(target)) return hasAddress(lowerCase(target));
    if (isWritten(target)) return true;
    const link = parseWebLink(target);
    if (link?.scheme) return hasLink(link);
    // Without a scheme the target could be a file's name, so only a trailing slash may differ.
    const name = target.slice(0, -1);
    return link?.rest === "/" && target.endsWith("/") && !isFileName(name) && isWritten(name);
  };
}
