// Rows of an index below the input that they may be, with what differs marked.

import { Differences, Explanation, Meter } from "./differences.js";
import { Button, html, Line, short, Table } from "./ui.js";

// `input` has a `row` and perhaps a `label`, which gives it a line of its own. The first `hotkeys` candidates get a number.
export function Candidates({ input, candidates, hotkeys = 0, verb = "This one", allReasons, onChoose }) {
  const names = [...new Set([...(input.label ? Object.keys(input.row) : []), ...candidates.flatMap(({ row }) => Object.keys(row))])];
  const head = [...(input.label || onChoose ? [""] : []), "Confidence", ...names];
  const line = (first, ...cells) => (head.length > cells.length ? [first, ...cells] : cells);
  function body(candidate, rank) {
    const choice = onChoose && html`<${Button} hotkey=${rank < hotkeys && rank + 1} onClick=${() => onChoose(candidate)}>${verb}<//>`;
    const values = names.map((name) => html`<${Differences} value=${candidate.row[name]} from=${input.row[name]} />`);
    const { explanation } = candidate;
    return html`<tbody class="candidate">
      <${Line} head=${head} cells=${line(choice, html`<${Meter} value=${candidate.confidence} />`, ...values)} />
      ${(explanation?.against.length > 0 || (explanation && allReasons)) &&
      html`<tr class="below">
        ${head[0] === "" && html`<td />`}
        <td colspan=${names.length + 1}><${Explanation} of=${explanation} onlyAgainst=${!allReasons} /></td>
      </tr>`}
    </tbody>`;
  }
  return html`<${Table} class="comparison" head=${head}>
    ${input.label &&
    html`<tbody class="input"><${Line} head=${head} cells=${[input.label, null, ...names.map((name) => short(input.row[name]) || null)]} /></tbody>`}
    ${candidates.map(body)}
  <//>`;
}
