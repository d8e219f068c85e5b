"""The HTTP API for Python callers, with the tables and the answers of matching in their own process."""

from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, Unpack, overload
from urllib.parse import quote

import httpx
import numpy as np
import pyarrow as pa

from likewise.formats import media
from likewise.formats.compression import expand
from likewise.formats.types import with_type
from likewise.library import keywords
from likewise.library.arguments import Watching, as_options, watched
from likewise.library.columns import unreadable
from likewise.library.connection import Connection, as_query, decoded, encode, not_ours, warn_if_stale
from likewise.library.given import FilePath, Given, ListOfDicts, Rows, Same, given, native
from likewise.library.paths import read_whole, write_whole
from likewise.limits.caps import Limits
from likewise.matching.operations import about
from likewise.options import Decision
from likewise.tables.frame import Series
from likewise.tables.one_text import value_text
from likewise_engine.errors import InvalidInput

Json = dict[str, Any]

_WORTH_A_JOB = 4 << 20
"""Bytes of rows. Fewer are answered within seconds."""
_FITS_A_URL = 2000
"""Characters of options. Percent-encoded, more may be too many for a proxy."""
_ANY_SIZE = Limits.model_validate({"file_bytes": 1 << 60})
_ROW = "likewise_row"
_GROUP = "/v1/group"


class Client:
    """A running service. It keeps its connections open, and threads can share it.

    `timeout` is the seconds to wait for an answer. While the server is busy, a call is sent again when `Retry-After`
    says, for up to `patience` seconds.
    """

    def __init__(
        self,
        url: str = "http://localhost:8000",
        api_key: str | None = None,
        *,
        timeout: float | None = None,
        patience: float = 300,
        progress: Watching = None,
    ) -> None:
        self._connection, self._watching = Connection(url, api_key, timeout, patience), progress

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """Any call of the HTTP API that takes and gives JSON."""
        return self._connection.json(method, path, body, **query)

    def index(self, name: str) -> "ServedIndex":
        return ServedIndex(self, f"/v1/indexes/{_segment(name)}")

    def pipeline(self, name: str) -> "ServedPipeline":
        return ServedPipeline(self, f"/v1/pipelines/{_segment(name)}")

    def run(self, id: str) -> "StoredRun":
        return StoredRun(self, id)

    def indexes(self) -> list[Json]:
        return list(self.call("GET", "/v1/indexes")["indexes"])

    def pipelines(self) -> list[Json]:
        return list(self.call("GET", "/v1/pipelines")["pipelines"])

    def runs(self, index: str | None = None) -> list[Json]:
        """Those that this key has stored, the newest first."""
        return list(self.call("GET", "/v1/runs", index=index)["runs"])

    def store_group_run(self, rows: Rows, **options: Unpack[keywords.NewGroupRun]) -> "StoredRun":
        """Have the service keep these rows and group them, so that people can correct the groups."""
        return self.run(self._upload("POST", f"{_GROUP}/runs", rows, options)["id"])

    @overload
    def match(self, reference: Rows, rows: Same, **options: Unpack[keywords.Match]) -> Same: ...
    @overload
    def match(self, reference: Rows, rows: Rows, **options: Unpack[keywords.Match]) -> Any: ...
    def match(self, reference: Rows, rows: Rows, **options: Unpack[keywords.Match]) -> Any:
        """As `likewise.match`."""
        return self._table("/v1/match", rows, options, has_row=True, reference=reference)

    @overload
    def group(self, rows: Same, **options: Unpack[keywords.Grouping]) -> Same: ...
    @overload
    def group(self, rows: Rows, **options: Unpack[keywords.Grouping]) -> Any: ...
    def group(self, rows: Rows, **options: Unpack[keywords.Grouping]) -> Any:
        """As `likewise.group`."""
        return self._table(_GROUP, rows, options)

    def _table(
        self,
        path: str,
        rows: Rows,
        options: Mapping[str, Any],
        has_row: bool = False,
        reference: Rows | None = None,
        key: str | None = None,
    ) -> Any:
        """The answer's lines are the input's rows, unless it `has_row` to say which, or `only` leaves some out."""
        source, numbered = given(rows), not has_row and options.get("only") is not None
        files = {} if reference is None else {"reference": _file(given(reference))}
        response = self._send("POST", path, files | {"rows": _file(source, numbered)}, options, media.ARROW_STREAM, key)
        warn_if_stale(response)
        answer = _arrow(response)
        if isinstance(source, Path):
            return answer
        width = len(source.names)
        numbers = answer.column(_ROW if numbered else width) if has_row or numbered else None
        lines = np.arange(source.size) if numbers is None else numbers.to_numpy().astype(np.int64) - 1
        # A rule for all columns gives the rows' numbers a clean value too.
        added = [name for name in answer.column_names[width + numbered :] if not name.endswith(f"{_ROW}_clean")]
        return source.beside(lines, answer.select(added))

    def _upload(self, method: str, path: str, rows: Rows, options: Mapping[str, Any]) -> Json:
        return dict(decoded(self._send(method, path, {"rows": _file(given(rows))}, options, media.JSON)))

    def _send(
        self,
        method: str,
        path: str,
        files: Mapping[str, tuple[str, bytes]],
        options: Mapping[str, Any],
        accept: str,
        key: str | None = None,
    ) -> httpx.Response:
        # Compressing a table takes longer than sending it within a data centre.
        headers = {"Accept": accept, "Accept-Encoding": "identity", **_retry(key)}
        texts = as_query(as_options(options))
        request: Json = {"headers": headers}
        if len(files) > 1 or (path == _GROUP and sum(map(len, texts.values())) > _FITS_A_URL):
            request |= {"files": files, "data": texts}
        else:
            request["params"] = texts
            name, request["content"] = files["rows"]
            headers["Content-Type"] = media.format_of(name)
        if sum(len(data) for _, data in files.values()) < _WORTH_A_JOB:
            return self._connection.send(method, path, **request)
        with watched("Working", self._watching) as progress:
            return self._connection.as_job(method, path, progress, **request)


