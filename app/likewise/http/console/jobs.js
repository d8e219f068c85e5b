// The calls that run in the background, or have.

import { FORMATS, get, remove, send } from "./api.js";
import { save } from "./files.js";
import { useLoaded, useTask } from "./tasks.js";
import { Badge, Button, Empty, html, Loaded, number, PAGE, Pager, percent, Problem, startOf, Table, when } from "./ui.js";
import { inPageWords } from "./words.js";

const STATES = { queued: ["no_match", "Queued"], running: ["review", "Running"], done: ["match", "Done"], failed: ["failed", "Failed"] };

export const listJobs = async (job) => (await get("v1/jobs", {}, job)).jobs.toReversed();

export const JobState = ({ job: { state, progress, error } }) =>
  html`<${Badge} kind=${STATES[state][0]}>${STATES[state][1]}${state === "running" && ` ${percent(progress)}`}<//>
    ${error && html`<small>${inPageWords(error)}</small>`}`;

export async function saveAnswer({ id }) {
  const answer = await (await send("GET", `v1/jobs/${id}/result`)).blob();
  const ending = Object.keys(FORMATS).find((name) => FORMATS[name] === answer.type.split(";")[0]) ?? "json";
  save(answer, `job-${id.slice(0, 8)}.${ending}`);
}

export function Jobs({ params }) {
  const loaded = useLoaded(listJobs, [], { polled: true });
  const task = useTask();
  function drop({ id, finished_at: ended }) {
    if (confirm(ended ? "Delete this job and its answer?" : "Stop this job?")) task.run(() => remove(`v1/jobs/${id}`), loaded.reload);
  }
  const line = (job) => [
    job.call,
    html`<${JobState} job=${job} />`,
    job.steps?.map((step) => html`<small>${step.step}: ${number(step.in - step.out)} of ${number(step.in)} settled</small>`),
    when(job.created_at),
    html`${job.state === "done" && html`<${Button} class="quiet" onClick=${() => task.run(() => saveAnswer(job))}>Download<//>`}
      <${Button} class="quiet" onClick=${() => drop(job)}>${job.finished_at ? "Delete" : "Stop"}<//>`,
  ];
  const start = startOf(params);
  const show = (jobs) =>
    jobs.length
      ? html`<${Table} head=${["Call", "State", "Rows", "Sent", ""]} lines=${jobs.slice(start, start + PAGE).map(line)} />
          <${Pager} start=${start} total=${jobs.length} />`
      : html`<${Empty}>No jobs are kept for this key.<//>`;
  return html`<h1>Jobs</h1>
    <p class="lead">Calls that run in the background, and the answers that they have left.</p>
    <section class="card"><${Problem} of=${task} /><${Loaded} of=${loaded} show=${show} /></section>`;
}
