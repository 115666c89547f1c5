import { memoize } from "../values/memoize.ts";
import { squash, wordTest } from "./spelling.ts";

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
const ABOUT = list(`
  at count type name length expires expiry expiration in ttl policy status usage limit budget used
  remaining arn id ids symbol brand on date time ms size version amount price cost fee balance total
  rate address endpoint`);
/** Last words that add nothing to the one before: `ssnNumber`, `authHeader`, `pwdHash`. */
const FILLER = list("number num no code value hash header");
const HARMLESS = /secretar|tokeni[sz]|syntax|bypass/g;
const endsWithAbout = wordTest(({ words, word, gap }) =>
  `(?=${words(ABOUT)}${gap}$)${word}${gap}$`
);

/** Builds the test for some lists of names. */
export function nameTest(lists: readonly FieldNames[]): NameTest {
  const parts = new RegExp(lists.flatMap((names) => names.parts).join("|"));
  const endsWithPart = new RegExp(`(?:${parts.source}|secretid)s?$`);
  const lastWords = lists.flatMap((names) => names.words);
  const phrases = lists.flatMap((names) => names.phrases ?? []);
  const exactly = new RegExp(`^(?:${[...lastWords, ...phrases].join("|") || "[]"})$`);
  const hasWords = wordTest(({ words, gap }) => {
    const last = words(lastWords.flatMap((word) => [word, `${word}s`]));
    const filler = `(?:${words(FILLER)}|\\d+(?!\\d))`;
    return `${last}${gap}(?:${filler}${gap})*$|${words(phrases, gap)}`;
  });

  return memoize((name) => {
    if (hasWords(name)) return "all";
    const squashed = squash(name);
    if (exactly.test(squashed)) return "all";
    if (!parts.test(squashed.replace(HARMLESS, ""))) return;
    // The last word is part of the secret's own name in `taxId` and `birthDate`.
    if (endsWithAbout(name) && !endsWithPart.test(squashed)) return;
    return squashed.includes("tokens") && !parts.test(squashed.replace("tokens", ""))
      ? "text"
      : "all";
  });
}
