// Ticking the columns to compare.

import { html, Select, short, Table } from "./ui.js";

const HOW = { fuzzy: "Allow differences", exact: "Must be equal" };
export const KINDS = {
  text: "Text",
  person: "Person",
  organisation: "Organisation",
  address: "Address",
  date: "Date",
  phone: "Telephone",
  email: "E-mail",
  url: "Web address",
  code: "Code",
  number: "Number",
};

// `compared` is a definition's `columns`, and `kinds` what the service has found them to be.
// `more` adds columns of tick boxes, each with its label, its list of names, and a function that takes a new list.
export function ColumnPicker({ columns, compared, kinds = {}, onChange, more = [] }) {
  const head = ["Compare", "Column", "How", "Kind", "Weight", ...more.map(([label]) => label), columns[0]?.examples ? "Examples" : ""];
  const box = (label, checked, onTick) => html`<input type="checkbox" aria-label=${label} checked=${checked} onChange=${onTick} />`;
  function line({ name, examples = [], isGone }) {
    const own = compared.find((column) => column.name === name);
    const set = (changes) => onChange(compared.map((column) => (column === own ? { ...own, ...changes } : column)));
    const found = own?.kind === "auto" && Object.hasOwn(kinds, name) && KINDS[kinds[name]];
    const toggle = () => onChange(own ? compared.filter((column) => column !== own) : [...compared, { name, match: "fuzzy", kind: "auto", weight: 1 }]);
    return [
      box(`Compare ${name}`, Boolean(own), toggle),
      html`<strong>${short(name)}</strong>${isGone && html`<small class="danger">No longer in the table</small>`}`,
      own && html`<${Select} aria-label="How ${name}" options=${HOW} value=${own.match} onChoose=${(match) => set({ match })} />`,
      own &&
        html`<${Select}
          aria-label="Kind ${name}"
          options=${{ auto: found ? `Found: ${found}` : "Find it", ...KINDS }}
          value=${own.kind}
          onChoose=${(kind) => set({ kind })}
        />`,
      own &&
        html`<input
          type="number"
          min="0.01"
          step="any"
          required
          aria-label="Weight ${name}"
          defaultValue=${Number(own.weight)}
          onInput=${(event) => set({ weight: event.target.valueAsNumber })}
        />`,
      ...more.map(([label, names, onTick]) =>
        box(`${label} ${name}`, names.includes(name), () => onTick(names.includes(name) ? names.filter((n) => n !== name) : [...names, name])),
      ),
      examples.length > 0 && html`<span class="muted">${examples.map((example) => short(example, 32)).join(" · ")}</span>`,
    ];
  }
  return html`<${Table} class="picker" head=${head} lines=${columns.map(line)} />`;
}
