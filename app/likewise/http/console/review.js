// The review queue. Each answer is saved at once as a decision.

import { call } from "./api.js";
import { Differences, Explanation, Meter } from "./differences.js";
import { count, html, number, Problem, short, text, useLayoutEffect, useLoaded, useRef, useState, useTask } from "./ui.js";

const MOST_SHOWN = 9;
const MOST_FIELDS = 12;

// `settled` maps an input to what replaces its lines' outcome, with the `id` of the decision that was made for it.
export function Review({ path, on, accept, queue, settled, active, onSettle, onClose }) {
  const [at, setAt] = useState(0);
  const [by, setBy] = useState(localStorage.getItem("by") ?? "");
  const [why, setWhy] = useState(false);
  const task = useTask();
  const saving = useRef(false);
  const card = useRef();
  const input = queue[at];
  const row = input && Object.fromEntries(on.map((name, column) => [name, input.values[column]]));
  const open = (each) => !settled.has(each);
  const following = () => {
    const next = queue.findIndex((each, place) => place > at && open(each));
    return next < 0 ? queue.length : next;
  };

  function settle(candidate, more) {
    const outcome = candidate
      ? { decision: "match", key: [candidate.key].flat().map(text).join(", "), found: on.map((name) => candidate.row[name]) }
      : { decision: "no_match", confidence: 0 };
    onSettle((old) => new Map(old).set(input, { confidence: 1, ...outcome, ...more }));
    setAt(following());
  }

  const loaded = useLoaded(
    async (job) => {
      if (!input) return null;
      const body = { rows: [row], on, accept, limit: MOST_SHOWN, explain: true };
      const [{ decision, candidates }] = (await call("POST", `${path}/fuzzy-lookup`, body, job)).results;
      if (job.signal.aborted) return null;
      if (decision === "review") return { input, candidates: candidates.filter((c, rank) => rank < 3 || c.confidence >= 0.02) };
      // Somebody has answered meanwhile, perhaps for another spelling of the same input.
      if (decision === "match") settle(candidates[0], { confidence: candidates[0].confidence });
      else settle(null);
    },
    [input],
  );
  const candidates = input && loaded.value?.input === input ? loaded.value.candidates : null;

  function save(work) {
    if (saving.current) return;
    saving.current = true;
    task.run(() => work().finally(() => (saving.current = false)));
  }
  const decide = (candidate) =>
    save(async () => {
      const decision = { row, by: by.trim() || null, ...(candidate ? { is: candidate.key } : { none: true }) };
      const { decisions } = await call("POST", `${path}/decisions`, { decisions: [decision], on });
      settle(candidate, { id: decisions[0].id });
    });
  const latest = [...settled].findLast(([each, { id }]) => id && queue.includes(each));
  const undo = () =>
    latest &&
    save(async () => {
      await call("DELETE", `${path}/decisions/${latest[1].id}`);
      // What was found settled since may have rested on that decision.
      onSettle((old) => new Map([...old].filter(([each, { id }]) => id && each !== latest[0])));
      setAt(queue.indexOf(latest[0]));
    });
  const skip = () => saving.current || setAt(following());
  function back() {
    const previous = queue.findLastIndex((each, place) => place < at && open(each));
    if (previous >= 0 && !saving.current) setAt(previous);
  }

  useLayoutEffect(() => {
    function press(event) {
      if (!active || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
      const keys = { w: () => setWhy(!why), u: undo, s: skip, arrowright: skip, arrowleft: back, escape: onClose };
      // A key that is held down must not answer rows that nobody has seen.
      if (candidates) keys.n = () => decide(null);
      candidates?.forEach((candidate, rank) => (keys[rank + 1] = () => decide(candidate)));
      const action = keys[event.key.toLowerCase()];
      if (action) event.preventDefault();
      if (action && !event.repeat) action();
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
  useLayoutEffect(() => card.current.focus(), []);

  const left = queue.filter(open).length;
  const button = (key, label, action, enabled = true) =>
    html`<button disabled=${!enabled} onClick=${action}><kbd>${key}</kbd> ${label}</button>`;
  return html`<section class="card queue" tabindex="-1" ref=${card} aria-busy=${Boolean(input && !candidates)}>
    <div class="heading">
      <h2>Review</h2>
      <span class="muted" role="status">${number(queue.length - left)} of ${number(queue.length)} decided</span>
      <progress value=${1 - left / queue.length} />
      <label class="actions">
        Your name
        <input maxlength="200" value=${by} onInput=${({ target }) => (setBy(target.value), localStorage.setItem("by", target.value))} />
      </label>
    </div>
    <${Problem} of=${loaded} /><${Problem} of=${task} />
    ${input && loaded.value && html`<${Comparison} ...${loaded.value} on=${on} why=${why} onChoose=${candidates && decide} />`}
    ${!input &&
    html`<div class="empty">
      <h2>${left ? `${number(left)} skipped` : "All reviewed"}</h2>
      <p class="muted">Your decisions are saved. They are in the download, and will not be asked for again.</p>
    </div>`}
    <div class="actions">
      ${input && button("N", "None of these", () => decide(null), Boolean(candidates))}
      ${input && button("S", "Skip", skip)}
      ${button("U", "Undo", undo, Boolean(latest))}
      ${input && button("W", why ? "Fewer reasons" : "All reasons", () => setWhy(!why))}
      ${button("Esc", "Back to the rows", onClose)}
    </div>
  </section>`;
}

function Comparison({ input, candidates, on, why, onChoose }) {
  const others = Object.keys(candidates[0].row).filter((name) => !on.includes(name));
  const line = (label, first, cell, kind) =>
    html`<tr class=${kind}><th>${label}</th><td class="input">${first}</td>${candidates.map((c) => html`<td>${cell(c)}</td>`)}</tr>`;
  return html`<div class="scroll">
    <table class="comparison">
      <thead>
        <tr>
          <th />
          <th class="input">Row ${number(input.first)}${input.rows > 1 && ` and ${count(input.rows - 1, "other")}`}</th>
          ${candidates.map(
            (candidate, rank) => html`<th><button onClick=${() => onChoose?.(candidate)}><kbd>${rank + 1}</kbd> This one</button></th>`,
          )}
        </tr>
      </thead>
      <tbody>
        ${on.map((name, at) => line(name, short(input.values[at]), (c) => html`<${Differences} value=${c.row[name]} from=${input.values[at]} />`))}
        ${others.slice(0, MOST_FIELDS).map((name) => line(name, "", (c) => short(c.row[name]), "muted"))}
        ${line("Confidence", "", (c) => html`<${Meter} value=${c.confidence} />`)}
        ${line(why ? "Why" : "Against", "", (c) => html`<${Explanation} of=${c.explanation} onlyAgainst=${!why} />`)}
      </tbody>
    </table>
  </div>`;
}
