// Matching a file against an index, which makes it a stored run.

import { may, sendFile } from "./api.js";
import { FilePicker } from "./files.js";
import { Mapping, optionsOf, suggestedMapping } from "./mapping.js";
import { go } from "./place.js";
import { RunList } from "./run-list.js";
import { advice, useTask } from "./tasks.js";
import { Button, Check, count, html, Progress, useState } from "./ui.js";

export function lookupOptions(mapping) {
  const options = optionsOf(mapping);
  if (!options.on.length) throw advice("Choose at least one of the file's columns to compare.");
  return options;
}

export const MatchMapping = (props) =>
  html`<h2>Which of the file's columns is which?</h2>
    <p class="muted">Join several, such as a first and a last name, or choose one for several, such as a whole address.</p>
    <${Mapping} unused="Do not compare" ...${props} />`;

export function MatchFile({ index, path, columns }) {
  const [upload, setUpload] = useState();
  const [mapping, setMapping] = useState();
  const [queue, setQueue] = useState(false);
  const task = useTask();
  const read = (next) => (task.cancel(), setUpload(next), setMapping(next && suggestedMapping(columns, next.names)));
  const match = () =>
    task.run(
      (job) => sendFile("POST", `${path}/runs`, upload, { ...lookupOptions(mapping), queue, title: upload.file.name }, job),
      (run) => go(["runs", run.id]),
    );
  return html`<section class="card">
      <${FilePicker} label="The file to match" expected=${columns} upload=${upload} onRead=${read} />
    </section>
    ${upload &&
    html`<section class="card">
      <${MatchMapping} mapping=${mapping} names=${upload.names} onChange=${setMapping} />
      ${may("write") && html`<${Check} label="Also put its doubtful rows in the review queue, to share them out" checked=${queue} onTick=${setQueue} />`}
      <${Button} class="primary" disabled=${task.busy} onClick=${match}>Match ${count(upload.rows, "row")}<//>
      <${Progress} of=${task} label="Matching" cancellable />
    </section>`}
    <${RunList} index=${index.name} />`;
}
