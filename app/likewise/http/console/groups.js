// Browsing, splitting and joining groups: a stored run's, or an index's entities.

import { useDeciding, YourName } from "./deciding.js";
import { Differences, Meter } from "./differences.js";
import { setParams } from "./place.js";
import { useLoaded } from "./tasks.js";
import { Button, Check, count, Empty, Filter, html, keyText, Line, Loaded, number, Pager, Progress, short, startOf, Table, text, useState } from "./ui.js";

const PAGE = 10;
const FEW_MEMBERS = 8;
const MOST_KEYS = 1000;
export const USUAL_ACCEPT = 0.5;

const together = (keys) => (keys.length > 1 ? [{ together: keys.slice(0, MOST_KEYS) }] : []);
const keysOf = (members) => members.map(({ key }) => key);
const fewOf = ([first, ...others]) => [first, ...others.sort((a, b) => a.confidence - b.confidence)].slice(0, FEW_MEMBERS);

// `load` gives a page of groups, each with its `name`, `size`, `confidence`, `clean` row and `members`.
// It is asked again when `basis` changes. `onChange` brings that up to date with the decisions.
export function Groups({ path, compared, params, basis, load, mayCorrect, onChange }) {
  // Each ticked row, with the group in which it was seen. They stay ticked through pages and searches.
  const [ticked, setTicked] = useState(new Map());
  const [opened, setOpened] = useState([]);
  const { task, decide, undo } = useDeciding(path, `${path}/groups`);
  const query = { search: params.search, min_size: params.all || params.search ? 1 : 2, offset: startOf(params), limit: PAGE };
  const loaded = useLoaded((job) => load(query, job), [query, basis]);
  const changed = () => (setTicked(new Map()), onChange().then(loaded.reload));
  const correct = (decisions) => decide({ decisions }, null, changed);

  const chosen = [...ticked.values()];
  const groups = [...new Map(chosen.map(({ group }) => [group.name, group])).values()];
  const rest = groups.flatMap(({ members }) => keysOf(members)).filter((key) => !ticked.has(text(key)));
  const split = () => correct([...together(rest), ...together(keysOf(chosen)), { apart: [rest[0], chosen[0].key] }]);
  const join = () => correct(together([...keysOf(chosen), ...rest]));
  function tick(key, group) {
    const next = new Map(ticked);
    if (!next.delete(text(key))) next.set(text(key), { key, group });
    setTicked(next);
  }

  function show({ total, groups: listed }) {
    if (!listed.length) return html`<${Empty}>${params.search ? "No row has this." : "No such groups."}<//><${Pager} start=${query.offset} total=${total} size=${PAGE} />`;
    const names = [...new Set(listed.flatMap(({ members }) => Object.keys(members[0].row)))];
    const head = ["", "Confidence", ...names];
    function body(group) {
      const { name, size, confidence, clean, members } = group;
      const shown = opened.includes(name) ? members : fewOf(members);
      const approve = mayCorrect && confidence < 1 && size <= MOST_KEYS && (() => correct(together(keysOf(members))));
      const first = [
        html`${name}<small>${count(size, "row")}</small>`,
        approve && html`<${Button} class="quiet" disabled=${task.busy} onClick=${approve}>It is right<//>`,
        ...names.map((column) => short(clean[column]) || null),
      ];
      const member = ({ key, row, confidence: own }) => [
        mayCorrect ? html`<${Check} label="Row ${keyText(key)}" checked=${ticked.has(text(key))} onTick=${() => tick(key, group)} />` : `Row ${keyText(key)}`,
        size > 1 && html`<${Meter} value=${own} />`,
        ...names.map((column) => html`<${Differences} value=${row[column]} from=${compared.includes(column) ? clean[column] : null} />`),
      ];
      return html`<tbody key=${name} class="group">
        <${Line} class="input" head=${head} cells=${first} />
        ${shown.map((each) => html`<${Line} head=${head} cells=${member(each)} />`)}
        ${shown.length < members.length &&
        html`<tr><td colspan=${head.length}><${Button} class="quiet" onClick=${() => setOpened([...opened, name])}>Show ${number(members.length - shown.length)} more<//></td></tr>`}
      </tbody>`;
    }
    return html`<${Table} head=${head}>${listed.map(body)}<//><${Pager} start=${query.offset} total=${total} size=${PAGE} />`;
  }

  return html`<section class="card queue">
    <div class="heading">
      <h2>Most doubtful first</h2>
      <${Filter} label="Find a row" params=${params} />
      <${Check} label="Also rows that are alone" checked=${Boolean(params.all)} onTick=${(all) => setParams({ all: all && 1, start: 0 })} />
      ${mayCorrect && html`<${YourName} />`}
    </div>
    <${Loaded} of=${loaded} show=${show} />
    ${mayCorrect &&
    html`<div class="actions">
      <${Button} disabled=${task.busy || groups.length !== 1 || !rest.length} onClick=${split}>Split off<//>
      <${Button} disabled=${task.busy || groups.length < 2} onClick=${join}>Join their groups<//>
      <${Button} disabled=${task.busy || !undo} onClick=${() => undo(changed)}>Undo<//>
      <span class="muted">${chosen.length ? `Ticked: ${chosen.map(({ key }) => keyText(key)).join(" · ")}` : "Tick rows of one group to split them off, or of several to join those."}</span>
      ${chosen.length > 0 && html`<${Button} class="quiet" onClick=${() => setTicked(new Map())}>Clear<//>`}
      <${Progress} of=${task} label="Grouping" />
    </div>`}
  </section>`;
}
