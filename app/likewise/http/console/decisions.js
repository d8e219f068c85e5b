// The remembered decisions, the latest first.

import { get, may, remove } from "./api.js";
import { Differences } from "./differences.js";
import { useLoaded, useTask } from "./tasks.js";
import { Badge, Button, count, Empty, Filter, html, keyText, Line, Loaded, PAGE, Pager, Problem, short, startOf, Table, when } from "./ui.js";

function verdictOf(decision) {
  if (decision.together) return ["match", "Together", decision.together];
  if (decision.apart) return ["no_match", "Apart", decision.apart];
  if (decision.is !== null) return ["match", "Is", [decision.is]];
  return decision.none ? ["no_match", "None of these", []] : ["no_match", "Is not", decision.is_not];
}

export function Decisions({ index, path, columns, params }) {
  const task = useTask();
  const query = { order: "newest", named: true, search: params.search, offset: startOf(params), limit: PAGE };
  const loaded = useLoaded((job) => get(`${path}/decisions`, query, job), [query], { polled: true });
  function show({ total, decisions }) {
    if (!total) return html`<${Empty}>${params.search ? "No decision has this." : "No decisions yet. They come from reviewing."}<//>`;
    const rows = decisions.flatMap(({ row, named }) => [row, ...named]);
    const names = [...new Set([...columns, ...rows.flatMap((row) => Object.keys(row ?? {}))])].filter((name) => columns.includes(name) || name !== index.definition.key);
    const head = ["", "By", ...names];
    function body(decision) {
      const [kind, verdict, keys] = verdictOf(decision);
      const takeBack = () => task.run(() => remove(`${path}/decisions/${decision.id}`), loaded.reload);
      const first = [
        html`<div class="verdict">
            <${Badge} kind=${kind}>${verdict}<//>
            ${may("write") && html`<${Button} class="quiet" disabled=${task.busy} onClick=${takeBack}>Take back<//>`}
          </div>
          ${!decision.applies && html`<small>No longer applies</small>`}`,
        html`${decision.by} <span class="muted">${when(decision.at)}</span>`,
        ...names.map((name) => short(decision.row[name]) && html`<strong>${short(decision.row[name])}</strong>`),
      ];
      const named = (row, at) => [
        html`<span class="muted">Key ${keyText(keys[at])}${!row && " is gone"}</span>`,
        null,
        ...names.map((name) => row && html`<${Differences} value=${row[name]} from=${decision.row[name]} />`),
      ];
      const unshown = keys.length - decision.named.length;
      return html`<tbody key=${decision.id}>
        <${Line} head=${head} cells=${first} />
        ${decision.named.slice(0, keys.length).map((row, at) => html`<${Line} class="below" head=${head} cells=${named(row, at)} />`)}
        ${unshown > 0 && html`<tr class="below"><td class="muted" colspan=${head.length}>and ${count(unshown, "other")}</td></tr>`}
      </tbody>`;
    }
    return html`<${Table} head=${head}>${decisions.map(body)}<//><${Pager} start=${query.offset} total=${total} />`;
  }
  return html`<section class="card">
    <div class="heading">
      <${Filter} label="Find a decision" params=${params} />
      <span class="muted">Below each input are the rows that the decision names.</span>
    </div>
    <${Problem} of=${task} />
    <${Loaded} of=${loaded} show=${show} />
  </section>`;
}
