// The console's frame: which page is shown, and asking for the API key.

import { access, get, may } from "./api.js";
import { GroupFile } from "./group.js";
import { IndexList, IndexPage } from "./indexes.js";
import { Jobs } from "./jobs.js";
import { NewIndex } from "./new-index.js";
import { Pipelines } from "./pipelines.js";
import { usePlace } from "./place.js";
import { RunPage } from "./runs.js";
import { unseen, useLoaded } from "./tasks.js";
import { Button, html, Problem, useLayoutEffect, useState, Waiting } from "./ui.js";
import { render } from "./vendor/preact.js";

const SECTIONS = { "": "Indexes", group: "Group a file", pipelines: "Pipelines", jobs: "Jobs" };

function KeyForm({ refused, onKey }) {
  function submit(event) {
    event.preventDefault();
    sessionStorage.setItem("key", event.target.elements.key.value.trim());
    event.target.reset();
    onKey();
  }
  return html`<form class="card key" onSubmit=${submit}>
    <h1>This service needs a key</h1>
    <p class="muted">Whoever runs it can give you one. It is kept until you close this tab.</p>
    <div class="fields">
      <label>API key <input name="key" type="password" required pattern="[ -~]+" autofocus /></label>
      <button class="primary">Continue</button>
    </div>
    ${refused && html`<p class="problem" role="alert">That key is not right.</p>`}
  </form>`;
}

function Page({ parts: [page, name, tab], params }) {
  if (page === "new" && may("admin")) return html`<${NewIndex} params=${params} />`;
  if (page === "group") return html`<${GroupFile} />`;
  if (page === "pipelines") return html`<${Pipelines} />`;
  if (page === "jobs") return html`<${Jobs} params=${params} />`;
  if (page === "runs" && name) return html`<${RunPage} key=${name} id=${name} view=${tab} params=${params} />`;
  if (page === "indexes" && name) return html`<${IndexPage} key=${name} name=${name} tab=${tab} params=${params} />`;
  return html`<${IndexList} />`;
}

function App() {
  const place = usePlace();
  const [asking, setAsking] = useState(null);
  const [keys, setKeys] = useState(0);
  const [failures, setFailures] = useState([]);
  useLayoutEffect(() => {
    // A file that misses its target must not replace the page.
    for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
    unseen.report = (message) => setFailures((old) => [...old, message]);
    let answer = null;
    access.ask = (refused) =>
      (answer ??= new Promise((resolve) =>
        setAsking({ refused, onKey: () => (setAsking(null), setKeys((typed) => typed + 1), resolve((answer = null))) }),
      ));
  }, []);
  const known = useLoaded((job) => get("v1/access", {}, job), [keys]);
  Object.assign(access, known.value);
  const forget = (event) => (event.preventDefault(), sessionStorage.clear(), location.reload());

  const [page] = place.parts;
  const section = page === "runs" ? null : Object.hasOwn(SECTIONS, page) ? page : "";
  return html`<header>
      <a class="brand" href="#/"><img src="console/logo.svg" alt="" />Likewise</a>
      <nav>
        ${Object.entries(SECTIONS).map(([id, label]) => html`<a href="#/${id}" aria-current=${id === section}>${label}</a>`)}
        <a href="docs" target="_blank">API</a>
        ${known.value && sessionStorage.getItem("key") && html`<a href="#/" onClick=${forget}>Change key (${access.role})</a>`}
      </nav>
    </header>
    ${asking && html`<${KeyForm} ...${asking} />`}
    <main hidden=${Boolean(asking)}>
      ${failures.map(
        (message, at) =>
          html`<p class="problem" role="alert">
            What you started on another page has failed. ${message}${" "}
            <${Button} class="quiet" onClick=${() => setFailures(failures.toSpliced(at, 1))}>Dismiss<//>
          </p>`,
      )}
      ${known.value ? html`<${Page} ...${place} />` : known.error ? html`<${Problem} of=${known} />` : html`<${Waiting} label="Waiting for the service" />`}
    </main>`;
}

document.body.replaceChildren();
render(html`<${App} />`, document.body);
