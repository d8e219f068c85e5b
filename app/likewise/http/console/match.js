// Matching a file against an index.

import { may, readTable, sendFile } from "./api.js";
import { Differences, Meter } from "./differences.js";
import { Download, FilePicker, freePrefix } from "./files.js";
import { Histogram } from "./histogram.js";
import { Review } from "./review.js";
import { Badge, count, DECISIONS, html, number, PagedTable, Problem, Progress, short, useMemo, useState, useTask } from "./ui.js";

const USUAL = 90;
// In percent. The file is matched at the lowest threshold, so its `match` rows are all those that any threshold can
// accept, and the page can tell each row's side without asking again.
const LEAST = 51;

const fold = (name) => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

export function MatchFile({ index, path, columns, shown }) {
  const [upload, setUpload] = useState();
  const [sources, setSources] = useState([]);
  const [result, setResult] = useState();
  const task = useTask();
  const on = columns.filter((_, at) => sources[at]);

  function read(next) {
    task.cancel();
    setUpload(next);
    const like = (name) => next.names.find((own) => own === name) ?? next.names.find((own) => fold(own) === fold(name));
    if (next) setSources(columns.map((name) => like(name) ?? ""));
  }
  const match = () =>
    task.run(async (job) => {
      const used = sources.filter(Boolean);
      if (!used.length) throw new Error("Choose at least one of the file's columns to compare.");
      if (new Set(used).size < used.length) throw new Error("One of the file's columns is chosen twice. Use each once.");
      const prefix = freePrefix(upload.names);
      const query = { on, map: Object.fromEntries(used.map((name, at) => [name, on[at]])), output_prefix: prefix };
      const first = { ...query, raw: true, accept: { confidence: LEAST / 100 } };
      const file = await sendFile("POST", `${path}/fuzzy-lookup`, upload, { query: first, accept: "text/csv", ...job });
      setResult({ query, lines: linesOf(await readTable(file), prefix, used, on, [index.definition.key].flat()) });
    });

  if (result) {
    const close = () => (setResult(null), setUpload(null));
    return html`<${Result} ...${result} path=${path} upload=${upload} shown=${shown} onClose=${close} />`;
  }
  return html`<section class="card">
      <${FilePicker} label="The file to match" expected=${columns} upload=${upload} onRead=${read} />
    </section>
    ${upload &&
    html`<section class="card">
      <h2>Which of the file's columns is which?</h2>
      <div class="fields">
        ${columns.map(
          (name, at) =>
            html`<label>
              ${name}
              <select value=${sources[at]} onChange=${(event) => setSources(sources.with(at, event.target.value))}>
                <option value="">Do not compare</option>
                ${upload.names.map((own) => html`<option value=${own}>${short(own, 60)}</option>`)}
              </select>
            </label>`,
        )}
        <button class="primary" disabled=${task.busy} onClick=${match}>Match ${count(upload.rows, "row")}</button>
      </div>
      <${Progress} of=${task} label="Matching" /><${Problem} of=${task} />
    </section>`}`;
}

// Lines with the same values share one `input`, and are reviewed together.
function linesOf({ names, rows }, prefix, used, on, key) {
  const added = (name) => names.lastIndexOf(prefix + name);
  const [decision, confidence] = [added("_Decision"), added("_Confidence")];
  const given = used.map((name) => names.indexOf(name));
  const [stored, keyed] = [on, key].map((list) => list.map((name) => added(`match_${name}`)));
  const inputs = new Map();
  return rows.map((row, at) => {
    const values = given.map((column) => row[column]);
    const id = JSON.stringify(values);
    if (!inputs.has(id)) inputs.set(id, { values, rows: 0, first: at + 1 });
    inputs.get(id).rows++;
    return {
      number: at + 1,
      input: inputs.get(id),
      decision: row[decision],
      confidence: Number(row[confidence]),
      key: keyed.map((column) => row[column]).join(", "),
      found: stored.map((column) => row[column]),
    };
  });
}

