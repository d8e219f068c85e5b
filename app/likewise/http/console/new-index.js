// Making an index from a file or a connection's table.

import { access, call, indexPath, sendFile } from "./api.js";
import { ColumnPicker, compared } from "./columns.js";
import { FilePicker } from "./files.js";
import { html, Problem, Tabs, useLoaded, useState, useTask } from "./ui.js";

const SYNC = {
  poll: "Read the table every minute",
  triggers: "At once, by installing triggers",
  manual: "Only when refreshed",
};

const asName = (name) => name.replace(/[^\p{L}\p{N}_.-]+/gu, "_").replace(/^[.-]+/, "").slice(0, 128);

export function NewIndex() {
  const [from, setFrom] = useState("file");
  const [origin, setOrigin] = useState();
  const connections = useLoaded((job) => !access.indexes && call("GET", "v1/connections", undefined, job), []).value?.connections ?? [];
  function read(upload) {
    const key = upload?.columns.filter(({ name, unique }) => unique && /(^|[\W_])(id|key|code|no|number)$/i.test(name.replace(/(?<=[a-z])(?=[A-Z])/g, " ")));
    const name = upload?.file.name.replace(/\.[^.]+(\.gz)?$/, "");
    setOrigin(upload && { upload, name, columns: upload.columns, key: key.slice(0, 1).map((column) => column.name) });
  }
  return html`<h1>New index</h1>
    <p class="lead">An index holds the rows that you trust. Files and searches are matched against it.</p>
    ${connections.length > 0 &&
    html`<${Tabs} tabs=${{ file: "From a file", table: "From a database" }} chosen=${from} onChoose=${(id) => (setFrom(id), setOrigin(null))} />`}
    <section class="card">
      ${from === "file"
        ? html`<${FilePicker} label="The reference file" upload=${origin?.upload} onRead=${read} />`
        : html`<${TablePicker} connections=${connections} onChoose=${setOrigin} />`}
    </section>
    ${origin && html`<${Definition} origin=${origin} />`}`;
}

function TablePicker({ connections, onChoose }) {
  const [connection, setConnection] = useState(connections[0]);
  const path = `v1/connections/${encodeURIComponent(connection)}/tables`;
  const listed = useLoaded(async (job) => ({ path, ...(await call("GET", path, undefined, job)) }), [path]);
  const task = useTask();
  function choose({ target: { value: table } }) {
    onChoose(null);
    task.run(async (job) => {
      if (!table) return;
      const found = await call("GET", `${path}/${encodeURIComponent(table)}`, undefined, job);
      const columns = found.columns.map((name) => ({ name }));
      onChoose({ source: { connection, table }, name: table.split(".").pop(), columns, key: found.primary_key });
    });
  }
  return html`<div class="fields">
      <label>
        Connection
        <select value=${connection} onChange=${(event) => (task.cancel(), onChoose(null), setConnection(event.target.value))}>
          ${connections.map((name) => html`<option value=${name}>${name}</option>`)}
        </select>
      </label>
      <label>
        Table
        <select key=${path} onChange=${choose}>
          <option value="">Choose…</option>
          ${listed.value?.path === path && listed.value.tables.map((name) => html`<option value=${name}>${name}</option>`)}
        </select>
      </label>
    </div>
    <${Problem} of=${listed} /><${Problem} of=${task} />`;
}

function Definition({ origin: { upload, source, columns, ...suggested } }) {
  const [name, setName] = useState(asName(suggested.name));
  const [ticked, setTicked] = useState(new Map());
  const [key, setKey] = useState(new Set(suggested.key));
  const [kept, setKept] = useState(new Set());
  const [sync, setSync] = useState("poll");
  const task = useTask();

  function create(event) {
    event.preventDefault();
    task.run(async () => {
      if (!ticked.size) throw new Error("Tick at least one column to compare.");
      // PUT would change an index of that name, and the file would replace its rows.
      if ((await call("GET", "v1/indexes")).indexes.some((index) => index.name === name))
        throw new Error(`There is already an index “${name}”. Choose another name.`);
      const definition = { columns: compared(columns, ticked), key: key.size ? [...key] : null };
      const path = indexPath(name);
      await call("PUT", path, source ? { ...definition, include: [...kept], source: { ...source, sync } } : definition);
      try {
        if (upload) await sendFile("PUT", `${path}/rows`, upload);
      } catch (error) {
        await call("DELETE", path);
        throw error;
      }
      location.hash = `#/indexes/${encodeURIComponent(name)}`;
    });
  }

  const more = [["Key", key, setKey], ...(source ? [["Return", kept, setKept]] : [])];
  return html`<form class="card" onSubmit=${create}>
    <h2>Columns</h2>
    <p class="muted">
      Tick those that say who or what a row is, such as a name and an address. The key is what a match gives
      back${upload && "; without one, the rows are numbered"}.
    </p>
    <${ColumnPicker} columns=${columns} ticked=${ticked} onTick=${setTicked} more=${more} />
    <div class="fields">
      <label>Name <input required value=${name} onInput=${(event) => setName(asName(event.target.value))} /></label>
      ${source &&
      html`<label>
        Follow changes
        <select value=${sync} onChange=${(event) => setSync(event.target.value)}>
          ${Object.entries(SYNC).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
        </select>
      </label>`}
      <button class="primary" disabled=${task.busy}>${task.busy ? "Building…" : "Create index"}</button>
    </div>
    <${Problem} of=${task} />
  </form>`;
}
