// The console's frame: which page is shown, and asking for the API key.

import { access, call, may } from "./api.js";
import { GroupFile } from "./group.js";
import { IndexList, IndexPage } from "./indexes.js";
import { NewIndex } from "./new-index.js";
import { html, Problem, useLayoutEffect, useLoaded, useState } from "./ui.js";
import { render } from "./vendor/preact.js";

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

function App() {
  const [hash, setHash] = useState(location.hash);
  const [asking, setAsking] = useState(null);
  const [keys, setKeys] = useState(0);
  useLayoutEffect(() => {
    addEventListener("hashchange", () => setHash(location.hash));
    // A file that misses its target must not replace the page, and the work on it.
    for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
    let answer = null;
    access.ask = (refused) =>
      (answer ??= new Promise((resolve) =>
        setAsking({ refused, onKey: () => (setAsking(null), setKeys((typed) => typed + 1), resolve((answer = null))) }),
      ));
  }, []);
  const known = useLoaded((job) => call("GET", "v1/access", undefined, job), [keys]);
  Object.assign(access, known.value);
  const forget = (event) => (event.preventDefault(), sessionStorage.removeItem("key"), location.reload());

  const [, page, name] = hash.split("/");
  const content =
    !known.value ? html`<${Problem} of=${known} />`
    : page === "new" && may("admin") ? html`<${NewIndex} />`
    : page === "group" ? html`<${GroupFile} />`
    : page === "indexes" && name ? html`<${IndexPage} key=${name} name=${new URLSearchParams(`n=${name}`).get("n")} />`
    : html`<${IndexList} />`;
  return html`<header>
      <a class="brand" href="#/"><img src="console/logo.svg" alt="" />Likewise</a>
      <nav>
        <a href="#/" aria-current=${page !== "group"}>Indexes</a>
        <a href="#/group" aria-current=${page === "group"}>Group a file</a>
        <a href="docs" target="_blank">API</a>
        ${known.value && sessionStorage.getItem("key") && html`<a href="#/" onClick=${forget}>Change key (${access.role})</a>`}
      </nav>
    </header>
    ${asking && html`<${KeyForm} ...${asking} />`}
    <main hidden=${Boolean(asking)}>${content}</main>`;
}

render(html`<${App} />`, document.body);
