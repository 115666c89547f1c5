import { memoize } from "../values/memoize.ts";
import { withoutEscapes } from "./escapes.ts";
import { holdsKey, looksLikeKey, looksLikeName, looksPostal, looksRandom } from "./shapes.ts";
import { snakeCase, squash, wordTest } from "./spelling.ts";

/** Says whether a value is to be masked. */
export type ValueTest = (value: string) => boolean;

/**
 * What a field's name says of its value.
 *
 * - `"all"`: it is masked whole.
 * - `"most"`: the same, but an object keeps the fields that only describe it, such as a card's brand.
 * - `"text"`: strings are masked and numbers stay, since `tokens` holds either secrets or counts.
 * - A test: the name alone does not decide.
 */
export type Sensitivity = "all" | "most" | "text" | ValueTest | undefined;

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
  /** Sensitive if the value passes a test. Each pattern is tried on the name in snake case. */
  guarded?: readonly (readonly [name: RegExp, value: ValueTest])[];
}

const list = (text: string): string[] => text.trim().split(/\s+/);
const anyOf = (text: string): string => `(?:${list(text).join("|")})`;

/** Words that make a "key" harmless, as in `public_key` and `sort_key`. */
const HARMLESS_KEY_KINDS = anyOf(`
  public pub publishable primary foreign sort partition range hash row index unique lookup cache object
  s3 file blob storage idempotency dedup dedupe routing message event issue project resource session_id
  translation i18n config setting field group parent next start last page continuation`);
const STAGE = anyOf(
  String.raw`prod production live test dev staging old new b64 base64 hex value v?_?\d+`,
);

/** Names of things that grant access. */
export const CREDENTIAL_NAMES: FieldNames = {
  parts: list(`
    password passwd passphrase passcode passwort secret token credential authorization cookie apikey
    privatekey privkey accesskey accountkey signingkey encryptionkey masterkey sessionkey licensekey
    sshkey hmackey authkey clientkey servicekey subscriptionkey connectionstring mnemonic seedphrase
    recoverycode backupcode securitycode verificationcode securityanswer authcode mfacode otpcode
    pincode jsessionid phpsessid consumerkey recoverykey sharedkey appkey aeskey webhookkey stripekey
    openaikey sendgridkey githubpat userpass functionskey onetimecode twofactorcode resetcode
    accesscode codeverifier clientassertion dbpwd dockerconfigjson dockercfg sonarlogin
    securestring requirepass masterauth`),
  words: list(`
    pin pwd pw pswd psk pass cred auth authentication bearer jwt otp totp cvv cvc csc dsn csrf xsrf`),
  guarded: [
    // A field named just `key` usually belongs to a map or a bucket, where a hash or a UUID is not
    // a secret.
    [
      /^key$/,
      (value) =>
        /[g-z]/.test(value) && /[A-Z]/.test(value) && !value.includes("/") && looksRandom(value),
    ],
    [
      new RegExp(
        `(?:(?<!${HARMLESS_KEY_KINDS}_?)keys?\\d?|(?:^|_)(?:api|pat|salt|pepper|hmac))(?:_${STAGE})?$`,
      ),
      looksLikeKey,
    ],
    // Some services take a token in place of a user's name.
    [/(?:^|_)login$/, (value) => value.length >= 20 && looksRandom(value)],
    [
      /(?:webhook|password|reset|magic|secret|token)s?_(?:\w+_)?(?:ur[il]|link)$|webhook$/,
      holdsKey,
    ],
  ],
};

/** The objects whose `name` field is a person's name. */
export const PEOPLE: string = anyOf(`
  customer holder cardholder accountholder contact recipient sender payer payee buyer owner author
  committer pusher beneficiary patient passenger guest employee applicant individual person
  representative billing shipping billing_details shipping_details customer_details address`);
/** Words that mark an IP address as a machine's, and not a person's. */
const MACHINES = anyOf(`
  server host node pod cluster private public internal external gateway target dest destination dst
  bind listen static elastic`);
const SCRIPT = "(?:_kana|_kanji)?";
const always: ValueTest = (value) => value !== "";

/** Names of things that identify a person or their money. */
export const PERSONAL_NAMES: FieldNames = {
  parts: list(`
    cardnumber cardnum creditcard ccnum accountnumber routingnumber socialsecurity nationalid
    nationalinsurance passportnumber passportno driverslicense driverlicense taxid taxpayerid
    drivinglicence accountno bankaccount nhsnumber phonenumber telephone cellphone mobilephone
    homephone workphone driverslicence acctno dateofbirth birthdate ssnlast`),
  words: list("ssn pan iban dob passport phone mobile tel fax msisdn cardno nino cpf aadhaar"),
  guarded: [
    [
      new RegExp(`(?:^|_)(?:first|last|middle|given|family|maiden|sur|fore)_?names?${SCRIPT}$`),
      always,
    ],
    [
      /(?:^|_)(?:[fl]name|name_on_(?:card|account)|credit_card_name|full_name_aliases|id_number)$/,
      always,
    ],
    [
      new RegExp(
        `(?:^|_)(?:(?:${PEOPLE}|full|legal|real|verified)_?name${SCRIPT}|card_?holder|account_holder)$`,
      ),
      (value) => looksLikeName(value) && !/^[a-z]+_/.test(value),
    ],
    [
      /(?:^|_)(?:street(?:_?(?:address|name|number|line))?|addr(?:ess)?_?line|house_(?:number|no))(?:_?\d)?s?$/,
      always,
    ],
    [
      new RegExp(`^(?:${PEOPLE}|reviewer|shop_owner)$(?<!address)`),
      (value) => /^\p{Lu}[\p{Ll}'’-]+(?: \p{Lu}[\p{L}.'’-]+){1,3}$/u.test(value.slice(0, 120)),
    ],
    [/^cell$/, (value) => /^\+?\d{10,13}$/.test(value)],
    [/^forwarded$/, (value) => /\bfor=/i.test(value)],
    [/(?:^|_)addr(?:ess)?_?[123]$/, always],
    [/(?:^|_)addr(?:ess)?$(?<!ip_addr|ip_address|remote_addr|remote_address)/, looksPostal],
    [
      new RegExp(
        `(?:(?<!${MACHINES}_)(?:^|(?<=_))ip(?:_?v_?[46])?(?:_?addr(?:ess)?)?(?:e?s)?|remote_addr(?:ess)?|forwarded_for)$`,
      ),
      (value) => /^[\d[a-f:][\w.:, [\]]*$/i.test(value) && /[.:]/.test(value),
    ],
  ],
};

