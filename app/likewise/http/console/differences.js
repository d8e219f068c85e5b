// Showing how a reference row differs from an input, and why the service scored it as it did.

import { html, percent, short } from "./ui.js";

const WORD = /[\p{L}\p{N}\p{M}]+/gu;
const fold = (letters) => letters.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

// For each letter of a word, whether it is in the longest sequence that it has in common with another.
function shared(letters, others) {
  const lengths = Array.from({ length: letters.length + 1 }, () => new Uint16Array(others.length + 1));
  for (let i = letters.length - 1; i >= 0; i--)
    for (let j = others.length - 1; j >= 0; j--)
      lengths[i][j] = letters[i] === others[j] ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
  const kept = letters.map(() => false);
  for (let i = 0, j = 0; i < letters.length && j < others.length; )
    if (letters[i] === others[j]) [kept[i], i, j] = [true, i + 1, j + 1];
    else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  return kept;
}

function marked(word, others) {
  if (others.includes(fold(word))) return word;
  const letters = [...word];
  let [kept, best] = [letters.map(() => false), 0.5];
  for (const other of others) {
    const found = shared(letters.map(fold), [...other]);
    const likeness = (2 * found.filter(Boolean).length) / (letters.length + other.length);
    if (likeness >= best) [kept, best] = [found, likeness];
  }
  // A word that only lacks letters has none to mark.
  if (kept.every(Boolean)) return html`<mark class="lacking">${word}</mark>`;
  const runs = [];
  letters.forEach((letter, at) => (kept[at] === kept[at - 1] ? (runs.at(-1)[0] += letter) : runs.push([letter, kept[at]])));
  return runs.map(([run, same]) => (same ? run : html`<mark>${run}</mark>`));
}

// A value, with a mark on what `from` does not have. The order of words, case and accents do not count.
export function Differences({ value, from }) {
  const shown = short(value).normalize();
  const others = fold(short(from)).match(WORD);
  if (!shown) return html`<span class="muted">–</span>`;
  if (!others) return shown;
  const words = shown.match(WORD) ?? [];
  return shown.split(WORD).map((gap, at) => [gap, words[at] && marked(words[at], others)]);
}

export const Meter = ({ value }) =>
  html`<span class="meter"><span><i style=${{ width: `${value * 100}%` }} /></span>${percent(value)}</span>`;

export const Explanation = ({ of, onlyAgainst }) =>
  html`<ul class="explanation">
    ${!onlyAgainst && of.for.map((sentence) => html`<li class="for">${short(sentence)}</li>`)}
    ${of.against.map((sentence) => html`<li class="against">${short(sentence)}</li>`)}
  </ul>`;
