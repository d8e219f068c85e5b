// The stored pipelines, with what has become of their rows.

import { get, send } from "./api.js";
import { JobState, listJobs } from "./jobs.js";
import { link } from "./place.js";
import { useLoaded } from "./tasks.js";
import { html, Loaded, number, short, Table, Totals, when } from "./ui.js";

const KINDS = { review: "review", invalid: "failed", new: "no_match", duplicate: "no_match" };
const COUNTED = /^likewise_pipeline_rows_total\{outcome="(\w+)",pipeline="([^"]+)"\} (\S+)$/gm;

async function load(job) {
  const metrics = send("GET", "metrics", job).then((answer) => answer.text());
  const [{ pipelines }, jobs, text] = await Promise.all([get("v1/pipelines", {}, job), listJobs(job), metrics]);
  const counted = [...text.matchAll(COUNTED)].filter(([, , , rows]) => Number(rows));
  return pipelines.map((pipeline) => ({
    ...pipeline,
    job: jobs.find(({ call }) => call === `POST /v1/pipelines/${pipeline.name}/run`),
    totals: counted.filter(([, , name]) => name === pipeline.name).map(([, outcome, , rows]) => [KINDS[outcome] ?? "match", Number(rows), outcome]),
  }));
}

const tableOf = ({ connection, table, query }) => `${table ?? query} in ${connection}`;

function Pipeline({ name, input, steps, outputs = [], job, totals }) {
  // The job may have run other steps than the pipeline has now.
  const counts = job?.steps?.length === steps.length && job.steps.every(({ step }, at) => step in steps[at]) && job.steps;
  function line(step, at) {
    const [[action, { index, ...options }]] = Object.entries(step);
    return [
      html`<strong>${at + 1}. ${action}</strong>`,
      index && html`<a href=${link(["indexes", index, ...(options.queue ? ["queue"] : [])])}>${index}</a>`,
      Object.entries(options).map(([option, value]) => html`<small>${option}: ${short(value, 120)}</small>`),
      ...(counts ? [number(counts[at].in), number(counts[at].in - counts[at].out)] : []),
    ];
  }
  return html`<section class="card">
    <div class="heading">
      <h2>${name}</h2>
      ${input && html`<span class="muted">Reads ${tableOf(input)}.</span>`}
      ${outputs.map((output) => html`<span class="muted">Writes ${output.only.join(", ")} to ${tableOf(output)}.</span>`)}
      ${job && html`<span class="actions"><span class="muted">Latest job, ${when(job.created_at)}</span><${JobState} job=${job} /></span>`}
    </div>
    <${Table} head=${["Step", "Index", "Options", ...(counts ? ["Rows in", "Settled"] : [])]} lines=${steps.map(line)} />
    ${totals.length > 0 && html`<p class="muted">Rows of all runs since this server started</p><${Totals} totals=${totals} />`}
  </section>`;
}

export function Pipelines() {
  const loaded = useLoaded(load, [], { polled: true });
  const show = (pipelines) =>
    pipelines.length
      ? pipelines.map((pipeline) => html`<${Pipeline} key=${pipeline.name} ...${pipeline} />`)
      : html`<p class="card empty muted">There is no pipeline for this key yet. Programs define and run them through the API.</p>`;
  return html`<h1>Pipelines</h1>
    <p class="lead">Each step sees only the rows that no earlier one has settled.</p>
    <${Loaded} of=${loaded} show=${show} />`;
}
