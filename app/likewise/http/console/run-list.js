// The stored runs of this key: those of one index or, with none, the grouped files.

import { get, remove } from "./api.js";
import { link } from "./place.js";
import { useLoaded, useTask } from "./tasks.js";
import { Button, html, number, Problem, Table, when } from "./ui.js";

export const titleOf = (run) => run.title || "Untitled";

export function RunList({ index = null }) {
  const loaded = useLoaded(async (job) => (await get("v1/runs", { index }, job)).runs.filter((run) => run.index === index), [], { polled: true });
  const task = useTask();
  function drop(run) {
    const fate = index ? "The index keeps the decisions." : "Its corrections go too.";
    if (confirm(`Delete ${titleOf(run)} from the service? ${fate}`)) task.run(() => remove(`v1/runs/${run.id}`), loaded.reload);
  }
  const line = (run) => [
    html`<a href=${link(["runs", run.id])}><strong>${titleOf(run)}</strong></a>`,
    number(run.rows),
    when(run.created_at),
    html`<${Button} class="quiet" onClick=${() => drop(run)}>Delete<//>`,
  ];
  return html`<${Problem} of=${loaded} />
    ${loaded.value?.length > 0 &&
    html`<section class="card">
      <h2>Stored runs</h2>
      <${Problem} of=${task} />
      <${Table} head=${["File", "Rows", "Stored", ""]} lines=${loaded.value.map(line)} />
    </section>`}`;
}
