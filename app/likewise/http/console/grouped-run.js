// A stored run that is grouped.

import { get } from "./api.js";
import { ColumnPicker } from "./columns.js";
import { checked } from "./definition.js";
import { Download, stem } from "./files.js";
import { Groups, USUAL_ACCEPT } from "./groups.js";
import { Threshold } from "./histogram.js";
import { go, link } from "./place.js";
import { titleOf } from "./run-list.js";
import { Button, count, html, number, Progress, Select, Totals, useState } from "./ui.js";

const SURVIVE = {
  filled: "The best row's, with its gaps filled",
  most_common: "The most common in the group",
  longest: "The longest in the group",
  representative: "The best row's, even if blank",
};

export function GroupedRun(page) {
  const { run, path, view, params, changing, change, reload } = page;
  const { counts, options } = run;
  const name = stem(titleOf(run));
  async function load(query, job) {
    const { total, groups } = await get(`${path}/groups`, query, job);
    return { total, groups: groups.map((group) => ({ ...group, name: `Group ${number(group.group)}` })) };
  }
  const heading = html`<div class="heading">
    <h1><a href=${link(["group"])}>Grouped</a> / ${titleOf(run)}</h1>
    <span class="muted">${count(run.rows, "row")}</span>
    ${change && html`<a href=${link(["runs", run.id, "columns"])}>Change columns</a>`}
    <div class="actions">
      <${Download} label="One clean row each" path="${path}/groups" name="${name}-clean" isRun />
      <${Download} label="All rows" path="${path}/rows" name="${name}-grouped" isRun />
    </div>
  </div>`;
  if (run.error || view === "columns") return html`${heading}<${Columns} ...${page} />`;
  return html`${heading}
    <section class="card">
      <div class="summary">
        <${Totals} totals=${[["match", counts.groups, "Distinct"], ["no_match", counts.duplicates, "Duplicates"], ["review", counts.doubtful, "Doubtful groups"]]} />
        <${Threshold}
          label="Confidence needed to join a group"
          bins=${run.histogram}
          threshold=${options.accept.confidence ?? USUAL_ACCEPT}
          busy=${changing.busy}
          onMove=${change && ((confidence) => change(() => ({ accept: { confidence } })))}
        >
          Raising it only splits groups.
        <//>
      </div>
      <${Progress} of=${changing} label="Grouping" />
    </section>
    <${Groups}
      path=${path}
      compared=${options.columns.map((column) => column.name)}
      params=${params}
      basis=${[options, run.decisions]}
      load=${load}
      mayCorrect=${Boolean(change)}
      onChange=${reload}
    />`;
}

function Columns({ run, changing, change }) {
  const [columns, setColumns] = useState(run.options.columns);
  const [survive, setSurvive] = useState(run.options.survive);
  const apply = () => change(() => checked({ columns, survive }), () => go(["runs", run.id]));
  return html`${run.error && html`<p class="notice">${run.error}</p>`}
    <section class="card">
      <${ColumnPicker} columns=${run.columns.map((name) => ({ name }))} compared=${columns} onChange=${setColumns} />
      <div class="fields">
        <label>
          The clean values are
          <${Select} options=${SURVIVE} value=${survive["*"] ?? "representative"} onChoose=${(rule) => setSurvive({ ...survive, "*": rule })} />
        </label>
      </div>
      <div class="actions">
        <${Button} class="primary" disabled=${!change || changing.busy} onClick=${apply}>Group again<//>
        <a href=${link(["runs", run.id])}>Back to the groups</a>
      </div>
      <${Progress} of=${changing} label="Grouping" />
    </section>`;
}
