import { INBOX_STYLES } from "../inbox/styles.ts";

import { LIST_STYLES } from "./list_styles.ts";

/** The one style sheet. It is a module, since a JSR package serves no files. */
export const STYLES = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f6f6f4, #111214); --card: light-dark(#fff, #191b1e);
  --sunk: light-dark(#f4f4f2, #131416); --line: light-dark(#e2e2de, #2c2f34);
  --edge: light-dark(#c4c4be, #454a52); --ink: light-dark(#1b1c1e, #ececea);
  --soft: light-dark(#5d6066, #a2a6ad); --link: light-dark(#1d55c0, #8db4ff);
  --mono: ui-monospace, "SF Mono", "JetBrains Mono", Menlo, Consolas, monospace;
}
.allowed { --tone: light-dark(#13683d, #6fd6a0); --wash: light-dark(#e5f5ec, #14291f); --fill: #3aa571; }
.refused { --tone: light-dark(#ad1f24, #ff9b9b); --wash: light-dark(#fdeaea, #34191b); --fill: #e0484d; }
.failed { --tone: light-dark(#6b35b5, #c9a9f7); --wash: light-dark(#f2ebfc, #261d36); --fill: #9468d8; }
.waiting { --tone: light-dark(#7d4e00, #f3c465); --wash: light-dark(#fdf2d9, #2f2511); --fill: #e2a321; }
.neutral, .running, .unknown { --tone: light-dark(#454c59, #bcc3cf); --wash: light-dark(#eceef1, #24272c); --fill: #8790a0; }
* { box-sizing: border-box; margin: 0; }
body { background: var(--page); color: var(--ink); font: 14px/1.5 Inter, system-ui, sans-serif; }
h1 { font-size: 22px; line-height: 1.25; letter-spacing: -.015em; font-weight: 650; }
h2 { font-size: 15px; font-weight: 620; }
h3 { font-size: 13px; font-weight: 600; }
a { color: var(--link); text-decoration: none; }
a:hover, p a { text-decoration: underline; }
:focus-visible { outline: 2px solid var(--link); outline-offset: 2px; }
bdi, h1, dd, p { overflow-wrap: anywhere; }
time, .figure { font-variant-numeric: tabular-nums; }
code, pre, .mono { font-family: var(--mono); font-size: 12.5px; }
pre { background: var(--sunk); border: 1px solid var(--line); border-radius: 8px; padding: 12px 14px;
  white-space: pre-wrap; overflow-wrap: anywhere; max-height: 60vh; overflow-y: auto; }
.soft, dt, th, label, .who { color: var(--soft); }
.stale main, .stale #chain { filter: grayscale(1); }
.stale #chain .badge { text-decoration: line-through; }
#stale:not(:empty), #alarm p { padding: 10px 16px; text-align: center; }
#stale:not(:empty) { position: fixed; inset: auto 0 0; z-index: 2; background: var(--ink); color: var(--card); font-weight: 560; }
#alarm { position: sticky; top: 0; z-index: 2; }
#alarm p { background: #ad1f24; color: #fff; }
#alarm a { color: inherit; }
.broken header { border-top: 4px solid #e0484d; }
tr[data-check=failed] { background: light-dark(#fdeaea, #34191b); }
.steps { list-style: decimal; padding-left: 20px; }

header { background: var(--card); border-bottom: 1px solid var(--line); }
.bar, main { max-width: 1180px; margin: 0 auto; padding: 0 24px; }
.bar { display: flex; flex-wrap: wrap; align-items: center; gap: 0 28px; }
.brand { display: flex; align-items: center; gap: 9px; height: 56px; font-size: 16px; font-weight: 680; }
.brand svg { width: 22px; }
nav { display: flex; gap: 22px; align-self: stretch; }
nav a { display: flex; align-items: center; color: var(--soft); font-weight: 530; border-block: 2px solid transparent; }
nav a:hover { color: var(--ink); text-decoration: none; }
nav a[aria-current=page] { color: var(--ink); border-bottom-color: #d9622b; }
.session { display: flex; align-items: center; gap: 16px; margin-left: auto; font-size: 13px; }
.chain { font-family: var(--mono); font-size: 12.5px; margin-right: 4px; }
.notice { display: flex; flex-wrap: wrap; justify-content: center; align-items: center; gap: 0 12px;
  padding: 4px 16px; background: light-dark(#fdf2d9, #2f2511); border-bottom: 1px solid var(--line); }
main { padding-block: 28px 56px; }
main, .stack { display: grid; grid-template-columns: minmax(0, 1fr); gap: 18px; align-content: start; }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 12px; padding: 20px;
  display: grid; grid-template-columns: minmax(0, 1fr); gap: 14px; align-content: start; }
.row { display: flex; flex-wrap: wrap; align-items: center; gap: 10px; }
.spread { justify-content: space-between; }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(300px, 100%), 1fr)); gap: 18px; }
.split { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); gap: 18px; align-items: start; }
.narrow { width: min(420px, 100%); margin: 8vh auto 0; padding: 28px; }

button, .button, input, select { font: inherit; color: var(--ink); background: var(--card);
  border: 1px solid var(--edge); border-radius: 8px; padding: 0 13px; height: 36px; }
button, .button { display: inline-flex; align-items: center; justify-content: center; font-weight: 540;
  cursor: pointer; white-space: nowrap; }
[hidden] { display: none !important; }
button:hover, .button:hover { background: var(--sunk); text-decoration: none; }
button.primary { background: var(--ink); border-color: var(--ink); color: var(--card); }
button.refused { color: var(--tone); }
button.quiet { border: 0; background: none; padding: 0 2px; color: var(--link); }
label { display: grid; gap: 4px; font-size: 12.5px; font-weight: 520; }
input, select { width: 100%; min-width: 0; padding: 0 10px; font-size: 14px; font-weight: 400; }
summary { cursor: pointer; color: var(--link); width: fit-content; padding-block: 4px; }
.fields { display: grid; grid-template-columns: repeat(auto-fit, minmax(140px, 1fr)); gap: 12px; align-items: end; }
.wide { grid-template-columns: repeat(auto-fill, minmax(min(240px, 100%), 1fr)); }
details .fields { margin-top: 8px; }
.badge { display: inline-flex; align-items: center; gap: 6px; padding: 1px 9px; border-radius: 99px;
  font-size: 12px; font-weight: 590; white-space: nowrap; color: var(--tone); background: var(--wash); letter-spacing: 0; }
.badge::before, .key::before { content: ""; width: 7px; height: 7px; border-radius: 50%; background: var(--fill); }

.state { padding: 0; gap: 0; overflow: hidden; }
.verdict { display: flex; flex-wrap: wrap; align-items: center; gap: 16px; padding: 24px; background: var(--wash); }
.verdict > svg { flex: none; width: 44px; padding: 10px; border-radius: 50%; background: var(--tone); stroke: var(--wash);
  fill: none; stroke-width: 2.8; stroke-linecap: round; stroke-linejoin: round; }
.verdict .words { flex: 1 1 210px; display: grid; gap: 3px; }
.verdict h1 { color: var(--tone); }
progress { width: min(420px, 100%); accent-color: var(--fill); }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(140px, 1fr)); gap: 16px; padding: 18px 24px; }
dt { font-size: 12.5px; }
.figures dd { font-weight: 570; }
.facts { display: grid; gap: 8px; }
.facts > div { display: grid; grid-template-columns: 118px minmax(0, 1fr); gap: 12px; align-items: baseline; }
.callout { padding: 12px 14px; border-radius: 8px; background: var(--wash); }
.callout strong { color: var(--tone); }

.totals { display: flex; flex-wrap: wrap; gap: 8px 36px; }
.totals a { color: var(--ink); display: grid; }
.key { display: flex; align-items: center; gap: 7px; color: var(--soft); font-size: 12.5px; }
.figure { font-size: 24px; font-weight: 640; letter-spacing: -.02em; line-height: 1.25; }
.chart { display: block; width: 100%; height: 150px; border-bottom: 1px solid var(--edge); }
.chart rect, .meter rect { fill: var(--fill); }
.chart line { stroke: var(--line); stroke-dasharray: 3 4; vector-effect: non-scaling-stroke; }
.axis { font-size: 12px; color: var(--soft); margin-block: 4px; flex-wrap: nowrap; }
ol, ul { list-style: none; padding: 0; display: grid; gap: 11px; }
.meter { display: block; width: 100%; height: 5px; margin-top: 4px; border-radius: 3px; background: var(--wash); }

.table { padding: 0; gap: 0; overflow: hidden; }
.table > p, .table > .row { padding: 14px 20px; }
table { width: 100%; border-collapse: collapse; }
th, td { text-align: left; padding: 9px 10px; border-bottom: 1px solid var(--line); vertical-align: baseline; }
th { font-size: 12px; font-weight: 560; background: var(--sunk); }
:is(th, td):first-child { padding-left: 20px; }
tbody tr:hover { background: var(--sunk); }
td.seq, td.when { white-space: nowrap; }
td.seq a { font-weight: 560; }
td:not(.seq) a { color: inherit; }
.count { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.tools thead td { background: var(--sunk); }
.tools td a { color: var(--link); white-space: nowrap; }
.tools td.name a { white-space: normal; }
.tag { display: inline-block; margin-block: 2px; padding: 1px 8px; border: 1px solid var(--edge); border-radius: 6px; font-size: 12px; }
.label { border-color: transparent; color: light-dark(#6b35b5, #c9a9f7); background: light-dark(#f2ebfc, #261d36); }
.confirm { width: min(760px, 100%); margin-inline: auto; }
.confirm h2 { padding-top: 16px; border-top: 1px solid var(--line); }
.list td.why .sentence bdi { display: inline; white-space: normal; }
td:has(.sentence) { max-width: 420px; }
.trial { border-style: dashed; color: var(--soft); }
.timeline { gap: 0; }
.timeline li { position: relative; padding: 0 0 18px 26px; }
.timeline li::before { content: ""; position: absolute; left: 5px; top: 8px; bottom: -8px; width: 2px; background: var(--line); }
.timeline li::after { content: ""; position: absolute; left: 0; top: 5px; width: 12px; height: 12px; border-radius: 50%; background: var(--fill); }
.timeline li[aria-current=true]::after { box-shadow: 0 0 0 4px var(--wash); }
.timeline li:last-child { padding-bottom: 0; }
.timeline li:last-child::before { display: none; }
.decide { display: grid; grid-template-columns: minmax(0, 1fr); gap: 12px; }
/* A click in a page's first moment could be the rest of a double click, so every button ignores it.
   On the page of a request or a held key, which has #heading, links and disclosures ignore it too. */
button, body:has(#heading) :is(a, summary) { animation: arm .7s; }
.decide button { --unarmed: .6; }
@keyframes arm { from, to { pointer-events: none; opacity: var(--unarmed, 1); } }
textarea { font: 12.5px/1.5 var(--mono); color: var(--ink); background: var(--card); border: 1px solid var(--edge);
  border-radius: 8px; padding: 10px; width: 100%; }
.search { align-items: end; }
.choices { gap: 8px 24px; }
.grow { flex: 1 1 200px; }

@media (max-width: 760px) {
  .bar, main { padding-inline: 14px; }
  main { padding-top: 18px; }
  nav { order: 3; flex-wrap: wrap; gap: 0 13px; width: 100%; font-size: 13px; }
  nav a { height: 44px; }
  .bar { gap: 0 12px; }
  .session { gap: 2px 10px; flex-wrap: wrap; justify-content: end; }
  thead, td:empty { display: none; }
  .card:not(.state, .table), .verdict, .figures { padding: 16px; }
  .split { grid-template-columns: minmax(0, 1fr); }
  .totals { display: grid; grid-template-columns: 1fr 1fr; }
  input, select { font-size: 16px; }
  .decide button { flex: 1; height: 46px; }
  tr { display: flex; flex-wrap: wrap; align-items: baseline; gap: 3px 8px; padding: 12px 16px; border-bottom: 1px solid var(--line); }
  td, td:first-child { padding: 0; border: 0; }
  td.seq a { display: inline-block; min-width: 24px; line-height: 24px; }
  td.tool { order: 1; font-weight: 580; flex: 1 1 45%; }
  td.outcome { order: 2; }
  td.actor { order: 3; width: 100%; }
  td.why { order: 4; width: 100%; }
  td.name, td.gates { width: 100%; }
  td.count { margin-right: 8px; }
  td.count::before { content: attr(data-label) " "; color: var(--soft); }
  td.when { order: 5; width: 100%; font-size: 12.5px; }
}
${LIST_STYLES}${INBOX_STYLES}`;
