// The list of indexes, and the page of one.

import { get, indexPath, may } from "./api.js";
import { Decisions } from "./decisions.js";
import { Definition } from "./definition.js";
import { Entities } from "./entities.js";
import { Manage } from "./manage.js";
import { MatchFile } from "./match.js";
import { link } from "./place.js";
import { Queue } from "./queue.js";
import { Search } from "./search.js";
import { useLoaded } from "./tasks.js";
import { Badge, count, html, Loaded, number, Table, when } from "./ui.js";
import { inPageWords } from "./words.js";

const SYNC = { triggers: "followed by triggers", poll: "polled", manual: "refreshed by hand" };
const TABS = {
  match: ["Match a file", MatchFile],
  queue: ["Review queue", Queue],
  entities: ["Entities", Entities, (index) => index.resolved],
  search: ["Search", (about) => html`<section class="card"><${Search} ...${about} /></section>`],
  decisions: ["Decisions", Decisions],
  definition: ["Definition", Definition],
  manage: ["Manage", Manage, () => may("write")],
};

const columnsOf = (index) => index.definition.columns.map((column) => column.name);
export const aboutIndex = (index) => ({ index, path: indexPath(index.name), columns: columnsOf(index) });

function origin({ definition: { source }, sync }) {
  return source ? `${source.table ?? source.query} in ${source.connection}, ${SYNC[sync]}` : "Uploaded rows";
}

function State({ index }) {
  if (index.state === "failed") return html`<${Badge} kind="failed">Cannot be opened<//>`;
  if (index.stale) return html`<${Badge} kind="review">Stale<//>`;
  return html`<${Badge} kind="match">${index.sync && index.sync !== "manual" ? "In sync" : "Ready"}<//>`;
}

export const Staleness = ({ index }) =>
  index.stale &&
  html`<p class="notice">
    ${inPageWords(index.stale_reason)} ${index.synced_at && ` Until then, the rows of ${when(index.synced_at)} answer.`}
  </p>`;

// Unlike the call for one index, this also tells of those that cannot be opened.
const listIndexes = async (job) => (await get("v1/indexes", {}, job)).indexes;

export function IndexList() {
  const loaded = useLoaded(listIndexes, [], { polled: true });
  const line = (index) => [
    html`<a href=${link(["indexes", index.name])}><strong>${index.name}</strong></a>`,
    number(index.rows),
    columnsOf(index).join(", "),
    html`${origin(index)}${index.synced_at && html`<small>As of ${when(index.synced_at)}</small>`}`,
    html`<${State} index=${index} />${index.stale && html`<small>${inPageWords(index.stale_reason)}</small>`}`,
  ];
  function show(indexes) {
    if (indexes.length)
      return html`<section class="card"><${Table} head=${["Name", "Rows", "Compares", "Source", "State"]} lines=${indexes.map(line)} /></section>`;
    if (!may("admin")) return html`<p class="card empty muted">There is no index for this key yet.</p>`;
    return html`<section class="card empty">
      <h2>Start with the list that you trust</h2>
      <p class="muted">Make an index of your customers, suppliers or products. Then match any other file against it.</p>
      <a class="button" href="#/new">Choose a file</a>
    </section>`;
  }
  return html`<div class="heading">
      <h1>Indexes</h1>
      ${may("admin") && html`<a class="button primary" href="#/new">New index</a>`}
    </div>
    <${Loaded} of=${loaded} show=${show} />`;
}

export function IndexPage({ name, tab, params }) {
  const loaded = useLoaded(listIndexes, [], { polled: true });
  function show(indexes) {
    const index = indexes.find((each) => each.name === name);
    if (!index) return html`<p class="problem" role="alert">There is no index “${name}”.</p>`;
    const tabs = Object.entries(TABS).filter(([id, [, , isOffered]]) => (index.state === "failed" ? id === "manage" : !isOffered || isOffered(index)));
    const [shown, [, Tab]] = tabs.find(([id]) => id === tab) ?? tabs[0];
    return html`<div class="heading">
        <h1>${name}</h1>
        <${State} index=${index} />
        <span class="muted">${count(index.rows, "row")} · ${origin(index)}</span>
      </div>
      <${Staleness} index=${index} />
      <div class="tabs">
        ${tabs.map(([id, [label]]) => html`<a href=${link(["indexes", name, id])} aria-current=${id === shown}>${label}</a>`)}
      </div>
      <${Tab} ...${aboutIndex(index)} params=${params} onChange=${loaded.reload} />`;
  }
  return html`<${Loaded} of=${loaded} show=${show} />`;
}
