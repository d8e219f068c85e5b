// Searching an index as one types.

import { call } from "./api.js";
import { Candidates } from "./candidates.js";
import { useLoaded } from "./tasks.js";
import { asOptions, Button, Empty, html, Problem, Select, useLayoutEffect, useRef, useState, Waiting } from "./ui.js";

const FIRST = 10;
const MOST = 1000;

// Any stored column narrows the search, or is searched alone, so that even one of many equal rows can be reached.
export function Search({ index, path, columns, verb, onChoose }) {
  const [typed, setTyped] = useState({});
  const [exact, setExact] = useState({ name: [index.definition.key].flat()[0], value: "" });
  const [limit, setLimit] = useState(FIRST);
  const fields = useRef();
  useLayoutEffect(() => fields.current.querySelector("input").focus(), []);
  const row = Object.fromEntries(Object.entries(typed).filter(([, value]) => value.trim()));
  const on = Object.keys(row);
  const where = exact.value.trim() ? { [exact.name]: exact.value } : null;
  const found = useLoaded(
    async (job) => {
      if (!on.length && !where) return null;
      const [lookup, body] = on.length
        ? ["fuzzy-lookup", { rows: [row], on, where, prefix: true, min_similarity: 0.01, explain: true }]
        : ["lookup", { rows: [where], on: [exact.name], ignore_case: true }];
      // A few letters make no row likely, so the likest of more rows than are shown come first.
      const { results } = await call("POST", `${path}/${lookup}`, { ...body, limit: Math.min(3 * limit, MOST) }, job);
      return results[0].candidates.sort((a, b) => b.similarity - a.similarity).slice(0, limit);
    },
    [row, where, limit],
  );
  function results() {
    // What was found for other text must not pass for the answer to this.
    if (found.outdated) return html`<div class="empty late"><${Waiting} label="Searching" /></div>`;
    if (found.error) return html`<${Problem} of=${found} />`;
    if (!found.value?.length) return html`<${Empty}>${found.value ? "No row is like this." : "Type in any field. Misspellings are fine."}<//>`;
    return html`<${Candidates} input=${{ row }} candidates=${found.value} verb=${verb} allReasons=${!onChoose} onChoose=${onChoose} />
      ${found.value.length === limit && limit < MOST && html`<${Button} class="quiet" onClick=${() => setLimit(limit * 10)}>Show more<//>`}`;
  }
  const box = (onType, more) =>
    html`<input type="search" autocomplete="off" onInput=${({ target }) => (setLimit(FIRST), onType(target.value))} ...${more} />`;
  return html`<div class="search">
    <div class="fields" ref=${fields}>
      ${columns.map((name) => html`<label>${name} ${box((value) => setTyped((old) => ({ ...old, [name]: value })))}</label>`)}
      <div class="field">
        Exactly
        <div class="pair">
          <${Select} aria-label="Exact column" options=${asOptions(index.stored)} value=${exact.name} onChoose=${(name) => setExact({ ...exact, name })} />
          ${box((value) => setExact({ ...exact, value }), { "aria-label": "Exact value" })}
        </div>
      </div>
    </div>
    ${results()}
  </div>`;
}
