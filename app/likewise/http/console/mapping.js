// Saying which of a file's columns is which. A mapping is a Map from each of the index's columns to a list of the file's.

import { asOptions, html, Select } from "./ui.js";

const fold = (name) => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

export function suggestedMapping(columns, names) {
  const like = (name) => names.find((own) => own === name) ?? names.find((own) => fold(own) === fold(name));
  return new Map(columns.map((name) => [name, [like(name)].filter(Boolean)]));
}

// From a lookup's options, and back to them.
export function mappingOf({ on, map }, columns, names) {
  const inputsOf = (name) => Object.keys(map ?? {}).filter((own) => [map[own]].flat().includes(name));
  const mapping = suggestedMapping(columns, names);
  for (const name of columns) if (inputsOf(name).length || (on && !on.includes(name))) mapping.set(name, inputsOf(name));
  return mapping;
}

export function optionsOf(mapping) {
  const map = new Map();
  for (const [name, inputs] of mapping) for (const own of inputs) map.set(own, [...(map.get(own) ?? []), name]);
  return { on: [...mapping.keys()].filter((name) => mapping.get(name).length), map: Object.fromEntries(map) };
}

export function Mapping({ mapping, names, unused, onChange }) {
  function field([name, inputs]) {
    const set = (at) => (own) => onChange(new Map(mapping).set(name, [...new Set(inputs.toSpliced(at, 1, own))].filter(Boolean)));
    const select = (at, label, blank) =>
      html`<${Select}
        aria-label=${label}
        class=${at && at === inputs.length ? "further" : ""}
        options=${[["", blank], ...asOptions(names)]}
        value=${inputs[at] ?? ""}
        onChoose=${set(at)}
      />`;
    return html`<div class="field">
      ${name} ${select(0, name, unused)} ${inputs.map((_, at) => select(at + 1, `Part ${at + 2} of ${name}`, "Join another…"))}
    </div>`;
  }
  return html`<div class="fields mapping">${[...mapping].map(field)}</div>`;
}
