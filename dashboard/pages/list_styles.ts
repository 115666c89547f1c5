/** The styles of the lists, their filters and the chart's links. */
export const LIST_STYLES = `
.find input { flex: 1 1 0; width: 0; }
.chips { display: flex; flex-wrap: wrap; gap: 8px; }
.chip { display: inline-flex; align-items: center; gap: 6px; min-height: 28px; max-width: 100%; padding: 0 11px;
  border: 1px dashed var(--edge); border-radius: 99px; font-size: 12.5px; font-weight: 540; color: var(--soft); white-space: nowrap; }
.chip:hover { text-decoration: none; color: var(--ink); }
.chip.set, .chip[aria-current=true] { border-style: solid; background: var(--card); }
.chip[aria-current=true], .chip strong { color: var(--link); }
.chip strong { min-width: 0; overflow: hidden; text-overflow: ellipsis; }
.chip.plain { border: 0; padding: 0 4px; color: var(--link); }
.filters { display: grid; grid-template-columns: minmax(0, 1fr); gap: 8px; }
.filters form { margin-top: 8px; }
.to-filters { display: none; }
.list tr { position: relative; }
.list a.open::after { content: ""; position: absolute; inset: 0; }
.list a.open:hover { text-decoration: none; }
.list td.count a { position: relative; display: inline-block; min-width: 24px; line-height: 24px; }
.list :is(.tool, .actor, .why, .name) bdi { display: inline-block; max-width: 26ch; overflow: hidden;
  text-overflow: ellipsis; white-space: nowrap; vertical-align: bottom; }
.list :is(.tool, .name) bdi { max-width: 36ch; }
.list td.outcome .soft { display: block; font-size: 12.5px; }
.list td.actor { white-space: nowrap; }
.list td.tool { font-weight: 580; }
.chart a .whole { fill: transparent; }
.chart a:is(:hover, :focus-visible) .whole { fill: #8882; }
.steps pre { margin-top: 6px; }
@media (max-width: 760px) {
  .filters { order: 1; }
  .to-filters { display: inline-flex; }
  .list td, .list td.actor { max-width: 100%; white-space: normal; }
  .list td.tool { flex: 1 1 auto; }
  .list td :is(bdi, .soft) { max-width: 100% !important; }
  .list td.when { width: auto; flex: 1; }
  .list td.seq { order: 6; font-size: 12.5px; }
}
`;
