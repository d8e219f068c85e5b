"""An index as a service of the Reconciliation API 0.2, which OpenRefine speaks."""

import re
from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from likewise.answers.json import encode, keys_of
from likewise.catalog.entry import Entry
from likewise.errors import NotFound, TooLarge
from likewise.formats.json_reader import read_key
from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.limits.estimates import PYTHON_VALUE, READING
from likewise.matching.decisions import Verdicts
from likewise.matching.operations import find_matches
from likewise.matching.results import stored_sizes
from likewise.tables.column_names import fold, known_name
from likewise.version import __version__
from likewise_engine.definition import FuzzyOptions
from likewise_engine.errors import InvalidInput
from likewise_engine.lookup.matches import MATCH, Matches
from likewise_engine.runtime.arrays import Bytes, Ints
from likewise_engine.tables.table import Table

Json = dict[str, Any]

_BATCH, _MOST_IN_A_BATCH = 200, 10_000
_CANDIDATES, _SUGGESTIONS = 3, 10
_UNREAD = "&v=0.2"
"""OpenRefine appends `?type=…` to a path even if it has a query string. That must not become part of the token."""


class Property(Struct):
    pid: str
    v: Any = None


class Query(Struct):
    """An index has one type, so a query's `type` says nothing."""

    query: str | None = None
    limit: Annotated[int, Meta(ge=0)] | None = None
    properties: list[Property] = []


class Named(Struct):
    id: str


class Extension(Struct):
    ids: list[str]
    properties: list[Named]


