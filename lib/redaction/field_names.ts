import { memoize } from "../values/memoize.ts";

/**
 * What a field's name says of its value. `"text"` is for names such as `tokens`, which hold either
 * secrets or counts: strings under them are masked, and numbers stay.
 */
export type Sensitivity = "all" | "text" | undefined;

/** Judges a field's name. */
export type NameTest = (name: string) => Sensitivity;

/** Names, in lower case and without separators. */
export interface FieldNames {
  /** Sensitive anywhere in a name, as `password` is in `DB_PASSWORD_2`. */
  parts: readonly string[];
  /** Sensitive only as the last word, so that `pin` does not match `shipping`. */
  words: readonly string[];
  /** Sensitive as any run of whole words, whatever follows. */
  phrases?: readonly string[];
}

const list = (text: string): string[] => text.trim().split(/\s+/);

/** Matches a whole word of the list. A `Set` would first have to hash each new string. */
const oneOf = (words: string[], ending = ""): RegExp =>
  new RegExp(`^(?:${words.join("|")})${ending}$`, "i");

/** Names of things that grant access. */
export const CREDENTIAL_NAMES: FieldNames = {
  parts: list(`
    password passwd passphrase passcode passwort secret token credential authorization cookie apikey
    privatekey privkey accesskey accountkey signingkey encryptionkey masterkey sessionkey licensekey
    sshkey hmackey authkey clientkey servicekey subscriptionkey connectionstring mnemonic seedphrase
    recoverycode backupcode securitycode verificationcode securityanswer authcode mfacode otpcode
    pincode jsessionid phpsessid consumerkey recoverykey sharedkey appkey aeskey webhookkey stripekey
    openaikey sendgridkey githubpat userpass functionskey onetimecode twofactorcode resetcode accesscode codeverifier clientassertion dbpwd`),
  words: list(`
    pin pwd pw pswd psk pass cred auth authentication bearer jwt otp totp cvv cvc csc dsn csrf xsrf`),
};

/** Names of things that identify a person or their money. */
export const PERSONAL_NAMES: FieldNames = {
  parts: list(`
    cardnumber cardnum creditcard ccnum accountnumber routingnumber socialsecurity nationalid
    nationalinsurance passportnumber passportno driverslicense driverlicense taxid taxpayerid
    drivinglicence accountno bankaccount nhsnumber phonenumber telephone cellphone mobilephone homephone workphone driverslicence acctno dateofbirth
    birthdate`),
  words: list("ssn pan iban dob passport phone mobile tel fax msisdn cardno nino cpf aadhaar"),
};

/** Last words that describe a secret without being one: `tokenCount`, `passwordChangedAt`. */
const ABOUT = oneOf(list(`
  at count type name length expires expiry expiration in ttl policy status usage limit budget used
  remaining arn id ids symbol brand on date time ms size version amount price cost fee balance total
  rate address endpoint`));
/** Last words that add nothing to the one before: `ssnNumber`, `authHeader`, `pwdHash`. */
const FILLER = /^(?:\d+|number|num|no|code|value|hash|header)$/i;
/** Names are nearly always ASCII, for which the Unicode steps are slow and change nothing. */
const ASCII = /^[ -~]*$/;
const ONE_PIECE = /^[A-Za-z0-9]*$/;
const HARMLESS = /secretar|tokeni[sz]|syntax|bypass/g;

/** A name without its spelling: `X-Api-Key` and `xApiKey` give the same. */
export function squash(name: string): string {
  if (ONE_PIECE.test(name)) return name.toLowerCase();
  if (ASCII.test(name)) return name.toLowerCase().replace(/[^a-z0-9]+/g, "");
  return name.normalize("NFKC").toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "");
}

function wordsOf(name: string): string[] {
  const words = ASCII.test(name)
    ? name.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+/g)
    : name.normalize("NFKC").match(/\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}]+|\d+/gu);
  return words ?? [];
}

function hasPhrase(words: string[], phrase: string): boolean {
  return words.some((_, start) => {
    let run = "";
    while (start < words.length && run.length < phrase.length) run += words[start++].toLowerCase();
    return run === phrase;
  });
}

/** Builds the test for some lists of names. */
export function nameTest(lists: readonly FieldNames[]): NameTest {
  const parts = new RegExp(lists.flatMap((names) => names.parts).join("|"));
  const endsWithPart = new RegExp(`(?:${parts.source}|secretid)$`);
  const lastWords = lists.flatMap((names) => names.words);
  const [alone, plural] = [oneOf(lastWords), oneOf(lastWords, "s?")];
  const phrases = lists.flatMap((names) => names.phrases ?? []);
  const anything = new RegExp([parts.source, ...lastWords, ...phrases].join("|"));

  const judge: NameTest = (name) => {
    const squashed = squash(name);
    if (!anything.test(squashed)) return;
    const words = wordsOf(name);
    if (phrases.some((phrase) => squashed === phrase || hasPhrase(words, phrase))) return "all";
    const last = words.findLast((word) => !FILLER.test(word)) ?? "";
    if (plural.test(last) || alone.test(squashed)) return "all";
    if (!parts.test(squashed.replace(HARMLESS, ""))) return;
    // The last word is part of the secret's own name in `taxId` and `birthDate`.
    if (ABOUT.test(words.at(-1) ?? "") && !endsWithPart.test(squashed)) return;
    return squashed.includes("tokens") && !parts.test(squashed.replace("tokens", ""))
      ? "text"
      : "all";
  };
  return memoize(judge);
}
