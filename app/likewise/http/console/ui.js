// What every page uses. Templates make elements and text nodes, never markup from data.

import { setParams } from "./place.js";
import htm from "./vendor/htm.js";
import { useRef } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

export { useEffect, useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
export const html = htm.bind(h);

export const number = (amount) => amount.toLocaleString("en");
export const count = (amount, noun, plural = `${noun}s`) => `${number(amount)} ${amount === 1 ? noun : plural}`;
export const percent = (share) => `${Math.floor(share * 100 + 1e-6)}%`;
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const text = (value) => (value == null ? "" : typeof value === "object" ? JSON.stringify(value) : `${value}`);
export const short = (value, most = 300) => (text(value).length > most ? `${text(value).slice(0, most)}…` : text(value));
export const keyText = (key) => short([key].flat().map(text).join(", "));

// The second click of a double click would land on whatever the first has brought under the pointer.
export const Button = ({ onClick, hotkey, children, ...rest }) =>
  html`<button type="button" onClick=${(event) => event.detail > 1 || onClick()} ...${rest}>
    ${hotkey && html`<kbd>${hotkey}</kbd>${" "}`}${children}
  </button>`;

export const Select = ({ options, onChoose, ...rest }) =>
  html`<select onChange=${(event) => onChoose(event.target.value)} ...${rest}>
    ${(Array.isArray(options) ? options : Object.entries(options)).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
  </select>`;
export const asOptions = (names) => names.map((name) => [name, short(name, 60)]);

export const Check = ({ label, checked, onTick }) =>
  html`<label class="check"><input type="checkbox" checked=${checked} onChange=${(e) => onTick(e.target.checked)} />${label}</label>`;

export const Problem = ({ of }) =>
  of.error &&
  html`<p class="problem" role="alert">${of.error}${of.retry && html`${" "}<${Button} class="quiet" onClick=${of.retry}>Try again<//>`}</p>`;

export const Waiting = ({ label = "Loading", done, onCancel }) =>
  html`<div class="progress" role="status">
    <span>${label}</span>
    ${done > 0 ? html`<progress value=${done} /><span>${percent(done)}</span>` : html`<progress />`}
    ${onCancel && html`<${Button} class="quiet" onClick=${onCancel}>Cancel<//>`}
  </div>`;

// A task's progress, or its failure.
export const Progress = ({ of, label, cancellable }) =>
  of.busy ? html`<${Waiting} label=${label} done=${of.done} onCancel=${cancellable && of.cancel} />` : html`<${Problem} of=${of} />`;

// What `show` makes of a loaded value. An outdated one is dimmed, and cannot be clicked.
export const Loaded = ({ of, show, label }) =>
  html`<${Problem} of=${of} />
    ${of.value !== undefined
      ? html`<div class="loaded" aria-busy=${of.outdated} inert=${of.outdated}>${show(of.value)}</div>`
      : !of.error && html`<${Waiting} label=${label} />`}`;

export const DECISIONS = { match: "Match", review: "Review", no_match: "No match" };
export const Badge = ({ kind, children }) => html`<span class="badge ${kind}">${children ?? DECISIONS[kind]}</span>`;

// Each total is its kind, its number and its label. With `onChoose` they are filters.
export const Totals = ({ totals, chosen, onChoose }) =>
  html`<div class="totals">
    ${totals.map(([kind, amount, label]) =>
      onChoose
        ? html`<button class=${kind} aria-pressed=${chosen === kind} onClick=${() => onChoose(chosen === kind ? null : kind)}>
            <b>${number(amount)}</b> ${label}
          </button>`
        : html`<p class=${kind}><b>${number(amount)}</b> ${label}</p>`,
    )}
  </div>`;

export const PAGE = 25;
export const startOf = (params) => Math.max(Number.parseInt(params.start) || 0, 0);

export function Pager({ start, total, size = PAGE }) {
  const move = (to) => () => setParams({ start: Math.max(to, 0) });
  const shown = start < total ? `${number(start + 1)}–${number(Math.min(start + size, total))} of ${number(total)}` : "";
  return (
    (total > size || start > 0) &&
    html`<div class="pager">
      <span>${shown}</span>
      <button class="quiet" disabled=${!start} onClick=${move(Math.min(start, total) - size)}>Previous</button>
      <button class="quiet" disabled=${start + size >= total} onClick=${move(start + size)}>Next</button>
    </div>`
  );
}

// Its text goes into the address, once the typing pauses.
export function Filter({ label, params }) {
  const timer = useRef();
  function type({ target }) {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => target.isConnected && setParams({ search: target.value.trim(), start: 0 }), 200);
  }
  return html`<input type="search" maxlength="200" aria-label=${label} placeholder=${label} defaultValue=${params.search} onInput=${type} />`;
}

// Each cell carries its column's name, which a narrow screen shows beside it in place of the head.
export const Line = ({ head, cells, ...rest }) =>
  html`<tr ...${rest}>${cells.map((cell, at) => html`<td data-label=${head[at]}>${cell}</td>`)}</tr>`;

export const Table = ({ head, lines, children, ...rest }) =>
  html`<div class="scroll">
    <table ...${rest}>
      <thead><tr>${head.map((name) => html`<th>${name}</th>`)}</tr></thead>
      ${lines && html`<tbody>${lines.map((cells) => html`<${Line} head=${head} cells=${cells} />`)}</tbody>`} ${children}
    </table>
  </div>`;

export const Empty = ({ children }) => html`<p class="muted empty">${children}</p>`;