function Result({ path, upload, query, lines: matched, shown, onClose }) {
  const [threshold, setThreshold] = useState(USUAL);
  const [settled, setSettled] = useState(new Map());
  const [filter, setFilter] = useState(null);
  const [queue, setQueue] = useState(null);

  const lines = useMemo(
    () => matched.map((line) => (settled.has(line.input) ? { ...line, ...settled.get(line.input) } : line)),
    [settled],
  );
  const scores = useMemo(() => lines.map((line) => line.confidence), [lines]);
  const sideAt = (least, line) => (line.decision === "match" && line.confidence < least / 100 ? "review" : line.decision);
  const side = (line) => sideAt(threshold, line);
  const sides = { match: [], review: [], no_match: [] };
  let moved = 0;
  for (const line of lines) {
    sides[side(line)].push(line);
    moved += side(line) !== sideAt(USUAL, line);
  }
  const accept = { confidence: threshold / 100 };
  const change = threshold > USUAL ? "from match to review" : "from review to match";

  const row = (line) =>
    html`<tr>
      <td class="muted">${number(line.number)}</td>
      <td><${Badge} kind=${side(line)} /></td>
      ${line.input.values.map(
        (value, at) =>
          html`<td>
            <div>${short(value) || html`<span class="muted">–</span>`}</div>
            ${line.decision !== "no_match" && html`<small><${Differences} value=${line.found[at]} from=${value} /></small>`}
          </td>`,
      )}
      <td>${side(line) === "match" && short(line.key)}</td>
      <td>${line.decision !== "no_match" && html`<${Meter} value=${line.confidence} />`}</td>
    </tr>`;

  return html`<section class="card">
      <div class="heading">
        <h2>${upload.file.name}</h2>
        <span class="muted">${count(lines.length, "row")}</span>
        <button class="quiet" onClick=${onClose}>Match another file</button>
        <${Download} path="${path}/fuzzy-lookup" upload=${upload} query=${{ ...query, accept }} suffix="matched" />
      </div>
      <div class="summary">
        <div class="totals">
          ${Object.entries(DECISIONS).map(
            ([kind, label]) =>
              html`<button class=${kind} aria-pressed=${filter === kind} onClick=${() => (setQueue(null), setFilter(filter === kind ? null : kind))}>
                <b>${number(sides[kind].length)}</b> ${label}
              </button>`,
          )}
        </div>
        <div>
          <${Histogram}
            label="Confidence needed for a match"
            scores=${scores}
            kinds=${Object.keys(DECISIONS)}
            kindOf=${(at) => side(lines[at])}
            threshold=${threshold}
            least=${LEAST}
            onMove=${(next) => (setQueue(null), setThreshold(next))}
          />
          <p class="muted" role="status">
            A match needs a confidence of <strong>${threshold}%</strong>.${" "}
            ${threshold === USUAL ? "Drag to change that." : `Against the usual ${USUAL}%, that moves ${count(moved, "row")} ${change}.`}
          </p>
        </div>
      </div>
    </section>
    ${queue
      ? html`<${Review}
          path=${path}
          on=${query.on}
          accept=${accept}
          queue=${queue}
          settled=${settled}
          active=${shown}
          onSettle=${setSettled}
          onClose=${() => setQueue(null)}
        />`
      : html`<section class="card">
          <div class="heading">
            <h2>${filter ? DECISIONS[filter] : "All rows"}</h2>
            <span class="muted">Below each value is that of the best candidate.</span>
            ${sides.review.length > 0 && !may("write") && html`<span class="muted">Reviewing needs a key that may write.</span>`}
            ${sides.review.length > 0 &&
            may("write") &&
            html`<button class="primary" onClick=${() => setQueue([...new Set(sides.review.map((line) => line.input))])}>
              Review ${count(sides.review.length, "row")}
            </button>`}
          </div>
          <${PagedTable} key=${filter} head=${["Row", "Decision", ...query.on, "Key", "Confidence"]} items=${sides[filter] ?? lines} row=${row} />
        </section>`}`;
}
