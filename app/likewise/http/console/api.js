// Calls to the service. Every failure becomes an Error whose message can be shown.

import { inPageWords } from "./words.js";

const XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
export const FORMATS = {
  csv: "text/csv",
  tsv: "text/tab-separated-values",
  xlsx: XLSX,
  xlsm: XLSX,
  xlsb: XLSX,
  xls: XLSX,
  ods: XLSX,
  jsonl: "application/x-ndjson",
  ndjson: "application/x-ndjson",
  parquet: "application/vnd.apache.parquet",
  arrow: "application/vnd.apache.arrow.file",
  feather: "application/vnd.apache.arrow.file",
  arrows: "application/vnd.apache.arrow.stream",
};
export const formatOf = (name) => FORMATS[name.toLowerCase().replace(/\.(gz|zip)$/, "").split(".").pop()] ?? FORMATS.csv;

// The page sets `ask`, which resolves once another key has been typed, and what the service says about that key.
export const access = { ask: null, role: "read", indexes: null };

// The pages offer only what the key may do. It is the service that enforces it.
const ROLES = ["read", "write", "admin"];
export const may = (role) => ROLES.indexOf(access.role) >= ROLES.indexOf(role);
export const isOperator = () => may("admin") && !access.indexes;

export const indexPath = (name) => `v1/indexes/${encodeURIComponent(name)}`;

// `crypto.randomUUID` is missing on plain HTTP.
export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).reduce((id, part) => id + part.toString(36), "");

export async function send(method, path, { query = {}, headers = {}, body, signal } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const search = new URLSearchParams(given.map(([name, v]) => [name, typeof v === "object" ? JSON.stringify(v) : v]));
  for (;;) {
    const key = sessionStorage.getItem("key");
    const sent = key ? { ...headers, Authorization: `Bearer ${key}` } : headers;
    const response = await fetch(`${path}?${search}`, { method, headers: sent, body, signal }).catch((error) => {
      if (signal?.aborted) throw error;
      const orFile = body instanceof File ? ", or the file has changed since it was chosen" : "";
      throw new Error(`The service has not answered${orFile}. Check that it is running, and try again.`);
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const { detail } = await response.json().catch(() => ({}));
      const message = detail ? inPageWords(detail) : `The service answered with the error ${response.status}. Try again.`;
      throw Object.assign(new Error(message), { status: response.status });
    }
    if (key === sessionStorage.getItem("key")) await access.ask(Boolean(key));
  }
}

// A number that JavaScript would write otherwise, such as a 64-bit key or 12.50, stays text. To the service that is the same value.
const SCORES = new Set(["confidence", "similarity", "progress"]);
function exactly(name, value, context) {
  if (typeof value !== "number" || (SCORES.has(name) && value >= 0 && value <= 1)) return value;
  if (context) return context.source === `${value}` ? value : context.source;
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new Error("This browser rounds long numbers. Update it.");
  return value;
}

export async function json(response) {
  const text = await response.text();
  return text ? JSON.parse(text, exactly) : null;
}

export const get = (path, query, { signal } = {}) => send("GET", path, { query, signal }).then(json);

export function call(method, path, body, { query, signal } = {}) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  return send(method, path, { query, headers, body: JSON.stringify(body), signal }).then(json);
}

// What is gone already, as when a colleague was quicker, counts as deleted.
export const remove = (path) => call("DELETE", path).catch((error) => error.status === 404 || Promise.reject(error));

// Runs a call as a job, which goes on if the page is closed. Gives the job's path once it has ended.
export async function asJob(method, path, { headers, ...request }, { signal, progress }) {
  const accepted = await send(method, path, { ...request, headers: { ...headers, Prefer: "respond-async" }, signal });
  const job = accepted.headers.get("Location").replace(/^\//, "");
  signal.addEventListener("abort", () => remove(job).catch(() => {}));
  for (let pause = 20; ; pause = Math.min(2 * pause, 300)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const status = await get(job, {}, { signal });
    progress(status.progress);
    if (status.state === "done" || status.state === "failed") return job;
  }
}

// `upload` is a file with the options for reading it.
export const withFile = ({ file, reading }, query) => ({
  query: { ...reading, ...query },
  headers: { "Content-Type": formatOf(file.name) },
  body: file,
});

export async function sendFile(method, path, upload, query, task) {
  const job = await asJob(method, path, withFile(upload, query), task);
  try {
    return await get(`${job}/result`);
  } finally {
    remove(job).catch(() => {});
  }
}