class _Served:
    def __init__(self, client: Client, path: str) -> None:
        self._client, self._path = client, path

    def _call(self, method: str, path: str = "", body: object = None, **query: Any) -> Json:
        return dict(self._client.call(method, self._path + path, body, **query) or {})

    def _listing(self, path: str, options: Mapping[str, Any]) -> pa.Table:
        headers, query = {"Accept": media.ARROW_STREAM, "Accept-Encoding": "identity"}, as_query(options)
        response = self._client._connection.send("GET", f"{self._path}/{path}", headers=headers, params=query)
        warn_if_stale(response)
        return _arrow(response)

    def delete(self) -> None:
        self._call("DELETE")


class ServedIndex(_Served):
    """An index of a server, which need not exist yet. Calls that change it give its status."""

    def define(self, **definition: Unpack[keywords.IndexDefinition]) -> Json:
        """Create the index, or change its definition."""
        return self._call("PUT", "", as_options(definition))

    def status(self) -> Json:
        return self._call("GET")

    def refresh(self, **options: Unpack[keywords.Refresh]) -> Json:
        return self._call("POST", "/refresh", options)

    def replace(self, rows: Rows, **options: Unpack[keywords.Replace]) -> Json:
        """Load these rows in place of all that it has."""
        return self._client._upload("PUT", f"{self._path}/rows", rows, options)

    def upsert(self, rows: Rows, **options: Unpack[keywords.Upsert]) -> Json:
        """Insert these rows, or replace those with their keys."""
        return self._client._upload("POST", f"{self._path}/rows", rows, options)

    def row(self, key: object) -> Json:
        return self._call("GET", f"/rows/{_segment(key)}")

    def delete_row(self, key: object) -> None:
        self._call("DELETE", f"/rows/{_segment(key)}")

    def export(self, path: FilePath) -> None:
        """Save it as one file, for `likewise.Index.load` and Spark."""
        write_whole(Path(path).expanduser(), self._client._connection.send("GET", f"{self._path}/export").content)

    @overload
    def fuzzy_lookup(self, rows: Same, **options: Unpack[keywords.ServedFuzzyLookup]) -> Same: ...
    @overload
    def fuzzy_lookup(self, rows: Rows, **options: Unpack[keywords.ServedFuzzyLookup]) -> Any: ...
    def fuzzy_lookup(self, rows: Rows, **options: Unpack[keywords.ServedFuzzyLookup]) -> Any:
        """As `likewise.Index.fuzzy_lookup`."""
        return self._client._table(f"{self._path}/fuzzy-lookup", rows, options, has_row=True)

    @overload
    def lookup(self, rows: Same, **options: Unpack[keywords.ExactLookup]) -> Same: ...
    @overload
    def lookup(self, rows: Rows, **options: Unpack[keywords.ExactLookup]) -> Any: ...
    def lookup(self, rows: Rows, **options: Unpack[keywords.ExactLookup]) -> Any:
        """As `likewise.Index.lookup`."""
        return self._client._table(f"{self._path}/lookup", rows, options, has_row=True)

    def store_run(self, rows: Rows, **options: Unpack[keywords.NewMatchRun]) -> "StoredRun":
        """Have the service keep these rows and match them, so that people can review the doubtful ones."""
        return self._client.run(self._client._upload("POST", f"{self._path}/runs", rows, options)["id"])

    def decide(self, decisions: Sequence[Mapping[str, Any]], **options: Unpack[keywords.Decide]) -> list[Json]:
        """Remember what inputs are or are not, each as `{"row": {...}, "is": key}`, or with `is_not` or `none`.

        For entities, a decision is `{"together": keys}` or `{"apart": keys}`.
        """
        return list(self._call("POST", "/decisions", {"decisions": decisions, **as_options(options)})["decisions"])

    def decisions(self, limit: int | None = None, offset: int = 0) -> list[Json]:
        return list(self._call("GET", "/decisions", limit=limit, offset=offset)["decisions"])

    def delete_decision(self, id: int) -> None:
        self._call("DELETE", f"/decisions/{_segment(id)}")

    def reviews(self, **options: Any) -> Json:
        """The queue's counts, and under `reviews` a page of its items. It claims nothing."""
        return self._call("GET", "/reviews", **options)

    def next_reviews(self, **options: Any) -> list[Json]:
        """Some items that nobody else is given for a while. `decide` on an item's `row` takes it off the queue."""
        return list(self._call("POST", "/reviews/next", options)["reviews"])

    def delete_review(self, id: int) -> None:
        self._call("DELETE", f"/reviews/{_segment(id)}")

    def clear_reviews(self) -> None:
        self._call("DELETE", "/reviews")

    def resolve(self, **options: Unpack[keywords.ResolveNow]) -> Json:
        """Group the rows into entities with lasting ids. Gives their number, and the counts of what has changed."""
        request: Json = {"headers": {}, "params": as_query(options)}
        with watched("Resolving", self._client._watching) as progress:
            return dict(decoded(self._client._connection.as_job("POST", f"{self._path}/resolve", progress, **request)))

    def entity(self, id: int) -> Json:
        """Its clean row and its members. An id that was merged away gives its survivor."""
        return self._call("GET", f"/entities/{_segment(id)}")

    def entities(self, **options: Unpack[keywords.EntityListing]) -> pa.Table:
        """The master table: `_Entity`, `_Size`, `_Confidence` and the clean values."""
        return self._listing("entities", options)

    def crosswalk(self, **options: Unpack[keywords.Listing]) -> pa.Table:
        """Each resolved row's `_Key` and `_Entity`."""
        return self._listing("crosswalk", options)

    def events(self, **options: Unpack[keywords.EventListing]) -> pa.Table:
        """What was created, split, merged and retired, the oldest first."""
        return self._listing("events", options)


