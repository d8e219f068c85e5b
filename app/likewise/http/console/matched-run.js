// A stored run that is matched against an index.

import { get, indexPath, may } from "./api.js";
import { Differences, Meter } from "./differences.js";
import { Download, stem } from "./files.js";
import { Threshold } from "./histogram.js";
import { aboutIndex, Staleness } from "./indexes.js";
import { mappingOf } from "./mapping.js";
import { lookupOptions, MatchMapping } from "./match.js";
import { go, link, linkWith, setParams } from "./place.js";
import { Learning, MOST_CANDIDATES, Review } from "./review.js";
import { titleOf } from "./run-list.js";
import { useLoaded } from "./tasks.js";
import { Badge, Button, count, DECISIONS, Empty, Filter, html, keyText, Loaded, number } from "./ui.js";
import { PAGE, Pager, Progress, short, startOf, Table, Totals, useState } from "./ui.js";

export function MatchedRun(page) {
  const { run, path, view, params, changing, change } = page;
  const index = useLoaded((job) => get(indexPath(run.index), {}, job), [], { polled: true });
  const { counts } = run;
  function show(status) {
    const about = aboutIndex(status);
    if (run.error || view === "columns") return html`<${Columns} ...${page} columns=${about.columns} />`;
    return html`<${Staleness} index=${status} />
      <section class="card">
        <div class="summary">
          <div>
            <${Totals}
              totals=${Object.entries(DECISIONS).map(([kind, label]) => [kind, counts[kind], label])}
              chosen=${params.show}
              onChoose=${(kind) => go(["runs", run.id], { show: kind })}
            />
            <${Learning} decided=${counts.decided} settled=${counts.settled} index=${status} />
          </div>
          <${Threshold}
            label="Confidence needed for a match"
            bins=${run.histogram}
            threshold=${run.options.accept.confidence}
            least=${50}
            busy=${changing.busy}
            onMove=${change && ((confidence) => change(() => ({ accept: { confidence } })))}
          />
        </div>
        <${Progress} of=${changing} label="Matching" />
      </section>
      ${view === "review" || params.row ? html`<${RunReview} key=${view} ...${page} about=${about} />` : html`<${Rows} ...${page} />`}`;
  }
  return html`<div class="heading">
      <h1><a href=${link(["indexes", run.index])}>${run.index}</a> / ${titleOf(run)}</h1>
      <span class="muted">${count(run.rows, "row")}</span>
      ${change && html`<a href=${link(["runs", run.id, "columns"])}>Change columns</a>`}
      ${!run.error && html`<${Download} path="${path}/rows" name="${stem(titleOf(run))}-matched" isRun />`}
    </div>
    <${Loaded} of=${index} show=${show} />`;
}

function Columns({ run, columns, changing, change }) {
  const [mapping, setMapping] = useState(mappingOf(run.options, columns, run.columns));
  const apply = () => change(() => lookupOptions(mapping), () => go(["runs", run.id]));
  return html`${run.error && html`<p class="notice">The index no longer fits this run. ${run.error}</p>`}
    <section class="card">
      <${MatchMapping} mapping=${mapping} names=${run.columns} onChange=${setMapping} />
      <div class="actions">
        <${Button} class="primary" disabled=${!change || changing.busy} onClick=${apply}>Match again<//>
        ${!run.error && html`<a href=${link(["runs", run.id])}>Back to the rows</a>`}
      </div>
      <${Progress} of=${changing} label="Matching" />
    </section>`;
}

function Rows({ run, path, params }) {
  const query = { decision: params.show, search: params.search, offset: startOf(params), limit: PAGE };
  const loaded = useLoaded((job) => get(`${path}/rows`, query, job), [query, run.options, run.counts], { polled: true });
  function show({ total, on, rows }) {
    const line = ({ number: at, input, decision, decided, candidates }) => {
      const best = decision !== "no_match" && candidates[0];
      return [
        html`<a href=${linkWith({ row: at })} aria-label="Open row ${at}">Row ${number(at)}</a>`,
        html`<${Badge} kind=${decision} />${decided && html`<small>${decided.by ? `By ${decided.by}` : "Decided"}</small>`}`,
        ...on.map(
          (name) =>
            html`<div>${short(input[name]) || html`<span class="muted">–</span>`}</div>
              ${best && html`<small><${Differences} value=${best.row[name]} from=${input[name]} /></small>`}`,
        ),
        decision === "match" && keyText(best.key),
        best && html`<${Meter} value=${best.confidence} />`,
      ];
    };
    return html`${rows.length ? html`<${Table} head=${["", "Decision", ...on, "Key", "Confidence"]} lines=${rows.map(line)} />` : html`<${Empty}>No such rows.<//>`}
      <${Pager} start=${query.offset} total=${total} />`;
  }
  const doubtful = run.counts.review;
  return html`<section class="card">
    <div class="heading">
      <h2>${DECISIONS[params.show] ?? "All rows"}</h2>
      <${Filter} key=${params.show} label="Find a row" params=${params} />
      <span class="muted">Below each value is that of the best candidate.</span>
      ${doubtful > 0 &&
      (may("write")
        ? html`<a class="button primary" href=${link(["runs", run.id, "review"])}>Review ${count(doubtful, "row")}</a>`
        : html`<span class="muted">Reviewing needs a key that may write.</span>`)}
    </div>
    <${Loaded} of=${loaded} show=${show} />
  </section>`;
}

// One row that was opened or, in the view `review`, the doubtful ones in turn.
function RunReview({ run, path, view, params, about, reload }) {
  const shown = { limit: 1, candidates: MOST_CANDIDATES, explain: true };
  async function load({ id, skip }, job) {
    const { on, map, rows } = await (id ? get(`${path}/rows`, { ...shown, offset: id - 1 }, job) : get(`${path}/reviews`, { ...shown, skip }, job));
    if (!rows.length) return null;
    const [{ number: at, row, input, seen = 1, ...rest }] = rows;
    const used = new Set([...Object.keys(run.options.map ?? {}), ...on]);
    const label = `Row ${number(at)}${seen > 1 ? ` and ${count(seen - 1, "other")}` : ""}`;
    return { ...rest, id: at, label, row: input, on, map, more: Object.entries(row).filter(([name]) => !used.has(name)) };
  }
  return html`<${Review}
    ...${about}
    scope=${path}
    params=${params}
    inTurn=${view === "review"}
    addressable
    load=${load}
    onChange=${reload}
    onClose=${() => (view === "review" ? go(["runs", run.id]) : setParams({ row: null }))}
  />`;
}
