// The remembered decisions, the latest first.

import { call, may } from "./api.js";
import { Badge, html, PAGE, Pager, Problem, short, text, useLoaded, useState, useTask, when } from "./ui.js";

function verdict(decision) {
  if (decision.is !== null) return html`<${Badge} kind="match">Is ${short(decision.is)}<//>`;
  const words = decision.none ? "None of these" : `Is not ${short(decision.is_not.map(text).join(", "), 60)}`;
  return html`<${Badge} kind="no_match">${words}<//>`;
}

export function Decisions({ path, columns }) {
  const [wanted, setStart] = useState(0);
  const task = useTask();
  const listed = useLoaded(
    async ({ signal }) => {
      const get = (query) => call("GET", `${path}/decisions`, undefined, { query, signal });
      const { total } = await get({ limit: 1 });
      const start = wanted < total ? wanted : 0;
      const offset = Math.max(total - start - PAGE, 0);
      return { start, total, decisions: total ? (await get({ offset, limit: total - start - offset })).decisions : [] };
    },
    [wanted],
  );
  const { start, total, decisions = [] } = listed.value ?? {};
  const names = [...new Set([...columns, ...decisions.flatMap((decision) => Object.keys(decision.row))])];
  const takeBack = (id) => task.run(() => call("DELETE", `${path}/decisions/${id}`).then(listed.reload));
  const row = (decision) =>
    html`<tr>
      ${names.map((name) => html`<td>${short(decision.row[name])}</td>`)}
      <td>${verdict(decision)}${!decision.applies && html`<small>That row is gone.</small>`}</td>
      <td>${decision.by}</td>
      <td class="muted">${when(decision.at)}</td>
      <td>${may("write") && html`<button class="quiet" disabled=${task.busy} onClick=${() => takeBack(decision.id)}>Take back</button>`}</td>
    </tr>`;
  return html`<section class="card">
    <${Problem} of=${listed} /><${Problem} of=${task} />
    ${total === 0 && html`<p class="muted empty">No decisions yet. They come from reviewing a matched file.</p>`}
    ${total > 0 &&
    html`<div class="scroll">
        <table>
          <thead><tr>${[...names, "Decision", "By", "When", ""].map((name) => html`<th>${name}</th>`)}</tr></thead>
          <tbody>${decisions.toReversed().map(row)}</tbody>
        </table>
      </div>
      <${Pager} start=${start} total=${total} onMove=${setStart} />`}
  </section>`;
}
