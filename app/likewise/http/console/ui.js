// What every page uses. Templates make elements and text nodes, never markup from data.

import { useEffect, useRef, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./vendor/hooks.js";
export const html = htm.bind(h);

export const number = (amount) => amount.toLocaleString("en");
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.floor(share * 100 + 1e-6)}%`;
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const text = (value) => (value == null ? "" : typeof value === "object" ? JSON.stringify(value) : `${value}`);
export const short = (value, most = 300) => (text(value).length > most ? `${text(value).slice(0, most)}…` : text(value));

// Work that a person starts. Starting again, or leaving the page, cancels it.
export function useTask() {
  const [state, setState] = useState({});
  const running = useRef();
  useEffect(() => () => running.current?.abort(), []);
  async function run(work) {
    running.current?.abort();
    const { signal } = (running.current = new AbortController());
    const report = (next) => signal.aborted || setState(next);
    report({ busy: true });
    try {
      await work({ signal, progress: (done) => report({ busy: true, done }) });
      report({});
    } catch (error) {
      report({ error: error.message });
    }
  }
  function cancel() {
    running.current?.abort();
    setState({});
  }
  return { ...state, run, cancel };
}

// Data that is fetched again whenever `inputs` change. The old value stays until then.
export function useLoaded(load, inputs) {
  const task = useTask();
  const [value, setValue] = useState();
  const reload = () =>
    task.run(async ({ signal }) => {
      const loaded = await load({ signal });
      if (!signal.aborted) setValue(loaded);
    });
  useEffect(() => void reload(), inputs);
  return { value, error: task.error, reload };
}

export const Problem = ({ of }) => of.error && html`<p class="problem" role="alert">${of.error}</p>`;

export const Progress = ({ of, label }) =>
  of.busy &&
  html`<div class="progress" role="status">
    <span>${label}</span>
    ${of.done > 0 ? html`<progress value=${of.done} /><span>${percent(of.done)}</span>` : html`<progress />`}
    <button type="button" class="quiet" onClick=${of.cancel}>Cancel</button>
  </div>`;

export const DECISIONS = { match: "Match", review: "Review", no_match: "No match" };
export const Badge = ({ kind, children }) => html`<span class="badge ${kind}">${children ?? DECISIONS[kind]}</span>`;

export const Tabs = ({ tabs, chosen, onChoose }) =>
  html`<div class="tabs">
    ${Object.entries(tabs).map(
      ([id, label]) => html`<button aria-pressed=${id === chosen} onClick=${() => onChoose(id)}>${label}</button>`,
    )}
  </div>`;

export const PAGE = 25;

export const Pager = ({ start, total, onMove }) =>
  html`<div class="pager">
    <span>${total ? `${number(start + 1)}–${number(Math.min(start + PAGE, total))} of ${number(total)}` : "None"}</span>
    <button class="quiet" disabled=${!start} onClick=${() => onMove(start - PAGE)}>Previous</button>
    <button class="quiet" disabled=${start + PAGE >= total} onClick=${() => onMove(start + PAGE)}>Next</button>
  </div>`;

// Only one page of the rows is ever in the document.
export function PagedTable({ head, items, row }) {
  const [wanted, setStart] = useState(0);
  const start = wanted < items.length ? wanted : 0;
  return html`<div class="scroll">
      <table>
        <thead><tr>${head.map((name) => html`<th>${name}</th>`)}</tr></thead>
        <tbody>${items.slice(start, start + PAGE).map(row)}</tbody>
      </table>
    </div>
    <${Pager} start=${start} total=${items.length} onMove=${setStart} />`;
}
