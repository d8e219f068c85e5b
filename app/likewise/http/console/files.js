// Files in and out.

import { FORMATS, sendFile } from "./api.js";
import { count, html, Problem, Progress, useRef, useState, useTask } from "./ui.js";

const ENCODINGS = { "": "UTF-8", cp1252: "Western (Windows)", cp1250: "Central European (Windows)", cp1251: "Cyrillic (Windows)", cp932: "Japanese (Shift JIS)", gb18030: "Chinese (GB 18030)", "utf-16": "UTF-16" };
const DELIMITERS = { "": "Find it", ",": "Comma", ";": "Semicolon", tab: "Tab", "|": "Bar" };

// Gives `onRead` the file, the options for reading it, and its columns and size; or null while there is none.
export function FilePicker({ label, expected = [], upload, onRead }) {
  const task = useTask();
  const [chosen, setChosen] = useState();
  const [over, setOver] = useState(false);
  const input = useRef();

  function read(next) {
    setChosen(next);
    onRead(null);
    task.run(async ({ signal }) => {
      const query = { columns: next.hint ? [next.hint] : expected };
      const answer = await sendFile("POST", "v1/preview", next, { query, signal });
      const preview = JSON.parse(await answer.text());
      if (!preview.rows) throw new Error("The file has no rows below its header.");
      if (!signal.aborted) onRead({ ...next, ...preview, names: preview.columns.map((column) => column.name) });
    });
  }
  const take = (file) => file && read({ file, reading: {} });
  function drop(event) {
    event.preventDefault();
    setOver(false);
    take(event.dataTransfer.files[0]);
  }
  function pick() {
    take(input.current.files[0]);
    // The same file may be chosen again.
    input.current.value = "";
  }
  const set = (name) => (event) => read({ ...chosen, reading: { ...chosen.reading, [name]: event.target.value } });
  const select = (name, options) =>
    html`<select value=${chosen.reading[name] ?? ""} onChange=${set(name)}>
      ${Object.entries(options).map(([value, shown]) => html`<option value=${value}>${shown}</option>`)}
    </select>`;

  return html`<label
      class="drop ${over ? "over" : ""} ${chosen ? "filled" : ""}"
      onDragOver=${(event) => (event.preventDefault(), setOver(true))}
      onDragLeave=${() => setOver(false)}
      onDrop=${drop}
    >
      <input type="file" ref=${input} aria-label=${label} onChange=${pick} />
      <strong>${chosen ? chosen.file.name : label}</strong>
      <span class="muted">
        ${upload && `${count(upload.rows, "row")} · `}
        ${chosen ? "Drop or choose another" : "Drop it here, or click to choose. CSV, Excel, Parquet, Arrow or JSON Lines."}
      </span>
    </label>
    <${Progress} of=${task} label="Reading" />
    <${Problem} of=${task} />
    ${chosen &&
    html`<details open=${Boolean(task.error)}>
      <summary>How the file is read</summary>
      <div class="fields">
        <label>Encoding ${select("encoding", ENCODINGS)}</label>
        <label>Delimiter ${select("delimiter", DELIMITERS)}</label>
        <label>Sheet <input defaultValue=${chosen.reading.sheet} onChange=${set("sheet")} /></label>
        <label>
          A name in the header
          <input defaultValue=${chosen.hint} onChange=${(event) => read({ ...chosen, hint: event.target.value.trim() })} />
        </label>
      </div>
    </details>`}`;
}

// What must go before the added columns' names, so that none clashes with the file's own.
export function freePrefix(names) {
  const taken = (start) => names.some((name) => name.toLowerCase().startsWith(start));
  let prefix = names.some((name) => /^(_|match_)|_clean$/i.test(name)) ? "new_" : "";
  while (prefix && taken(prefix)) prefix += "new_";
  return prefix;
}

// The service does the work again, so the file has every decision so far, and is the one that a program would get.
export function Download({ path, upload, query, suffix }) {
  const task = useTask();
  const save = (ending) => () =>
    task.run(async (job) => {
      const file = await sendFile("POST", path, upload, { query, accept: FORMATS[ending], ...job });
      const link = document.createElement("a");
      link.href = URL.createObjectURL(file);
      link.download = `${upload.file.name.replace(/\.[^.]+(\.gz)?$/, "")}-${suffix}.${ending}`;
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    });
  return html`<div class="actions">
    <${Problem} of=${task} />
    <${Progress} of=${task} label="Writing" />
    ${!task.busy &&
    html`<button onClick=${save("xlsx")}>Download xlsx</button><button onClick=${save("csv")}>Download CSV</button>`}
  </div>`;
}
