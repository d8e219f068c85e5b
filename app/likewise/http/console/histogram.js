// How scores are spread, with a threshold to move over them.

import { html, number } from "./ui.js";

const BINS = 100;

// `kindOf(at)` colours the row at a position. Scores and the threshold, which is in percent, share the axis.
export function Histogram({ label, scores, kindOf, kinds, threshold, least = 0, onMove }) {
  const bins = Array.from({ length: BINS }, () => Object.fromEntries(kinds.map((kind) => [kind, 0])));
  scores.forEach((score, at) => bins[Math.min(Math.floor(score * BINS + 1e-6), BINS - 1)][kindOf(at)]++);
  const totals = bins.map((bin) => kinds.reduce((sum, kind) => sum + bin[kind], 0));
  // Nearly all rows are at the two ends, which on a linear scale would flatten those that matter.
  const height = (total) => `${(100 * Math.log1p(total)) / Math.log1p(Math.max(...totals, 1))}%`;
  function move(event) {
    event.target.value = Math.max(event.target.valueAsNumber, least);
    onMove(event.target.valueAsNumber);
  }
  return html`<div class="histogram">
    <div class="bars" aria-hidden="true">
      ${bins.map(
        (bin, at) =>
          html`<div style=${{ height: height(totals[at]) }} title="${at}%: ${number(totals[at])}">
            ${kinds.map((kind) => bin[kind] > 0 && html`<i class=${kind} style=${{ flexGrow: bin[kind] }} />`)}
          </div>`,
      )}
      <b style=${{ left: `${threshold}%` }} />
    </div>
    <input type="range" aria-label=${label} min="0" max="100" value=${threshold} onInput=${move} />
    <div class="axis"><span>0%</span><span>50%</span><span>100%</span></div>
  </div>`;
}
