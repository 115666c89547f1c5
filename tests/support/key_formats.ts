// The formats that gitleaks knows by their shape, as templates. Keys are made from them at run time, so
// that no scanner takes this repository for a leak. `{a32}` is 32 characters of the alphabet `a`.
const [DIGITS, LOWER] = ["0123456789", "abcdefghijklmnopqrstuvwxyz"];
const ALNUM = DIGITS + LOWER + LOWER.toUpperCase();
const ALPHABETS: Record<string, string> = {
  d: DIGITS,
  h: `${DIGITS}abcdef`,
  l: DIGITS + LOWER,
  U: DIGITS + LOWER.toUpperCase(),
  L: ALNUM.slice(10),
  a: ALNUM,
  w: `${ALNUM}_-`,
  e: `${DIGITS + LOWER}=_-`,
  b: `${ALNUM}+/`,
};
const UUID = "{h8}-{h4}-{h4}-{h4}-{h12}";

export const KEY_FORMATS = `
  ops_eyJ{b260} A3-{U6}-{U6}-{U5}-{U5}-{U5}-{U5} p8e-{a32} AGE-SECRET-KEY-1{U58} pat{a14}.{h64} LTAI{a20}
  sk-ant-api03-{w93}AA sk-ant-admin01-{w93}AA AKCp{a69} cmVmd{a59} ATATT3{w186}
  sc_{l12}.{l4}.acc_{l12}.{b60} AKIA{U16} ASIA{U16} ABIA{U16} ACCA{U16} A3T{U17} ABSK{b128}
  bedrock-api-key-{b200} {a3}8Q~{w34} 4b1d{a38} CLOJARS_{l60} v1.0-{h24}-{h146} dapi{h32} dapi{h32}-2
  doo_v1_{h64} dop_v1_{h64} dor_v1_{h64} dp.pt.{a43} duffel_test_{w43} dt0c01.{U24}.{U64} EZAK{a54}
  EZTK{a54} {d15}|{w30} EAAM{a120} EAAC{a120} FLWSECK_TEST-{h12} FLWSECK_TEST-{h32}-X FLWPUBK_TEST-{h32}-X
  fo1_{w43} fm1a_{b120} fm2_{b200} fio-u-{w64} AIza{w35} ghu_{a36} ghs_{a36} gho_{a36} ghp_{a36} ghr_{a36}
  github_pat_{a22}_{a59} glcbt-{a2}_{w20} gldt-{w20} glffct-{w20} glft-{w20} glimt-{w25} glagent-{w50}
  gloas-{w64} glpat-{w20} glpat-{w40}.{l9} glptt-{h40} GR1348941{w20} glrt-{w20} glrt-t1_{w40}.{l9}
  glsoat-{w20} _gitlab_session={l32} eyJrIjoi{a90} glc_{b80} glsa_{a32}_{h8} pat.{w22}.{a24}.{a20}
  sat.{w22}.{a24}.{a20} {a14}.atlasv1.{e67} HRKU-AA{w58} hf_{L34} api_org_{L34} ico-{a32} s-s4t2ud-{h64}
  eyJ{a30}.eyJ{w60}.{w43} ZXlKaGJHY2lPaU{b120} lin_api_{a40} {a6}_{a29}_mmk ntn_{d11}{a35} npm_{a36}
  API-{U26} sk-proj-{w74}T3BlbkFJ{w74} sk-{a20}T3BlbkFJ{a20} sha256~{w43} pplx-{a48} pscale_tkn_{w43}
  pscale_oauth_{w43} pscale_pw_{w43} PMAK-{h24}-{h34} pnu_{a36} pul-{h40} pypi-AgEIcHlwaS5vcmc{w120}
  rdme_{l70} rubygems_{h48} tk-us-{w48} SG.{w22}.{w43} xkeysib-{h64}-{a16} sntrys_eyJpYXQiO{b120}_{b43}
  sntryu_{h64} sm_aat_{a16} sm_pat_{a16} sm_sat_{a16} shippo_live_{h40} shpat_{h32} shpca_{h32}
  shppa_{h32} shpss_{h32} xapp-1-{U11}-{d13}-{h64} xoxb-{d12}-{d13}-{a24} xoxe.xoxp-1-{U164} xoxe-1-{U146}
  xoxs-{d10}-{d10}-{d10}-{h32} xoxa-2-{a24} xoxp-{d11}-{d11}-{d12}-{h32} sgp_{h16}_{h40} sgp_{h40}
  EAAA{w60} sq0atp-{w22} sk_live_{a24} rk_prod_{a99} SK{h32} hvb.{w140} hvs.{w95} s.{a24}
  https://hooks.slack.com/services/{U9}/{U11}/{a24}
  https://acme.webhook.office.com/webhookb2/${UUID}@${UUID}/IncomingWebhook/{h32}/${UUID}
`.trim().split(/\s+/);

/** The shapes of the keys that gitleaks knows only beside their provider's name. */
export const PLAIN_FORMATS = `
  {l14} {l16} {l17} {l20} {l22} {l24} {l26} {l30} {l32} {l40} {l64} {h24} {h32} {h37} {h40} {h64} {e32} {e43}
  {e64} {a24} {a40} {b88} ${UUID} b_{e44} live_{h35} {h32}-us14 00{w40} NRAK-{U27} pk.{l60}.{l22}
`.trim().split(/\s+/);

export function makeKey(format: string, random: () => number): string {
  const draw = (alphabet: string) => alphabet[Math.floor(random() * alphabet.length)];
  return format.replace(
    /\{(\w)(\d+)\}/g,
    (_, kind, length) => Array.from({ length }, () => draw(ALPHABETS[kind])).join(""),
  );
}

const PROSE = [
  "Try KEY and tell me.",
  "It printed (KEY), twice",
  "KEY",
  'I pasted "KEY" there',
  "one\nKEY\ntwo",
];
const NAMED = [
  "ACME_KEY=KEY",
  'export DATADOG_KEY="KEY"',
  "algoliaKey: KEY",
  '{"mailer_key": "KEY"}',
  "const mapsKey = 'KEY';",
];

/** Whether a key is gone: no twelve characters are left of its longest random part. */
function isGone(key: string, text: string): boolean {
  const [longest] = key.split(/[/@]/).sort((a, b) => b.length - a.length);
  return ![longest.slice(-12), longest.slice(-20, -8)].some((part) => text.includes(part));
}

/** The share of seeded keys that `redact` masks, and the formats of those that it misses. */
export function maskedShare(
  kind: "alone" | "named",
  redact: (value: unknown) => unknown,
  random: () => number,
) {
  const [formats, settings] = kind === "alone" ? [KEY_FORMATS, PROSE] : [PLAIN_FORMATS, NAMED];
  const missed: string[] = [];
  const each = kind === "alone" ? 4 : 20;
  for (const format of formats) {
    for (const setting of Array(each).fill(settings).flat()) {
      const key = makeKey(format, random);
      if (!isGone(key, String(redact(setting.replace(/KEY(?![=])/, () => key))))) {
        missed.push(format);
      }
    }
  }
  return { share: 1 - missed.length / (formats.length * settings.length * each), missed };
}
