// An index's review queue, which lookups, pipelines and resolving fill and several people share.

import { call, get, may, randomId } from "./api.js";
import { Meter } from "./differences.js";
import { link, linkWith, setParams } from "./place.js";
import { Learning, MOST_CANDIDATES, Review } from "./review.js";
import { useLoaded } from "./tasks.js";
import { count, Empty, html, keyText, Loaded, number, PAGE, Pager, short, startOf, Table, text, Totals, useEffect, when } from "./ui.js";

// Names may be equal or blank, so it is the tab that holds an item.
function reviewer() {
  if (!sessionStorage.getItem("reviewer")) sessionStorage.setItem("reviewer", randomId());
  return sessionStorage.getItem("reviewer");
}

const labelOf = ({ member, seen }) => (member !== null ? `Member ${keyText(member)}` : seen > 1 ? `Seen ${number(seen)} times` : "Seen once");

// A member is a row of the index, whose other columns help to judge it.
async function asItem(item, path, job) {
  if (!item) return null;
  const stored = item.member !== null && (await get(`${path}/rows/${encodeURIComponent(text(item.member))}`, {}, job).catch(() => null));
  return { ...item, row: { ...item.row, ...stored }, label: labelOf(item) };
}

export function Queue({ params, onChange, ...about }) {
  const { index, path, columns } = about;
  const inTurn = Boolean(params.review) && may("write");
  const page = { offset: startOf(params), limit: PAGE };
  const loaded = useLoaded((job) => get(`${path}/reviews`, { ...page, candidates: 1 }, job), [page], { polled: true });
  const shown = { candidates: MOST_CANDIDATES, explain: true };
  const take = (limit, more, job) => call("POST", `${path}/reviews/next`, { limit, reviewer: reviewer(), ...more }, job);
  useEffect(() => () => inTurn && take(0).catch(() => {}), [inTurn]);
  async function load({ id, skip }, job) {
    if (inTurn) return asItem((await take(1, { ...shown, skip }, job)).reviews[0], path, job);
    const item = (await get(`${path}/reviews`, { ...page, ...shown }, job)).reviews.find((each) => each.id === id);
    if (!item) setParams({ row: null });
    return asItem(item, path, job);
  }
  const line = (item) => [
    html`<a href=${linkWith({ row: item.id })}>${labelOf(item)}</a>${item.claimed_until && html`<small>Somebody has it</small>`}`,
    ...columns.map((name) => short(item.row[name])),
    item.candidates[0] && html`<${Meter} value=${item.candidates[0].confidence} />`,
    html`<span class="muted">${when(item.queued_at)}</span>`,
  ];
  const list = ({ total, reviews }) =>
    html`<section class="card">
      <div class="heading">
        <h2>${count(total, "question")}</h2>
        <span class="muted">Those that teach most come first.</span>
        ${total > 0 && may("write") && html`<a class="button primary" href=${link(["indexes", index.name, "queue"], { review: 1 })}>Start reviewing</a>`}
      </div>
      ${total > 0
        ? html`<${Table} head=${["", ...columns, "Confidence", "Queued"]} lines=${reviews.map(line)} /><${Pager} start=${page.offset} total=${total} />`
        : html`<${Empty}>Nothing waits. Doubtful rows come here from pipelines, lookups, entities and matched files that ask for it.<//>`}
    </section>`;
  const show = (listed) =>
    html`<section class="card">
        <${Totals}
          totals=${[["review", listed.rows.waiting, "Waiting"], ["match", listed.rows.decided, "Decided"], ["match", listed.rows.settled, "Settled"]]}
        />
        <${Learning} index=${index} />
      </section>
      ${inTurn || params.row
        ? html`<${Review}
            key=${inTurn}
            ...${about}
            scope="${path}/reviews"
            params=${params}
            inTurn=${inTurn}
            load=${load}
            onChange=${() => (loaded.reload(), onChange())}
            onClose=${() => setParams({ review: null, row: null, skip: null })}
          />`
        : list(listed)}`;
  return html`<${Loaded} of=${loaded} show=${show} />`;
}
