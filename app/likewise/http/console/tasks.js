// Waiting for the service.

import { useEffect, useLayoutEffect, useRef, useState } from "./vendor/hooks.js";

const POLL_MILLISECONDS = 5000;

// The frame sets `report`, for the failures of work whose page was left.
export const unseen = { report: null };

// Work that a person starts. One goes on at a time, also when its page is left. `then` gets its result if the page was not.
export function useTask() {
  const [state, setState] = useState({});
  const own = useRef({ shown: true, running: null }).current;
  useEffect(() => () => (own.shown = false), []);
  async function run(work, then) {
    if (own.running) return;
    const { signal } = (own.running = new AbortController());
    const report = (next) => signal.aborted || setState(next);
    report({ busy: true });
    try {
      const result = await work({ signal, progress: (done) => report({ busy: true, done }) });
      // If only what follows fails, trying again must not do the work twice.
      work = () => result;
      if (own.shown && !signal.aborted) await then?.(result);
      report({});
    } catch (error) {
      report({ error: error.message, retry: (error.status ?? 500) >= 429 && !error.isAdvice && (() => run(work, then)) });
      if (!own.shown) unseen.report(error.message);
    } finally {
      if (own.running?.signal === signal) own.running = null;
    }
  }
  function cancel() {
    own.running?.abort();
    own.running = null;
    setState({});
  }
  return { ...state, run, cancel };
}

// What a task throws when a form is not filled in, so that trying again would not help.
export const advice = (message) => Object.assign(new Error(message), { isAdvice: true });

// Data that is fetched again whenever `inputs` change. The old value stays until then, and is `outdated`.
// What is `polled` is also fetched every few seconds, and when the window is returned to.
export function useLoaded(load, inputs, { polled } = {}) {
  const [state, setState] = useState({});
  const own = useRef({}).current;
  const basis = JSON.stringify(inputs);
  async function fetchAnew() {
    if (own.isLeft) return;
    own.running?.abort();
    const { signal } = (own.running = new AbortController());
    const next = await Promise.resolve(load({ signal })).then(
      (value) => ({ value, error: null }),
      (error) => ({ error: error.message, ...((error.status === 404 || own.loaded !== basis) && { value: undefined }) }),
    );
    if (signal.aborted) return;
    [own.running, own.loaded] = [null, basis];
    setState((old) => ({ ...old, ...next, basis }));
  }
  own.fetchAnew = fetchAnew;
  // A slow answer to the same question is waited for. Dropping it each time might leave none at all.
  const reload = () =>
    (own.queued ??= Promise.resolve(own.fetching).then(() => ((own.queued = null), (own.fetching = own.fetchAnew()))));
  useLayoutEffect(() => void (own.fetching = fetchAnew()), [basis]);
  useEffect(() => {
    const poll = () => polled && !document.hidden && !own.running && reload();
    const timer = setInterval(poll, POLL_MILLISECONDS);
    addEventListener("focus", poll);
    return () => (clearInterval(timer), removeEventListener("focus", poll), own.running?.abort(), (own.isLeft = true));
  }, []);
  const outdated = state.basis !== basis;
  return { value: state.value, error: !outdated && state.error, outdated, reload, retry: reload };
}