class Reconciler:
    def __init__(self, entry: Entry, verdicts: Verdicts | None, limits: Limits) -> None:
        self._index, self._verdicts, self._limits = entry.index, verdicts, limits
        self._type = {"id": entry.record.name, "name": entry.record.name}
        columns = entry.index.definition.columns
        self._label = next((column.name for column in columns if column.match == "fuzzy"), columns[0].name)
        """The column that a query's text is compared with, and that names a row."""

    def manifest(self, url: str, token: str) -> Json:
        """`token` is the query string that every further call needs."""

        def at(path: str) -> Json:
            return {"service_url": url, "service_path": f"{path}?{token}{_UNREAD}"}

        page = f"{url}/preview?{token}&id={{{{id}}}}"
        return {
            "versions": ["0.2"],
            "name": f"Likewise: {self._type['name']}",
            "serviceVersion": __version__,
            "identifierSpace": f"{url.removesuffix('/reconcile')}/rows/",
            "schemaSpace": url.removesuffix("/reconcile"),
            "defaultTypes": [self._type],
            "batchSize": _BATCH,
            "view": {"url": page},
            "preview": {"url": page, "width": 400, "height": min(30 + 24 * len(self._index.names), 300)},
            "suggest": {kind: at(f"/suggest/{kind}") for kind in ("entity", "property", "type")},
            "extend": {"propose_properties": at("/properties"), "property_settings": []},
        }

    def reconcile(self, queries: dict[str, Query]) -> tuple[Json, list[Bytes]]:
        """The answer, and the decisions to count."""
        _check_batch(len(queries))
        batches: dict[tuple[tuple[str, ...], int], dict[str, Json]] = {}
        for name, query in queries.items():
            row = {self._compared(each.pid): _plain(each.v) for each in query.properties}
            row |= {self._label: query.query} if query.query else {}
            # A client sends only the columns that its user has chosen, and an exact one must not bar every row.
            on = tuple(column for column in self._index.definition.names if column in row)
            if on:
                batches.setdefault((on, query.limit or _CANDIDATES), {})[name] = row
        answer: Json = {name: {"result": []} for name in queries}
        decided = []
        for (on, limit), rows in batches.items():
            matches = self._look_up(list(rows.values()), FuzzyOptions(on=on, limit=limit))
            decided.append(matches.decisions)
            entities = self._entities(matches.rows)
            for number, name in enumerate(rows):
                first, stop = matches.offsets[number : number + 2].tolist()
                answer[name]["result"] = [
                    entities[at] | _scores(matches, at, at == first and matches.decisions[number] == MATCH)
                    for at in range(first, stop)
                ]
        return answer, decided

    def suggest(self, kind: str, prefix: str, cursor: int) -> Json:
        if kind == "entity":
            options = FuzzyOptions(on=(self._label,), limit=cursor + _SUGGESTIONS, prefix=True)
            by_id, found = self._find([prefix]), self._look_up([{self._label: prefix}], options).rows
            known = self._entities(np.concatenate([by_id[by_id >= 0], found[found != by_id[0]]]))
        elif kind in ("property", "type"):
            known = self._properties() if kind == "property" else [self._type]
            known = [each for each in known if fold(prefix) in fold(each["name"])]
        else:
            raise NotFound("Suggestions are for `entity`, `property` and `type`.")
        return {"result": known[cursor : cursor + _SUGGESTIONS]}

    def propose(self) -> Json:
        return {"type": self._type["id"], "properties": self._properties()}

    def extend(self, wanted: Extension) -> Json:
        _check_batch(len(wanted.ids))
        names = {each.id: known_name(each.id, self._index.names) for each in wanted.properties}
        self._limits.check_shape(len(wanted.ids), len(names))
        rows = self._values(self._find(wanted.ids), list(names.values()))
        return {
            "meta": [{"id": given, "name": name} for given, name in names.items()],
            "rows": {
                key: {given: _typed(row[name]) for given, name in names.items()}
                for key, row in zip(wanted.ids, rows, strict=True)
            },
        }

    def preview(self, key: str) -> str:
        rows = self._find([key])
        if rows[0] < 0:
            raise NotFound("The index has no row with this key.")
        (row,) = self._index.take(rows).to_rows()
        cells = "".join(f"<tr><th>{escape(name)}<td>{escape(_text(value))}" for name, value in row.items())
        return (
            f'<!doctype html><meta charset="utf-8"><title>{escape(_text(row.get(self._label)))}</title>'
            "<style>body{font:13px/20px system-ui,sans-serif}"
            "th{padding-right:1em;color:#667;font-weight:400;text-align:left}</style>"
            f"<table>{cells}</table>"
        )

    def _compared(self, pid: str) -> str:
        """A property that went unheeded would let a row be a match although it contradicts it."""
        name, compared = known_name(pid, self._index.names), self._index.definition.names
        if name not in compared:
            raise InvalidInput(
                f"The index stores {name!r} but does not compare it. "
                f"Add it to the index's `columns`, or use only: {', '.join(compared)}."
            )
        return name

    def _look_up(self, rows: list[Json], options: FuzzyOptions) -> Matches:
        self._limits.check("candidates", options.limit)
        return find_matches(self._index, self._verdicts, Table.from_rows(rows, options.on), options, self._limits)

    def _properties(self) -> list[Json]:
        return [{"id": name, "name": name} for name in self._index.names]

    def _find(self, ids: list[str]) -> Ints:
        key, rows = self._index.definition.key, []
        for text in ids:
            try:
                rows.append(read_key(text, key))
            except InvalidInput:
                rows.append(Table.from_rows([{}], key))
        return self._index.find(Table.concat(rows).select(key))

    def _values(self, rows: Ints, names: Sequence[str]) -> list[Json]:
        """An answer repeats a stored row each time that it is asked for."""
        size = int(stored_sizes(self._index, rows[rows >= 0]).sum()) * max(Counter(names).values(), default=0)
        self._limits.check_answer(size)
        need("work", READING * (size + PYTHON_VALUE * len(rows) * len(names)), more=True)
        return self._index.take(rows, list(dict.fromkeys(names))).to_rows()

    def _entities(self, rows: Ints) -> list[Json]:
        definition = self._index.definition
        others = [name for name in definition.names if name != self._label]
        return [
            {
                "id": _text(key),
                "name": _text(row[self._label]),
                "description": ", ".join(filter(None, (_text(row[name]) for name in others))),
                "type": [self._type],
            }
            for key, row in zip(
                keys_of(self._index.take(rows, definition.key)),
                self._values(rows, definition.names),
                strict=True,
            )
        ]


def _check_batch(size: int) -> None:
    if size > _MOST_IN_A_BATCH:
        raise TooLarge(f"A batch has at most {_MOST_IN_A_BATCH:,} items. Send it in parts.")


def _plain(value: object) -> object:
    """A cell that is already reconciled stands for its name, and a list for its first value."""
    value = next(iter(value), None) if isinstance(value, list) else value
    return value.get("name", value.get("id")) if isinstance(value, dict) else value


def _text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else encode(value).decode()


def _scores(matches: Matches, at: int, accepted: bool) -> Json:
    return {
        "score": round(100 * float(matches.confidence[at]), 2),
        "match": bool(accepted),
        "features": [{"id": "similarity", "value": float(matches.similarity[at])}],
    }


def _typed(value: object) -> list[Json]:
    """A number that a client's doubles would round stays text."""
    text = _text(value)
    if isinstance(value, msgspec.Raw) and text in ("true", "false"):
        return [{"bool": value}]
    if isinstance(value, msgspec.Raw) and re.fullmatch(r"-?[\d.]{1,15}", text):
        return [{"int" if "." not in text else "float": value}]
    return [{"str": text}] if text else []
