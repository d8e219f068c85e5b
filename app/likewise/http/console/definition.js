// An index's definition, new or changed.

import { call, get, isOperator, may } from "./api.js";
import { ColumnPicker } from "./columns.js";
import { advice, useLoaded, useTask } from "./tasks.js";
import { Check, html, Loaded, Progress, Select, useState } from "./ui.js";

const SYNC = { poll: "Read the table every minute", triggers: "At once, by installing triggers", manual: "Only when refreshed" };

export const tablesPath = (connection) => `v1/connections/${encodeURIComponent(connection)}/tables`;
export const getTable = ({ connection, table }, job) => get(`${tablesPath(connection)}/${encodeURIComponent(table)}`, {}, job);

export function checked(definition) {
  if (!definition.columns.length) throw advice("Tick at least one column to compare.");
  return definition;
}

// The fields that have no control here stay as they are.
export function DefinitionFields({ definition, columns, kinds, onChange }) {
  const set = (changes) => onChange({ ...definition, ...changes });
  const { source, include } = definition;
  const more = [["Key", [definition.key ?? []].flat(), (key) => set({ key: key.length ? key : null })]];
  if (source || include) more.push(["Return", include ?? [], (names) => set({ include: names })]);
  const lists = (lines) => lines.split("\n").map((line) => line.split("=").map((word) => word.trim()).filter(Boolean));
  return html`<${ColumnPicker} columns=${columns} compared=${definition.columns} kinds=${kinds} more=${more} onChange=${(next) => set({ columns: next })} />
    <div class="fields">
      <label>
        Synonyms, one set on each line
        <textarea
          rows="2"
          placeholder="Intl = International"
          defaultValue=${(definition.synonyms ?? []).map((words) => words.join(" = ")).join("\n")}
          onInput=${(event) => set({ synonyms: lists(event.target.value).filter((words) => words.length) })}
        />
      </label>
      ${source &&
      html`<label>
        Follow changes
        <${Select} options=${SYNC} value=${source.sync} onChoose=${(sync) => set({ source: { ...source, sync, interval: null, notify: null } })} />
      </label>`}
    </div>
    <${Check} label="Learn from decisions" checked=${definition.learn ?? true} onTick=${(learn) => set({ learn })} />
    ${!definition.entity &&
    html`<${Check}
      label="Find entities: group the rows that stand for the same thing"
      checked=${Boolean(definition.resolve)}
      onTick=${(on) => set({ resolve: on ? { survive: { "*": "filled" } } : null })}
    />`}`;
}

export function Definition({ index, path, onChange }) {
  const [edited, setEdited] = useState();
  const [saved, setSaved] = useState(false);
  const task = useTask();
  const { source, key, include, columns: compared } = index.definition;
  // A table may have gained or lost columns. If it cannot be reached, the stored ones must do.
  const available = useLoaded(
    async (job) => (source?.table && isOperator() && (await getTable(source, job).catch(() => null))?.columns) || index.stored,
    [index.stored],
  );
  function submit(event) {
    event.preventDefault();
    task.run(() => call("PUT", path, checked(edited)), () => onChange().then(() => (setEdited(null), setSaved(true))));
  }
  function show(names) {
    const named = [...[key].flat(), ...compared.map(({ name }) => name), ...(include ?? [])];
    const columns = [...new Set([...names, ...named])].map((name) => ({ name, isGone: Boolean(source) && !names.includes(name) }));
    return html`<fieldset disabled=${!may("admin") || task.busy}>
      <${DefinitionFields}
        definition=${edited ?? index.definition}
        columns=${columns}
        kinds=${index.kinds}
        onChange=${(next) => (setEdited(next), setSaved(false))}
      />
      ${may("admin") && html`<button class="primary" disabled=${!edited}>Save the definition</button>`}
    </fieldset>`;
  }
  return html`<form class="card" onSubmit=${submit}>
    <p class="muted">
      ${may("admin") ? "Rows and decisions stay, and the index answers as before until it is built anew." : "Changing this needs an admin's key."}
    </p>
    <${Loaded} of=${available} show=${show} />
    <${Progress} of=${task} label="Building" />
    ${saved && html`<p class="notice" role="status">The definition is saved.</p>`}
  </form>`;
}