class ServedPipeline(_Served):
    """A pipeline of a server, which need not exist yet."""

    def define(self, steps: Sequence[Mapping[str, Any]], **fields: Any) -> Json:
        """Create or replace the pipeline."""
        return self._call("PUT", "", {"steps": steps, **fields})

    def definition(self) -> Json:
        return self._call("GET")

    @overload
    def run(self, *, idempotency_key: str | None = None, **options: Unpack[keywords.Run]) -> Json: ...
    @overload
    def run(self, rows: Same, *, idempotency_key: str | None = None, **options: Unpack[keywords.Run]) -> Same: ...
    @overload
    def run(self, rows: Rows, *, idempotency_key: str | None = None, **options: Unpack[keywords.Run]) -> Any: ...
    def run(
        self, rows: Rows | None = None, *, idempotency_key: str | None = None, **options: Unpack[keywords.Run]
    ) -> Any:
        """The rows with `_Outcome`, `_Key` and more. One that has an `input` takes none, and gives its counts."""
        if rows is None:
            return self._load(options, idempotency_key)
        return self._client._table(f"{self._path}/run", rows, options, key=idempotency_key)

    def _load(self, options: Mapping[str, Any], key: str | None) -> Json:
        headers, body = {"Content-Type": media.JSON, **_retry(key)}, encode(as_options(options))
        with watched("Loading", self._client._watching) as progress:
            request = self._client._connection.as_job
            return dict(decoded(request("POST", f"{self._path}/run", progress, headers=headers, content=body)))


