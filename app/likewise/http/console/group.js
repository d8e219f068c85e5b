// Grouping a file, which makes it a stored run.

import { sendFile } from "./api.js";
import { ColumnPicker } from "./columns.js";
import { checked } from "./definition.js";
import { FilePicker } from "./files.js";
import { go } from "./place.js";
import { RunList } from "./run-list.js";
import { useTask } from "./tasks.js";
import { Button, count, html, Progress, useState } from "./ui.js";

export function GroupFile() {
  const [upload, setUpload] = useState();
  const [columns, setColumns] = useState([]);
  const task = useTask();
  const read = (next) => (task.cancel(), setUpload(next), setColumns([]));
  const group = () =>
    task.run(
      (job) => sendFile("POST", "v1/group/runs", upload, checked({ columns, title: upload.file.name }), job),
      (run) => go(["runs", run.id]),
    );
  return html`<h1>Group a file</h1>
    <p class="lead">Find the rows of one file that stand for the same thing, and get one clean row for each.</p>
    <section class="card">
      <${FilePicker} label="The file to group" upload=${upload} onRead=${read} />
      ${upload &&
      html`<${ColumnPicker} columns=${upload.columns} compared=${columns} onChange=${setColumns} />
        <${Button} class="primary" disabled=${task.busy} onClick=${group}>Group ${count(upload.rows, "row")}<//>`}
      <${Progress} of=${task} label="Grouping" cancellable />
    </section>
    <${RunList} />`;
}
