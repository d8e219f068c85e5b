// Searching as one types.

import { call } from "./api.js";
import { Differences, Explanation, Meter } from "./differences.js";
import { Badge, html, percent, Problem, short, useLoaded, useState } from "./ui.js";

export function Search({ path, columns }) {
  const [typed, setTyped] = useState({});
  const found = useLoaded(
    async (job) => {
      const on = Object.keys(typed).filter((name) => typed[name].trim());
      if (!on.length) return null;
      const body = { rows: [typed], on, limit: 5, prefix: true, explain: true };
      return { row: typed, ...(await call("POST", `${path}/fuzzy-lookup`, body, job)).results[0] };
    },
    [typed],
  );
  const { row, decision, candidates } = found.value ?? {};
  const line = (candidate, rank) =>
    html`<tbody>
      <tr>
        <td class="muted">${short(candidate.key)}</td>
        ${columns.map((name) => html`<td><${Differences} value=${candidate.row[name]} from=${row[name]} /></td>`)}
        <td class="number">${percent(candidate.similarity)}</td>
        <td><${Meter} value=${candidate.confidence} /></td>
        <td>${!rank && html`<${Badge} kind=${decision} />`}</td>
      </tr>
      <tr class="below">
        <td />
        <td colspan=${columns.length + 3}><${Explanation} of=${candidate.explanation} /></td>
      </tr>
    </tbody>`;
  return html`<section class="card">
    <div class="fields">
      ${columns.map(
        (name) =>
          html`<label>
            ${name}
            <input type="search" autocomplete="off" onInput=${({ target }) => setTyped((old) => ({ ...old, [name]: target.value }))} />
          </label>`,
      )}
    </div>
    <${Problem} of=${found} />
    ${candidates?.length > 0
      ? html`<div class="scroll">
          <table>
            <thead>
              <tr>
                <th>Key</th>${columns.map((name) => html`<th>${name}</th>`)}
                <th class="number">Similarity</th><th>Confidence</th><th />
              </tr>
            </thead>
            ${candidates.map(line)}
          </table>
        </div>`
      : html`<p class="muted empty">${candidates ? "No row is like this." : "Type in any field. Misspellings are fine."}</p>`}
  </section>`;
}
