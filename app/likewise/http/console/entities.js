// The entities of an index that resolves its rows.

import { call, get, may } from "./api.js";
import { Download } from "./files.js";
import { Groups, USUAL_ACCEPT } from "./groups.js";
import { Threshold } from "./histogram.js";
import { useTask } from "./tasks.js";
import { Button, html, number, Problem, Progress, Totals, when } from "./ui.js";

export function Entities({ index, path, columns, params, onChange }) {
  const task = useTask();
  const { resolved, definition } = index;
  // An index may be made of an earlier download, and so have columns like the added ones.
  const prefix = index.stored.some((name) => /^_(entity|size|confidence)$/i.test(name)) ? "new_" : null;
  const resolve = () => call("POST", `${path}/resolve`);
  async function setAccept(confidence) {
    await call("PUT", path, { ...definition, resolve: { ...definition.resolve, accept: { confidence } } });
    await resolve();
  }

  // The text may be of any one column, so it is looked up in each, and the likest rows lead.
  async function search({ search: typed, limit }, job) {
    const lookUp = (name) => call("POST", `${path}/fuzzy-lookup`, { rows: [{ [name]: typed }], on: [name], prefix: true, limit }, job);
    const candidates = (await Promise.all(columns.map(lookUp))).flatMap(({ results }) => results[0].candidates);
    const likest = candidates.filter(({ entity, similarity }) => entity && similarity >= 0.4).sort((a, b) => b.similarity - a.similarity);
    const entities = [...new Set(likest.map(({ entity }) => entity))].slice(0, limit).map((entity) => ({ entity }));
    return { total: entities.length, entities };
  }
  async function load(query, job) {
    const { total, entities } = await (query.search ? search(query, job) : get(`${path}/entities`, { ...query, order: "confidence" }, job));
    const found = await Promise.all(entities.map(({ entity }) => get(`${path}/entities/${entity}`, {}, job)));
    const asGroup = ({ entity, clean, members }) => {
      const confidence = members.reduce((least, member) => Math.min(least, member.confidence), 1);
      return { name: `Entity ${number(entity)}`, size: members.length, confidence, clean, members };
    };
    return { total, groups: found.map(asGroup) };
  }

  return html`<section class="card">
      <div class="heading">
        <span class="muted" role="status">
          ${resolved.at ? `Resolved ${when(resolved.at)}.` : "Not resolved yet."} ${resolved.at && resolved.pending && " There have been changes since."}
        </span>
        ${resolved.pending && may("write") && html`<${Button} disabled=${task.busy} onClick=${() => task.run(resolve, onChange)}>Resolve now<//>`}
        <div class="actions">
          <${Download} label="One clean row each" path="${path}/entities" name="${index.name}-entities" prefix=${prefix} />
          <${Download} label="Each row's entity" path="${path}/crosswalk" name="${index.name}-crosswalk" />
        </div>
      </div>
      <div class="summary">
        <${Totals} totals=${[["no_match", index.rows, "Rows"], ["match", resolved.entities, "Entities"]]} />
        <${Threshold}
          label="Confidence needed to join an entity"
          threshold=${definition.resolve.accept.confidence ?? (definition.resolve.min_similarity === null ? USUAL_ACCEPT : 0)}
          busy=${task.busy}
          onMove=${may("admin") &&
          ((confidence) =>
            confirm(`Resolve “${index.name}” again at ${Math.round(100 * confidence)}%? Entities may merge or split, for every program that uses their ids.`) &&
            task.run(() => setAccept(confidence), onChange))}
        >
          Raising it only splits entities.
        <//>
      </div>
      <${Progress} of=${task} label="Resolving" /><${Problem} of=${resolved} />
    </section>
    <${Groups}
      path=${path}
      compared=${columns}
      params=${params}
      basis=${[resolved.at, resolved.entities, index.rows]}
      load=${load}
      mayCorrect=${may("write")}
      onChange=${() => resolve().then(onChange)}
    />`;
}
