// Files in and out.

import { formatOf, FORMATS, json, send, withFile } from "./api.js";
import { advice, useTask } from "./tasks.js";
import { asOptions, Button, count, html, Progress, Select, useRef, useState } from "./ui.js";

const ENCODINGS = {
  "": "UTF-8",
  cp1252: "Western (Windows)",
  cp1250: "Central European (Windows)",
  cp1251: "Cyrillic (Windows)",
  cp1253: "Greek (Windows)",
  cp1254: "Turkish (Windows)",
  cp1255: "Hebrew (Windows)",
  cp1256: "Arabic (Windows)",
  cp932: "Japanese (Shift JIS)",
  cp949: "Korean (Windows)",
  gb18030: "Chinese (GB 18030)",
  "utf-16": "UTF-16",
};
const DELIMITERS = { "": "Find it", ",": "Comma", ";": "Semicolon", tab: "Tab", "|": "Bar" };
const QUOTES = { "": "Double", "'": "Single", none: "None" };

export const stem = (name) => name.replace(/\.[^.]+(\.gz|\.zip)?$/, "");

// Gives `onRead` the file, the options for reading it, and its columns and size; or null while there is none.
export function FilePicker({ label, expected = [], upload, onRead }) {
  const task = useTask();
  const [chosen, setChosen] = useState();
  const [sheets, setSheets] = useState([]);
  const [over, setOver] = useState(false);
  const input = useRef();

  function read(next) {
    task.cancel();
    setChosen(next);
    onRead(null);
    task.run(async ({ signal }) => {
      const preview = (columns) => send("POST", "v1/preview", { ...withFile(next, { columns }), signal }).then(json);
      const found = await preview(next.hint ? [next.hint] : expected).catch(async (error) => {
        // It may be the choice of a sheet that is missing, and that needs their names.
        if (isWorkbook(next) && !next.reading.sheet) setSheets((await preview([]).catch(() => ({}))).sheets ?? []);
        throw error;
      });
      setSheets(found.sheets ?? []);
      if (!found.rows) throw advice("The file has no rows below its header.");
      const reading = { ...next.reading, sheet: found.sheet };
      if (!signal.aborted) onRead({ ...next, ...found, reading, names: found.columns.map((column) => column.name) });
    });
  }
  const isWorkbook = ({ file }) => formatOf(file.name) === FORMATS.xlsx;
  const take = (file) => file && (setSheets([]), read({ file, reading: {} }));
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
  const set = (name, value) => read({ ...chosen, reading: { ...chosen.reading, [name]: value } });
  const select = (shown, name, options) =>
    html`<label>
      ${shown}
      <${Select} options=${options} value=${(upload ?? chosen).reading[name] ?? ""} onChoose=${(value) => set(name, value)} />
    </label>`;
  const typed = (shown, value, placeholder, onType) =>
    html`<label>${shown}<input defaultValue=${value} placeholder=${placeholder} onChange=${(e) => onType(e.target.value.trim())} /></label>`;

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
    <${Progress} of=${task} label="Reading" cancellable />
    ${chosen &&
    html`<details key=${chosen.file} open=${Boolean(task.error) || sheets.length > 1 || Object.keys(chosen.reading).length > 0}>
      <summary>How the file is read</summary>
      <div class="fields">
        ${isWorkbook(chosen)
          ? select("Sheet", "sheet", [["", "Find it"], ...asOptions(sheets)])
          : [select("Encoding", "encoding", ENCODINGS), select("Delimiter", "delimiter", DELIMITERS), select("Quotes", "quote", QUOTES)]}
        ${typed("A name in the header", chosen.hint, "If a title is taken for it", (hint) => read({ ...chosen, hint }))}
        ${typed("Column names", chosen.reading.header, "If it has none: id,name", (names) => set("header", names))}
        ${typed("Stands for blank", chosen.reading.null, "Such as NULL", (word) => set("null", word))}
      </div>
    </details>`}`;
}

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// A stored run writes its CSV for Excel itself. Any other needs a byte-order mark, or Excel would misread its accents.
export function Download({ label = "Download", path, name, isRun, prefix }) {
  const task = useTask();
  const start = (ending) => () =>
    task.run(async ({ signal }) => {
      const query = { excel: (isRun && ending === "csv") || null, output_prefix: prefix };
      const file = await (await send("GET", path, { query, headers: { Accept: FORMATS[ending] }, signal })).blob();
      save(ending === "csv" && !isRun ? new Blob(["\ufeff", file]) : file, `${name}.${ending}`);
    });
  return html`<div class="actions" role="group" aria-label=${label}>
    <${Progress} of=${task} label="Writing" cancellable />
    ${!task.busy &&
    html`<span class="muted">${label}</span><${Button} onClick=${start("xlsx")}>xlsx<//><${Button} onClick=${start("csv")}>CSV<//>`}
  </div>`;
}
