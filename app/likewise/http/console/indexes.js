// The list of indexes, and the page of one.

import { call, indexPath, may, sendFile } from "./api.js";
import { Decisions } from "./decisions.js";
import { FilePicker } from "./files.js";
import { MatchFile } from "./match.js";
import { Search } from "./search.js";
import { Badge, count, html, number, Problem, Tabs, useEffect, useLoaded, useState, useTask, when } from "./ui.js";

const SYNC = { triggers: "followed by triggers", poll: "polled", manual: "refreshed by hand" };
const TABS = { match: "Match a file", search: "Search", decisions: "Decisions" };

// The indexes, asked for again every few seconds, since a source may fall behind.
function useIndexes() {
  const loaded = useLoaded((job) => call("GET", "v1/indexes", undefined, job), []);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || loaded.reload(), 5000);
    return () => clearInterval(timer);
  }, []);
  return { ...loaded, indexes: loaded.value?.indexes };
}

const columnsOf = (index) => index.definition.columns.map((column) => column.name);

function origin({ definition: { source }, sync }) {
  return source ? `${source.table ?? source.query} in ${source.connection}, ${SYNC[sync]}` : "Uploaded rows";
}

function State({ index }) {
  if (index.state === "failed") return html`<${Badge} kind="failed">Cannot be opened<//>`;
  if (index.stale) return html`<${Badge} kind="review">Stale<//>`;
  return html`<${Badge} kind="match">${index.sync && index.sync !== "manual" ? "In sync" : "Ready"}<//>`;
}

export function IndexList() {
  const { indexes, ...loaded } = useIndexes();
  const row = (index) =>
    html`<tr>
      <td><a href="#/indexes/${encodeURIComponent(index.name)}"><strong>${index.name}</strong></a></td>
      <td class="number">${number(index.rows)}</td>
      <td>${columnsOf(index).join(", ")}</td>
      <td>${origin(index)}${index.synced_at && html`<small>As of ${when(index.synced_at)}</small>`}</td>
      <td><${State} index=${index} />${index.stale && html`<small>${index.stale_reason}</small>`}</td>
    </tr>`;
  return html`<div class="heading">
      <h1>Indexes</h1>
      ${may("admin") && html`<a class="button primary" href="#/new">New index</a>`}
    </div>
    <${Problem} of=${loaded} />
    ${indexes?.length > 0 &&
    html`<section class="card scroll">
      <table>
        <thead><tr><th>Name</th><th class="number">Rows</th><th>Compares</th><th>Source</th><th>State</th></tr></thead>
        <tbody>${indexes.map(row)}</tbody>
      </table>
    </section>`}
    ${indexes?.length === 0 && !may("admin") && html`<p class="card empty muted">There is no index for this key yet.</p>`}
    ${indexes?.length === 0 &&
    may("admin") &&
    html`<section class="card empty">
      <h2>Start with the list that you trust</h2>
      <p class="muted">Make an index of your customers, suppliers or products. Then match any other file against it.</p>
      <a class="button" href="#/new">Choose a file</a>
    </section>`}`;
}

export function IndexPage({ name }) {
  const { indexes, ...loaded } = useIndexes();
  const [chosen, setTab] = useState("match");
  const index = indexes?.find((each) => each.name === name);
  if (!index) return html`<${Problem} of=${indexes ? { error: `There is no index “${name}”.` } : loaded} />`;
  const tab = index.state === "failed" && may("admin") ? "manage" : chosen;
  const about = { index, path: indexPath(name), columns: columnsOf(index) };
  return html`<div class="heading">
      <h1>${name}</h1>
      <${State} index=${index} />
      <span class="muted">${count(index.rows, "row")} · ${origin(index)}</span>
    </div>
    <${Problem} of=${loaded} />
    ${index.stale && html`<p class="notice">${index.stale_reason} Until then, the rows of ${when(index.synced_at)} answer.</p>`}
    <${Tabs} tabs=${may("write") ? { ...TABS, manage: "Manage" } : TABS} chosen=${tab} onChoose=${setTab} />
    <div hidden=${tab !== "match"}><${MatchFile} ...${about} shown=${tab === "match"} /></div>
    ${tab === "search" && html`<${Search} ...${about} />`}
    ${tab === "decisions" && html`<${Decisions} ...${about} />`}
    ${tab === "manage" && html`<${Manage} ...${about} onChange=${loaded.reload} />`}`;
}

function Manage({ index, path, columns, onChange }) {
  const [upload, setUpload] = useState();
  const [done, setDone] = useState(false);
  const task = useTask();
  const change = (work) => () =>
    task.run(async () => {
      setDone(false);
      await work();
      await onChange();
      setDone(true);
    });
  function remove() {
    if (confirm(`Delete “${index.name}” with its rows and decisions? This cannot be undone.`))
      task.run(() => call("DELETE", path).then(() => (location.hash = "#/")));
  }
  return html`<${Problem} of=${task} />
    ${done && html`<p class="notice" role="status">The index now has ${count(index.rows, "row")}.</p>`}
    <section class="card">
      ${index.sync
        ? html`<h2>Read the source again</h2>
            <button disabled=${task.busy} onClick=${change(() => call("POST", `${path}/refresh`))}>Refresh</button>`
        : html`<h2>Replace all rows</h2>
            <p class="muted">Decisions stay, and hold for the new rows that have the same keys.</p>
            <${FilePicker} label="The new reference file" expected=${columns} upload=${upload} onRead=${setUpload} />
            ${upload &&
            html`<button disabled=${task.busy} onClick=${change(() => sendFile("PUT", `${path}/rows`, upload))}>Replace rows</button>`}`}
    </section>
    <section class="card" hidden=${!may("admin")}>
      <h2>Delete</h2>
      <button class="danger" disabled=${task.busy} onClick=${remove}>Delete this index</button>
    </section>`;
}
