// Replacing an index's rows, reading its source again, and deleting it.

import { call, may, sendFile } from "./api.js";
import { FilePicker } from "./files.js";
import { Mapping, optionsOf, suggestedMapping } from "./mapping.js";
import { go } from "./place.js";
import { advice, useTask } from "./tasks.js";
import { Button, count, html, Progress, useState } from "./ui.js";

const GENERATED_KEY = "_key";

export function Manage({ index, path, onChange }) {
  const [done, setDone] = useState(false);
  const [task, deleting] = [useTask(), useTask()];
  const change = (work) => (setDone(false), task.run(work, () => onChange().then(() => setDone(true))));
  const refresh = (force) => change(() => call("POST", `${path}/refresh`, undefined, { query: { force } }));
  function takeAsItIs() {
    if (confirm(`Replace the ${count(index.rows, "row")} of “${index.name}” by what the source has now, however few?`)) refresh(true);
  }
  function remove() {
    if (confirm(`Delete “${index.name}” with its rows, decisions and stored runs? This cannot be undone.`))
      deleting.run(() => call("DELETE", path), () => go([]));
  }
  const source = html`<h2>Read the source again</h2>
    <div class="actions">
      <${Button} disabled=${task.busy} onClick=${() => refresh(false)}>Refresh<//>
      ${(index.stale || task.error) && html`<${Button} disabled=${task.busy} onClick=${takeAsItIs}>Take it as it is<//>`}
    </div>`;
  return html`<section class="card" hidden=${index.state === "failed"}>
      ${index.sync ? source : html`<${Replace} index=${index} path=${path} busy=${task.busy} onReplace=${change} />`}
      <${Progress} of=${task} label="Building" />
      ${done && html`<p class="notice" role="status">The index now has ${count(index.rows, "row")}.</p>`}
    </section>
    <section class="card" hidden=${!may("admin")}>
      <h2>Delete</h2>
      <${Button} class="danger" disabled=${deleting.busy} onClick=${remove}>Delete this index<//>
      <${Progress} of=${deleting} label="Deleting" />
    </section>`;
}

function Replace({ index, path, busy, onReplace }) {
  const [upload, setUpload] = useState();
  const [mapping, setMapping] = useState();
  const stored = index.stored.filter((name) => name !== GENERATED_KEY);
  const read = (next) => (setUpload(next), setMapping(next && suggestedMapping(stored, next.names)));
  function replace() {
    const { on, map } = optionsOf(mapping);
    const lost = stored.filter((name) => !on.includes(name));
    const needed = [[index.definition.key].flat(), index.definition.columns.map(({ name }) => name)].flat();
    const lacking = lost.filter((name) => needed.includes(name));
    const question = `Replace the ${count(index.rows, "row")} of “${index.name}” by the ${count(upload.rows, "row")} of ${upload.file.name}?`;
    const going = lost.length ? `\n\nThese columns go, with all their values: ${lost.join(", ")}.` : "";
    if (lacking.length) onReplace(() => Promise.reject(advice(`The index needs ${lacking.join(", ")}. Choose which of the file's columns that is.`)));
    else if (confirm(question + going)) onReplace((job) => sendFile("PUT", `${path}/rows`, upload, { map }, job));
  }
  return html`<h2>Replace all rows</h2>
    <p class="muted">Decisions stay, and hold for the new rows that have the same keys.</p>
    <${FilePicker} label="The new reference file" expected=${stored} upload=${upload} onRead=${read} />
    ${upload &&
    html`<${Mapping} mapping=${mapping} names=${upload.names} unused="Not in the file" onChange=${setMapping} />
      <${Button} disabled=${busy} onClick=${replace}>Replace rows<//>`}`;
}