class StoredRun(_Served):
    """Rows that a server keeps, matched or grouped. Its answers follow every decision that is made."""

    def __init__(self, client: Client, id: str) -> None:
        super().__init__(client, f"/v1/runs/{_segment(id)}")
        self.id = id
        self.url = f"{client._connection.url}/#/runs/{_segment(id)}"
        """Its page in the console."""

    def status(self) -> Json:
        """Its options and counts."""
        return self._call("GET")

    def change(self, **options: Unpack[keywords.RunChange]) -> Json:
        """Replace these of its options. Gives its status."""
        return self._call("PATCH", "", as_options(options))

    def rows(self, *, decision: Decision | None = None, **options: Unpack[keywords.FileOutput]) -> pa.Table:
        """What a fuzzy lookup or grouping would answer now."""
        return self._listing("rows", {"decision": decision, **options})

    def reviews(self, **options: Any) -> Json:
        """Matched rows' doubtful inputs, under `rows`. The index's `decide` takes an `input`, with `on` and `map`."""
        return self._call("GET", "/reviews", **options)

    def groups(self, *, min_size: int = 1, **options: Unpack[keywords.FileOutput]) -> pa.Table:
        """One clean row for each group, with `_Group`, `_Size` and `_Confidence`."""
        return self._listing("groups", {"min_size": min_size, **options})

    def decide(self, decisions: Sequence[Mapping[str, Any]]) -> list[Json]:
        """Correct the groups, each as `{"together": rows}` or `{"apart": rows}`. Rows are numbered from 1."""
        return list(self._call("POST", "/decisions", {"decisions": decisions})["decisions"])

    def delete_decision(self, id: int) -> None:
        self._call("DELETE", f"/decisions/{_segment(id)}")


def _retry(key: str | None) -> dict[str, str]:
    if key is not None and not (key.isascii() and key.isprintable()):
        raise InvalidInput("An `idempotency_key` is printable ASCII.")
    return {} if key is None else {"Idempotency-Key": key.strip()}


def _arrow(response: httpx.Response) -> pa.Table:
    if response.headers.get("content-type") != media.ARROW_STREAM:
        raise not_ours(response)
    return pa.ipc.open_stream(response.content).read_all()


def _segment(value: object) -> str:
    """A name or a key in a URL, where `..` would lead to another resource."""
    text = encode(value).decode() if isinstance(value, list | tuple) else value_text(native(value))[0] or ""
    return quote(text, safe="", errors="replace").replace(".", "%2E")


def _file(source: Given | Path, numbered: bool = False) -> tuple[str, bytes]:
    """A name that tells the format, and the bytes. With `numbered`, a last column numbers the rows from 1."""
    if isinstance(source, Path):
        with about(str(source)):
            data = read_whole(source, _ANY_SIZE)
        if media.format_of(source.name) != media.JSON:
            return source.name, bytes(data)
        text = bytes(expand(data, _ANY_SIZE)).removeprefix(BOM_UTF8).lstrip()
        return "rows.json", b'{"rows":%b}' % text if text.startswith(b"[") else text
    if isinstance(source, ListOfDicts):
        rows = [{**row, _ROW: number} for number, row in enumerate(source.rows, 1)] if numbered else source.rows
        return "rows.json", encode({"rows": rows})
    columns = [_column(source, at) for at in range(len(source.names))]
    table, sink = pa.table(columns, list(source.names)), pa.BufferOutputStream()
    if numbered:
        table = table.append_column(_ROW, pa.array(np.arange(1, source.size + 1)))
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return "rows.arrows", sink.getvalue().to_pybytes()


def _column(source: Given, at: int) -> pa.Array | pa.ChunkedArray:
    try:
        values = source.values(at)
    except (pa.ArrowException, UnicodeError) as error:
        raise unreadable(source.names[at], error) from None
    return with_type(values).typed if isinstance(values, Series) else values
