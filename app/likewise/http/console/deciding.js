// Saving decisions, and taking the latest back.

import { call, randomId, remove } from "./api.js";
import { useTask } from "./tasks.js";
import { html, useRef, useState } from "./ui.js";

const MOST_UNDONE = 200;

// `path` is an index's or a grouped run's. This tab remembers, for each `scope`, which decisions Undo would take back.
export function useDeciding(path, scope = path) {
  const task = useTask();
  const unconfirmed = useRef();
  const trail = () => JSON.parse(sessionStorage.getItem(`undo ${scope}`) ?? "[]");
  const keep = (steps) => sessionStorage.setItem(`undo ${scope}`, JSON.stringify(steps.slice(-MOST_UNDONE)));

  // The same answer again, after a failure, has the same `retry_key`s. So it is saved once even if only the reply was lost.
  function decide({ decisions, ...options }, place, then) {
    const said = JSON.stringify(decisions);
    task.run(async () => {
      if (unconfirmed.current?.said !== said) unconfirmed.current = { said, id: randomId() };
      const by = localStorage.getItem("by")?.trim() || null;
      const signed = decisions.map((decision, at) => ({ ...decision, by, retry_key: `${unconfirmed.current.id}-${at}` }));
      const saved = await call("POST", `${path}/decisions`, { ...options, decisions: signed }).catch((error) => {
        throw Object.assign(error, { message: `Your answer ${error.status ? "was not" : "may not be"} saved. ${error.message}` });
      });
      unconfirmed.current = null;
      keep([...trail(), { ids: saved.decisions.map(({ id }) => id), place }]);
    }, then);
  }
  const takeBack = (ids, then) =>
    task.run(async () => {
      for (const id of ids.toReversed()) await remove(`${path}/decisions/${id}`);
      keep(trail().filter((step) => !step.ids.every((id) => ids.includes(id))));
    }, then);
  const latest = trail().at(-1);
  return { task, decide, takeBack, undo: latest && ((then) => takeBack(latest.ids, () => then(latest.place))) };
}

// Enter leaves the field, so that the next key answers.
export function YourName() {
  const [by, setBy] = useState(localStorage.getItem("by") ?? "");
  const leave = ({ key, target }) => (key === "Enter" || key === "Escape") && target.blur();
  const type = ({ target }) => (setBy(target.value), localStorage.setItem("by", target.value));
  return html`<label class="actions">Your name <input maxlength="200" value=${by} onInput=${type} onKeyDown=${leave} /></label>`;
}
