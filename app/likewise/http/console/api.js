// Calls to the service. Every failure becomes an Error whose message can be shown.

export const XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
export const FORMATS = {
  csv: "text/csv",
  tsv: "text/tab-separated-values",
  xlsx: XLSX,
  jsonl: "application/x-ndjson",
  ndjson: "application/x-ndjson",
  parquet: "application/vnd.apache.parquet",
  arrow: "application/vnd.apache.arrow.file",
  feather: "application/vnd.apache.arrow.file",
  arrows: "application/vnd.apache.arrow.stream",
};

// The page sets `ask`, which resolves once another key has been typed, and what the service says about that key.
export const access = { ask: null, role: "read", indexes: null };

// The pages offer only what the key may do. It is the service that enforces it.
const ROLES = ["read", "write", "admin"];
export const may = (role) => ROLES.indexOf(access.role) >= ROLES.indexOf(role);

export const indexPath = (name) => `v1/indexes/${encodeURIComponent(name)}`;

async function send(method, path, { query = {}, headers = {}, body, signal } = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, v]) => [name, typeof v === "object" ? JSON.stringify(v) : v]));
  for (;;) {
    const key = sessionStorage.getItem("key");
    const sent = key ? { ...headers, Authorization: `Bearer ${key}` } : headers;
    const response = await fetch(`${path}?${search}`, { method, headers: sent, body, signal }).catch((error) => {
      if (signal?.aborted) throw error;
      const orFile = body instanceof File ? ", or the file has changed since it was chosen" : "";
      throw new Error(`The service cannot be reached${orFile}. Check that it is running, and try again.`);
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const problem = await response.json().catch(() => ({}));
      throw new Error(problem.detail ?? `The service answered with the error ${response.status}. Try again.`);
    }
    if (key === sessionStorage.getItem("key")) await access.ask(Boolean(key));
  }
}

// A number that JavaScript would round, such as a 64-bit key, stays text. The service takes that for the same key.
function exactly(_, value, context) {
  if (typeof value !== "number") return value;
  if (context) return context.source.length > 15 ? context.source : value;
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new Error("This browser rounds long numbers. Update it.");
  return value;
}

export async function call(method, path, body, { query, signal } = {}) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  const text = await (await send(method, path, { query, headers, body: JSON.stringify(body), signal })).text();
  return text ? JSON.parse(text, exactly) : null;
}

// `upload` is a file with the options for reading it. With `progress`, the work runs as a job.
export async function sendFile(method, path, upload, { query, accept = "application/json", signal, progress } = {}) {
  const ending = upload.file.name.toLowerCase().replace(/\.gz$/, "").split(".").pop();
  const headers = { "Content-Type": ending === "xls" ? XLSX : (FORMATS[ending] ?? FORMATS.csv), Accept: accept };
  if (progress) headers.Prefer = "respond-async";
  const request = { query: { ...upload.reading, ...query }, headers, body: upload.file, signal };
  const response = await send(method, path, request);
  if (response.status !== 202) return response.blob();
  const job = response.headers.get("Location").replace(/^\//, "");
  try {
    for (let pause = 20; ; pause = Math.min(2 * pause, 300)) {
      await new Promise((resolve) => setTimeout(resolve, pause));
      const status = await call("GET", job, undefined, { signal });
      progress(status.progress);
      if (status.state === "done" || status.state === "failed") break;
    }
    return await (await send("GET", `${job}/result`, { signal })).blob();
  } finally {
    // This cancels the job, or takes the rows off the service's disk.
    call("DELETE", job).catch(() => {});
  }
}

// The service's own CSV, which is a third the size of JSON and keeps every value as text.
export async function readTable(blob) {
  const text = await blob.text();
  const rows = [];
  for (let at = 0, row = []; at < text.length; ) {
    let end = at;
    if (text[at] === '"') {
      do end = text.indexOf('"', end + 1) + 1;
      while (text[end] === '"');
      row.push(text.slice(at + 1, end - 1).replaceAll('""', '"'));
    } else {
      while (end < text.length && text[end] !== "," && text[end] !== "\n") end++;
      row.push(text.slice(at, end));
    }
    if (text[end] !== ",") {
      rows.push(row);
      row = [];
    }
    at = end + 1;
  }
  return { names: rows[0], rows: rows.slice(1) };
}
