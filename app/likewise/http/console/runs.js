// The page of a stored run. Everything on it is asked of the service, so it is what a download has.

import { call, get, may } from "./api.js";
import { GroupedRun } from "./grouped-run.js";
import { MatchedRun } from "./matched-run.js";
import { useLoaded, useTask } from "./tasks.js";
import { html, Loaded } from "./ui.js";

export function RunPage({ id, view, params }) {
  const path = `v1/runs/${encodeURIComponent(id)}`;
  const loaded = useLoaded((job) => get(path, {}, job), [], { polled: true });
  const task = useTask();
  const change = (options, then) => task.run(() => call("PATCH", path, options()), () => loaded.reload().then(then));
  const show = (run) =>
    html`<${run.index ? MatchedRun : GroupedRun}
      run=${run}
      path=${path}
      view=${view}
      params=${params}
      changing=${task}
      change=${(run.own || may("write")) && change}
      reload=${loaded.reload}
    />`;
  return html`<${Loaded} of=${loaded} show=${show} label="Opening the run" />`;
}
