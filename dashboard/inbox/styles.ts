/** The inbox's part of the style sheet. */
export const INBOX_STYLES = `
.inbox { gap: 0; }
.inbox a { display: grid; gap: 3px; padding: 13px 20px; color: inherit; border-top: 1px solid var(--line); }
.inbox a:hover { background: var(--sunk); text-decoration: none; }
.lists { order: 0; flex-wrap: wrap; gap: 0 22px; padding: 0 20px; }
.lists a { gap: 7px; height: 48px; white-space: nowrap; }
.lists span { padding: 0 7px; border-radius: 99px; background: var(--line); color: var(--ink); font-size: 12px; }
.paging { border-top: 1px solid var(--line); }
.preview { display: flex; flex-wrap: wrap; gap: 0 16px; }
.exact { font-size: 12.5px; white-space: nowrap; }
.decided { display: grid; gap: 2px; padding: 12px 14px; border: 1px dashed var(--edge); border-radius: 8px; }
.decided a, #unknown a { text-decoration: underline; }

.arguments { display: grid; grid-template-columns: fit-content(40%) minmax(0, 1fr); gap: 6px 18px; }
.arguments > div { grid-column: 1 / -1; display: grid; grid-template-columns: subgrid; align-items: baseline; }
.arguments dt { font-size: 13px; }
.arguments:not(.items) > .group { display: block; }
.arguments:not(.items) > .group > dt { color: var(--ink); font-weight: 600; }
.arguments:not(.items) > .group > dd { margin: 4px 0 0 2px; padding-left: 12px; border-left: 2px solid var(--line); }
.items { column-gap: 8px; }
.words { white-space: pre-wrap; }
.literal { font-family: var(--mono); font-size: 13.5px; white-space: pre-wrap; color: light-dark(#0b5c73, #86d3e8); }
ins, del { padding: 1px 5px; border-radius: 5px; }
ins { background: light-dark(#fbeab8, #453611); text-decoration: none; font-weight: 650; }
del, del .literal { color: var(--soft); }
:is(ins, del):has(dl, pre) { display: block; }
.scrolls { max-height: 60vh; overflow-y: auto; padding: 12px 14px; border: 1px solid var(--line); border-radius: 8px; }
.scrolls pre { max-height: none; }
.version { display: grid; grid-template-columns: minmax(0, 1fr); gap: 8px; margin-top: 6px; padding: 10px 12px;
  border-radius: 8px; background: var(--sunk); }

.decide details > .decide { margin-block: 8px 14px; }
/* An open editor may hold other arguments than those that Approve would run. */
.decide:has(.editor[open]) .votes { display: none; }

@media (max-width: 760px) {
  .lists { flex-wrap: nowrap; justify-content: space-between; gap: 8px; padding: 0 14px; }
  .lists a { flex-direction: column-reverse; justify-content: flex-end; gap: 2px; height: auto; padding-block: 9px;
    white-space: normal; text-align: center; }
  .inbox a { padding-inline: 14px; }
  .arguments { column-gap: 10px; }
  .decide summary { padding-block: 10px; }
  .decide textarea { font-size: 16px; }
}
`;
