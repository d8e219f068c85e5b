// Answering rows by keyboard: a stored run's or the queue's. Each answer is saved at once as a decision.

import { may } from "./api.js";
import { Candidates } from "./candidates.js";
import { useDeciding, YourName } from "./deciding.js";
import { setParams } from "./place.js";
import { Search } from "./search.js";
import { useLoaded } from "./tasks.js";
import { Badge, Button, count, Empty, html, Loaded, number, Problem, short, useLayoutEffect, useRef, useState } from "./ui.js";

export const MOST_CANDIDATES = 30;
const HOTKEYS = 9;
const isWorthShowing = (candidate, rank) => rank < 3 || candidate.confidence >= 0.02;

export const Learning = ({ decided = 0, settled = 0, index }) =>
  html`<p class="muted learning" role="status">
    ${decided + settled > 0 && `Rows decided by a person: ${number(decided)}. Settled without one: ${number(settled)}. `}
    ${index.learned.in_use && `The index has learnt from ${count(index.learned.decisions, "decision")}.`}
  </p>`;

// `load` gives the item with an `id`, or the next that is not in `skip`. Items come `inTurn`, or one stays open.
// The address has the skipped ones as `skip` and, if items are `addressable`, the shown one as `row`.
export function Review({ index, path, columns, scope, params, inTurn, addressable, load, onChange, onClose }) {
  const [turn, setTurn] = useState(0);
  const [allReasons, setAllReasons] = useState(false);
  const [searching, setSearching] = useState(false);
  const { task, decide, takeBack, undo } = useDeciding(path, scope);
  const card = useRef();
  const given = useRef();
  const skipped = params.skip?.split(",").map(Number) ?? [];
  const id = Number(params.row) || null;
  const loaded = useLoaded(
    async (job) => {
      // Putting a row's number into the address is no reason to ask for it again.
      const known = given.current;
      given.current = null;
      if (known && known.id === id) return known;
      const found = await load({ id, skip: skipped }, job);
      if (found && !id && addressable && !job.signal.aborted) setParams({ row: (given.current = found).id });
      return found;
    },
    [id, skipped, turn],
  );
  const item = !loaded.outdated && !task.busy && loaded.value;
  const candidates = (loaded.value?.candidates ?? []).filter(isWorthShowing);
  const isMember = loaded.value?.member != null;

  function move(changes) {
    setParams(changes);
    setTurn((old) => old + 1);
    setSearching(false);
    card.current.focus({ preventScroll: true });
  }
  const changed = (changes) => (move(changes), void onChange());
  function answer(candidate) {
    const { row, on, map, member } = item;
    const ofMember = () => (candidate ? [{ together: [member, candidate.key] }] : item.candidates.map(({ key }) => ({ apart: [member, key] })));
    const body = isMember ? { decisions: ofMember() } : { on, map, decisions: [{ row, ...(candidate ? { is: candidate.key } : { none: true }) }] };
    decide(body, item.id, () => changed(inTurn ? { row: null } : {}));
  }
  const canAnswer = item && may("write");
  const actions = {
    n: canAnswer && (() => answer(null)),
    s: item && inTurn && (() => move({ row: null, skip: [...skipped, item.id].join() })),
    b: !task.busy && skipped.length > 0 && (() => move({ row: addressable && skipped.at(-1), skip: skipped.slice(0, -1).join() })),
    u: undo && !task.busy && (() => undo((place) => changed(addressable ? { row: place } : {}))),
    f: loaded.value && (() => setSearching(!searching)),
    w: () => setAllReasons(!allReasons),
    escape: searching ? () => (setSearching(false), card.current.focus()) : onClose,
  };
  useLayoutEffect(() => {
    function press(event) {
      const key = event.key.toLowerCase();
      const isTyping = event.target.matches("input:not([type=range]), select") && !(key === "escape" && event.target.closest(".search"));
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      const chosen = canAnswer && !searching && /^[1-9]$/.test(key) && candidates[key - 1];
      const arrows = event.target.matches("input") ? {} : { arrowright: "s", arrowleft: "b" };
      const action = chosen ? () => answer(chosen) : actions[{ ...arrows, "/": "f" }[key] ?? key];
      if (action) event.preventDefault();
      // A key that is held down must not answer rows that nobody has seen.
      if (action && !event.repeat) action();
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
  useLayoutEffect(() => card.current.focus({ preventScroll: true }), []);

  const verb = isMember ? "Same thing" : "This one";
  const onChoose = may("write") && ((candidate) => canAnswer && answer(candidate));
  function show(shown) {
    if (!shown && !inTurn) return html`<${Empty}>There is no such row.<//>`;
    if (!shown)
      return html`<div class="empty">
        <h2>${skipped.length ? `${number(skipped.length)} skipped` : "Nothing is left to review"}</h2>
        ${skipped.length > 0 && html`<${Button} onClick=${() => move({ skip: null })}>Go through them again<//>`}
      </div>`;
    const { decided, decision, more = [] } = shown;
    return html`${(decided || !inTurn) &&
      html`<p class="actions">
        <${Badge} kind=${decision} />
        ${decided && html`<span class="muted">Decided${decided.by && ` by ${decided.by}`}</span>`}
        ${decided && may("write") && html`<${Button} class="quiet" onClick=${() => takeBack([decided.id], () => changed({}))}>Take back<//>`}
      </p>`}
      <${Candidates} input=${shown} candidates=${searching ? [] : candidates} hotkeys=${HOTKEYS} verb=${verb} allReasons=${allReasons} onChoose=${onChoose} />
      ${!candidates.length && !searching && html`<p class="muted">No row of the index is like this one. You can still search for its match.</p>`}
      ${more.length > 0 && html`<p class="muted">Also in the file: ${more.map(([name, value]) => `${name} ${short(value, 80) || "–"}`).join(" · ")}</p>`}
      ${searching && html`<${Search} index=${index} path=${path} columns=${columns} verb=${verb} onChoose=${onChoose} />`}`;
  }
  const button = (key, label, hotkey = key.toUpperCase()) =>
    html`<${Button} hotkey=${hotkey} disabled=${!actions[key]} onClick=${actions[key]}>${label}<//>`;
  return html`<section class="card queue" tabindex="-1" ref=${card} aria-busy=${loaded.outdated || Boolean(task.busy)}>
    <div class="heading">
      <h2>${isMember ? "Does this row belong with the others of its entity?" : "Which row of the index is it?"}</h2>
      ${may("write") && html`<${YourName} />`}
    </div>
    <${Problem} of=${task} />
    <${Loaded} of=${loaded} show=${show} />
    <div class="actions">
      ${may("write") && button("n", "None of these")} ${inTurn && [button("s", "Skip"), button("b", "Previous")]}
      ${may("write") && button("u", "Undo")} ${button("f", searching ? "Candidates" : "Find another")}
      ${button("w", allReasons ? "Fewer reasons" : "All reasons")} ${button("escape", "Close", "Esc")}
    </div>
  </section>`;
}
