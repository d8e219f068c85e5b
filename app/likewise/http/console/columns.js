// Ticking the columns to compare.

import { html, short } from "./ui.js";

// `ticked` is a Map from each compared column to "fuzzy" or "exact".
export const compared = (columns, ticked) =>
  columns.filter(({ name }) => ticked.has(name)).map(({ name }) => ({ name, match: ticked.get(name) }));

// `more` adds columns of tick boxes, each with its label, its Set of names, and a function that takes a new Set.
export function ColumnPicker({ columns, ticked, onTick, more = [] }) {
  function set(name, match) {
    const next = new Map(ticked);
    onTick(match ? next.set(name, match) : (next.delete(name), next));
  }
  const box = (label, checked, onChange) =>
    html`<td class="tick"><input type="checkbox" aria-label=${label} checked=${checked} onChange=${onChange} /></td>`;
  const toggled = (names, name) => new Set(names.has(name) ? [...names].filter((n) => n !== name) : [...names, name]);
  return html`<div class="scroll">
    <table class="picker">
      <thead>
        <tr>
          <th class="tick">Compare</th><th>Column</th><th>How</th>
          ${more.map(([label]) => html`<th class="tick">${label}</th>`)}
          <th>${columns[0]?.examples && "Examples"}</th>
        </tr>
      </thead>
      <tbody>
        ${columns.map(
          ({ name, examples = [] }) =>
            html`<tr>
              ${box(`Compare ${name}`, ticked.has(name), () => set(name, !ticked.has(name) && "fuzzy"))}
              <td><strong>${short(name)}</strong></td>
              <td class="how">
                ${ticked.has(name) &&
                html`<select aria-label="How ${name}" value=${ticked.get(name)} onChange=${(e) => set(name, e.target.value)}>
                  <option value="fuzzy">Allow differences</option>
                  <option value="exact">Must be equal</option>
                </select>`}
              </td>
              ${more.map(([label, names, onChange]) => box(`${label} ${name}`, names.has(name), () => onChange(toggled(names, name))))}
              <td class="muted">${examples.map((example) => short(example, 32)).join(" · ")}</td>
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;
}
