// How confidences are spread, with a threshold to move over them.

import { html, number, useEffect, useRef, useState } from "./ui.js";

const SETTLE_MILLISECONDS = 300;

// `bins` has each kind's rows at each percent. `onMove` gets the threshold once it has come to rest and nothing is `busy`.
export function Threshold({ label, bins = {}, threshold, least = 0, busy, onMove, children }) {
  const [wanted, setWanted] = useState(null);
  const [atRest, setAtRest] = useState(false);
  const timer = useRef();
  const held = Math.round(threshold * 100);
  const shown = wanted ?? held;
  useEffect(() => {
    if (busy || wanted === null || atRest === false) return;
    if (atRest === "sent" || wanted === held) return setWanted(null);
    setAtRest("sent");
    onMove(wanted / 100);
  }, [busy, wanted, atRest]);
  function move({ target }) {
    clearTimeout(timer.current);
    target.value = Math.max(target.valueAsNumber, least);
    setWanted(target.valueAsNumber);
    setAtRest(false);
  }
  const release = () => (timer.current = setTimeout(() => setAtRest(true), SETTLE_MILLISECONDS));

  const kinds = Object.keys(bins);
  const totals = (bins[kinds[0]] ?? []).map((_, at) => kinds.reduce((sum, kind) => sum + bins[kind][at], 0));
  // Nearly all rows are at the two ends, which on a linear scale would flatten those that matter.
  const height = (total) => `${(100 * Math.log1p(total)) / Math.log1p(Math.max(...totals, 1))}%`;
  return html`<div class="histogram" aria-busy=${wanted !== null}>
    <div class="bars" aria-hidden="true" hidden=${!kinds.length}>
      ${totals.map(
        (total, at) =>
          html`<div style=${{ height: height(total) }} title="${at}%: ${number(total)}">
            ${kinds.map((kind) => bins[kind][at] > 0 && html`<i class=${kind} style=${{ flexGrow: bins[kind][at] }} />`)}
          </div>`,
      )}
      <b style=${{ left: `${shown}%` }} />
    </div>
    <input type="range" aria-label=${label} min="0" max="100" value=${shown} disabled=${!onMove} onInput=${move} onChange=${release} />
    <div class="axis"><span>0%</span><span>50%</span><span>100%</span></div>
    <p class="muted">${label}: <strong>${shown}%</strong>. ${children}</p>
  </div>`;
}