/** Last words that describe a thing without being it, also inside a sensitive object. */
const DESCRIPTIVE = list(`
  count type length expires expiry expiration in ttl policy status state usage limit budget used
  remaining arn symbol brand ms size version amount price cost fee balance total rate method methods
  mode enabled required check result reason scope scopes permission permissions alerts controls
  collection provider algorithm format strength flow support supported preference behavior currency
  country funding network object created updated networks source company`);
/** Last words that make a sensitive name harmless, as in `tokenCount` and `passwordChangedAt`. */
const ABOUT = [
  ...DESCRIPTIVE,
  ...list(
    "at name id ids on date time address endpoint url uri link path file dir stdin prompt command cmd",
  ),
];
/** Last words that add nothing to the one before: `ssnNumber`, `authHeader`, `pwdHash`. */
const FILLER = list("number num no code value hash header");
const HARMLESS = /secretar|tokeni[sz]|syntax|bypass/g;
/** Under these names an object is masked whole, because even its property names can be secrets. */
const MASKED_WHOLE = /(?:password|secret|token|credential|cookie|key|auth|^authorization)s?\d*$/;
/** A longer name is not a real field name, and is not worth splitting into words. */
const MAX_GUARDED = 80;

const endsWith = (last: string[]): (name: string) => boolean =>
  wordTest(({ words, word, gap }) => `(?=${words(last)}${gap}$)${word}${gap}$`);
const endsWithAbout = endsWith(ABOUT);
const endsWithDescriptive = endsWith(DESCRIPTIVE);

/** Whether a field only describes the object that it is in. */
export const isDescriptive: (name: string) => boolean = memoize((name) =>
  endsWithDescriptive(name) || /^(?:last_?(?:4|four)|bank_?name)$/i.test(name)
);

/** Whether a field is the id of a card's or an account's record, such as `credit_card_4421486`. */
export function isRecordId(name: string, value: unknown): boolean {
  return /(?:^|_)id$/.test(name) && typeof value === "string" &&
    /^(?:[a-z]{1,20}_){0,2}(?:card|account|method|pm|src)_[A-Za-z\d]{1,32}$/.test(value) &&
    !/\d{9}/.test(value);
}

/** Builds the test for some lists of names. */
export function nameTest(lists: readonly FieldNames[]): NameTest {
  const parts = new RegExp(lists.flatMap((names) => names.parts).join("|"));
  const endsWithPart = new RegExp(`(?:${parts.source}|secretid)s?$`);
  const lastWords = lists.flatMap((names) => names.words);
  const phrases = lists.flatMap((names) => names.phrases ?? []);
  const guarded = lists.flatMap((names) => names.guarded ?? []);
  const isGuarded = new RegExp(guarded.map(([name]) => name.source).join("|") || "[]");
  const hasPhrase = wordTest(({ words, gap }) => words(phrases, gap));
  const hasLastWord = wordTest(({ words, gap }) => {
    const last = words(lastWords.flatMap((word) => [word, `${word}s`]));
    return `${last}${gap}(?:(?:${words(FILLER)}|\\d+(?!\\d))${gap})*$`;
  });

  function byName(name: string): Sensitivity {
    const squashed = squash(name);
    if (phrases.length && (hasPhrase(name) || phrases.includes(squashed))) return "all";
    if (!hasLastWord(name) && !lastWords.includes(squashed)) {
      if (!parts.test(squashed.replace(HARMLESS, ""))) return undefined;
      // The last word is part of the secret's own name in `taxId` and `birthDate`.
      if (endsWithAbout(name) && !endsWithPart.test(squashed)) return undefined;
      if (squashed.includes("tokens") && !parts.test(squashed.replace("tokens", ""))) return "text";
    }
    return MASKED_WHOLE.test(squashed.slice(-40)) ? "all" : "most";
  }

  function byValue(name: string): ValueTest | undefined {
    const snake = name.length <= MAX_GUARDED ? snakeCase(name) : "";
    return isGuarded.test(snake) ? guarded.find(([pattern]) => pattern.test(snake))![1] : undefined;
  }

  return memoize((coloured) => {
    const name = withoutEscapes(coloured);
    return byName(name) ?? byValue(name);
  });
}
