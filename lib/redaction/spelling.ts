const ASCII = /^[ -~]*$/;

/** Removes a name's case and separators, so that `X-Api-Key` and `xApiKey` become equal. */
export function squash(name: string): string {
  return name.normalize("NFKC").toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "");
}

/** The pieces of a pattern for the words of a name. `XMLHttp_id2` has XML, Http, id and 2. */
export interface Spelling {
  /** One of `squashed`, in any case, from the start of a word to the end of one. */
  words(squashed: readonly string[], betweenLetters?: string): string;
  /** What may stand between two words. */
  gap: string;
  /** The letters of any one word. */
  word: string;
}

/** Not `(?i:…)`, which misses some capitals on Deno 2.5. */
function inAnyCase(letter: string): string {
  const capital = letter.toUpperCase();
  return `[${letter}${capital.length === letter.length ? capital : ""}]`;
}

function spellingOf(upper: string, lower: string, caseless: string): Spelling {
  const insideWord = [
    `(?<=[${lower}${caseless}])[${lower}${caseless}]`,
    `(?<=[${upper}])(?:[${lower}]|[${upper}](?![${lower}]))`,
    "(?<=\\d)\\d",
  ];
  const edge = `(?!${insideWord.join("|")})`;
  return {
    words(squashed, betweenLetters = "") {
      const spelt = squashed.map((word) => Array.from(word, inAnyCase).join(betweenLetters));
      return `${edge}(?:${spelt.join("|") || "[]"})${edge}`;
    },
    gap: `[^${upper}${lower}${caseless}\\d]*`,
    word: `(?:[${upper}]+|[${upper}]?[${lower}]+)`,
  };
}

/**
 * Builds a test of a name's words. The Unicode pattern is slow to compile, so it is compiled on
 * first use.
 */
export function wordTest(pattern: (spelling: Spelling) => string): (name: string) => boolean {
  const ascii = new RegExp(pattern(spellingOf("A-Z", "a-z", "")));
  let unicode: RegExp | undefined;
  return (name) => {
    if (ASCII.test(name)) return ascii.test(name);
    unicode ??= new RegExp(pattern(spellingOf("\\p{Lu}", "\\p{Ll}", "\\p{Lo}")), "u");
    return unicode.test(name.normalize("NFKC"));
  };
}

/** A name's words in lower case, with `_` between them. */
export function snakeCase(name: string): string {
  return name.replace(/([a-z\d])(?=[A-Z])|([A-Z])(?=[A-Z][a-rt-z])/g, "$1$2_").toLowerCase()
    .replace(/[^a-z\d]+/g, "_");
}
