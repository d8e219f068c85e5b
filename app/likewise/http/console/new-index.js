// Making an index from a file or a connection's table.

import { call, get, indexPath, isOperator, sendFile } from "./api.js";
import { checked, DefinitionFields, getTable, tablesPath } from "./definition.js";
import { FilePicker, stem } from "./files.js";
import { go, link } from "./place.js";
import { advice, useLoaded, useTask } from "./tasks.js";
import { asOptions, html, Loaded, Problem, Progress, Select, useState } from "./ui.js";

const asName = (name) => name.replace(/[^\p{L}\p{N}_.-]+/gu, "_").replace(/^[.-]+/, "").slice(0, 128);
const looksLikeKey = ({ name, unique }) => unique && /(^|[\W_])(id|key|code|no|number)$/i.test(name.replace(/(?<=[a-z])(?=[A-Z])/g, " "));

export function NewIndex({ params }) {
  const connections = useLoaded((job) => isOperator() && get("v1/connections", {}, job), []).value?.connections ?? [];
  const isTable = params.from === "table" && connections.length > 0;
  return html`<h1>New index</h1>
    <p class="lead">An index holds the rows that you trust. Files and searches are matched against it.</p>
    ${connections.length > 0 &&
    html`<div class="tabs">
      <a href=${link(["new"])} aria-current=${!isTable}>From a file</a>
      <a href=${link(["new"], { from: "table" })} aria-current=${isTable}>From a database</a>
    </div>`}
    ${isTable ? html`<${FromTable} connections=${connections} />` : html`<${FromFile} />`}`;
}

function FromFile() {
  const [upload, setUpload] = useState();
  return html`<section class="card"><${FilePicker} label="The reference file" upload=${upload} onRead=${setUpload} /></section>
    ${upload &&
    html`<${NewDefinition}
      name=${stem(upload.file.name)}
      columns=${upload.columns}
      first=${{ key: upload.columns.find(looksLikeKey)?.name }}
      create=${(name, { key, ...rest }, job) => sendFile("POST", indexPath(name), upload, { ...rest, key: key && [key].flat() }, job)}
    />`}`;
}

function FromTable({ connections }) {
  const [source, setSource] = useState({ connection: connections[0], table: "" });
  const listed = useLoaded((job) => get(tablesPath(source.connection), {}, job), [source.connection]);
  const table = useLoaded((job) => (source.table ? getTable(source, job) : null), [source]);
  async function create(name, definition) {
    // PUT would change an index of that name.
    if ((await get("v1/indexes")).indexes.some((index) => index.name === name))
      throw advice(`There is already an index “${name}”. Choose another name.`);
    await call("PUT", indexPath(name), definition);
  }
  const show = (found) =>
    found &&
    !table.outdated &&
    html`<${NewDefinition}
      name=${source.table.split(".").pop()}
      columns=${found.columns.map((name) => ({ name }))}
      first=${{ key: found.primary_key.length ? found.primary_key : null, source: { ...source, sync: "poll" } }}
      create=${create}
    />`;
  const tables = (!listed.outdated && listed.value?.tables) || [];
  return html`<section class="card">
      <div class="fields">
        <label>
          Connection
          <${Select} options=${asOptions(connections)} value=${source.connection} onChoose=${(connection) => setSource({ connection, table: "" })} />
        </label>
        <label>
          Table
          <${Select}
            options=${[["", listed.outdated ? "Loading…" : "Choose…"], ...asOptions(tables)]}
            value=${source.table}
            onChoose=${(name) => setSource({ ...source, table: name })}
          />
        </label>
      </div>
      <${Problem} of=${listed} />
    </section>
    <${Loaded} of=${table} show=${show} />`;
}

function NewDefinition({ name: suggested, columns, first, create }) {
  const [name, setName] = useState(asName(suggested));
  const [definition, setDefinition] = useState({ columns: [], ...first });
  const task = useTask();
  function submit(event) {
    event.preventDefault();
    task.run((job) => create(name, checked(definition), job), () => go(["indexes", name]));
  }
  return html`<form class="card" onSubmit=${submit}>
    <h2>Columns</h2>
    <p class="muted">
      Tick those that say who or what a row is, such as a name and an address. The key is what a match gives
      back${!first.source && "; without one, the rows are numbered"}.
    </p>
    <${DefinitionFields} definition=${definition} columns=${columns} onChange=${setDefinition} />
    <div class="fields">
      <label>Name <input required value=${name} onInput=${(event) => setName(asName(event.target.value))} /></label>
      <button class="primary" disabled=${task.busy}>Create index</button>
    </div>
    <${Progress} of=${task} label="Building" />
  </form>`;
}
