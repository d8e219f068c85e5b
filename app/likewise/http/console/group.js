// Finding the duplicates within one file.

import { readTable, sendFile } from "./api.js";
import { ColumnPicker, compared } from "./columns.js";
import { Differences, Meter } from "./differences.js";
import { Download, FilePicker, freePrefix } from "./files.js";
import { Histogram } from "./histogram.js";
import { Badge, count, html, number, PagedTable, Problem, Progress, short, useState, useTask } from "./ui.js";

export function GroupFile() {
  const [upload, setUpload] = useState();
  const [ticked, setTicked] = useState(new Map());
  const [result, setResult] = useState();
  const task = useTask();

  function read(next) {
    task.cancel();
    setUpload(next);
    setTicked(new Map());
    setResult(null);
  }
  const group = (least) =>
    task.run(async (job) => {
      if (!ticked.size) throw new Error("Tick at least one column to compare.");
      const prefix = freePrefix(upload.names);
      const query = { columns: compared(upload.columns, ticked), output_prefix: prefix, min_similarity: least ? least / 100 : undefined };
      const file = await sendFile("POST", "v1/group", upload, { query: { ...query, raw: true }, accept: "text/csv", ...job });
      setResult({ query, least, ...groupsOf(await readTable(file), prefix, query.columns) });
    });

  return html`<h1>Group a file</h1>
    <p class="lead">Find the rows of one file that stand for the same thing. Nothing is kept.</p>
    <section class="card">
      <${FilePicker} label="The file to group" upload=${upload} onRead=${read} />
      ${upload &&
      !result &&
      html`<${ColumnPicker} columns=${upload.columns} ticked=${ticked} onTick=${setTicked} />
        <button class="primary" disabled=${task.busy} onClick=${() => group(0)}>Group ${count(upload.rows, "row")}</button>`}
      <${Progress} of=${task} label="Grouping" /><${Problem} of=${task} />
    </section>
    ${result && html`<${Groups} ...${result} upload=${upload} onRegroup=${group} onClose=${() => setResult(null)} />`}`;
}

// The rows of every group that has several, each group's representative first.
function groupsOf({ names, rows }, prefix, columns) {
  const [out, score] = ["_key_out", "_score"].map((name) => names.lastIndexOf(prefix + name));
  const shown = columns.map(({ name }) => names.indexOf(name));
  const all = rows.map((row, at) => ({ number: at + 1, score: Number(row[score]), values: shown.map((column) => row[column]) }));
  const members = new Map();
  rows.forEach((row, at) => {
    const lead = (all[at].lead = all[row[out] - 1]);
    if (lead !== all[at]) (members.get(lead) ?? members.set(lead, [lead]).get(lead)).push(all[at]);
  });
  const lines = [...members.values()].flat();
  return { lines, scores: lines.filter((line) => line.lead !== line).map((line) => line.score) };
}

function Groups({ upload, query, least, lines, scores, onRegroup, onClose }) {
  const [threshold, setThreshold] = useState(least);
  const below = (score) => score < threshold / 100;
  const row = (line) =>
    html`<tr class=${line.lead === line ? "" : "below"}>
      <td class="muted">${number(line.number)}</td>
      ${line.values.map((value, at) => html`<td><${Differences} value=${value} from=${line.lead.values[at]} /></td>`)}
      <td>${line.lead === line ? html`<${Badge} kind="match">Representative<//>` : html`<${Meter} value=${line.score} />`}</td>
    </tr>`;
  return html`<section class="card">
      <div class="heading">
        <h2>Groups</h2>
        <button class="quiet" onClick=${onClose}>Compare other columns</button>
        <${Download} path="v1/group" upload=${upload} query=${query} suffix="grouped" />
      </div>
      <div class="summary">
        <div class="totals">
          <p class="match"><b>${number(upload.rows - scores.length)}</b> Distinct</p>
          <p class="review"><b>${number(scores.length)}</b> Duplicates</p>
        </div>
        <div>
          <${Histogram}
            label="Least similarity in a group"
            scores=${scores}
            kinds=${["review", "no_match"]}
            kindOf=${(at) => (below(scores[at]) ? "no_match" : "review")}
            threshold=${threshold}
            onMove=${setThreshold}
          />
          <p class="muted" role="status">
            ${threshold
              ? `Less than ${threshold}% similar to the representative: ${count(scores.filter(below).length, "duplicate")}. `
              : "How similar the duplicates are to their representatives. Drag to set a minimum. "}
            ${threshold !== least && html`<button class="quiet" onClick=${() => onRegroup(threshold)}>Group again</button>`}
          </p>
        </div>
      </div>
    </section>
    <section class="card">
      <${PagedTable} head=${["Row", ...query.columns.map(({ name }) => name), "Similarity"]} items=${lines} row=${row} />
    </section>`;
}
