"""Remembered decisions."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType, field
from pydantic import Field

from likewise.answers.json import Row
from likewise.catalog.record_decisions import Decide, remember
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.routes.lookups import QUERY_EXAMPLE
from likewise.jobs.answer_store import Answer
from likewise.limits.claims import still_wanted
from likewise.matching.decided_rows import find_keys, named_rows
from likewise.matching.decisions import Decision, Decisions, Key, encode, encode_lines
from likewise.options import NoOptions
from likewise.service.service import Service
from likewise_engine.definition import Model
from likewise_engine.index import Index

_MOST_NAMED = 5


class Page(Model):
    limit: int | None = Field(None, ge=1, le=10**9, description="At most this many. Default: all.")
    offset: int = Field(0, ge=0, le=10**9, description="How many to skip.")
    order: Literal["oldest", "newest"] = Field("oldest", description="Which come first.")
    search: str | None = Field(
        None, max_length=200, description="Keep those that have each word of it in `row`, `by` or a row that they name."
    )
    named: bool = Field(False, description="Give the rows that each names.")


class RememberedDecision(Struct, gc=False):
    id: int
    row: Annotated[Row, Meta(description="The input's compared values.")]
    chosen: Any = field(name="is")
    is_not: list[Any]
    none: bool
    by: str | None
    at: datetime
    applies: Annotated[bool, Meta(description="False while the index has none of the rows that it names.")]
    together: Annotated[list[Any], Meta(description="With this or `apart`, `row` is empty.")] | UnsetType = UNSET
    apart: list[Any] | UnsetType = UNSET
    named: (
        Annotated[list[Row | None], Meta(description="The rows of its first few keys; null for one that is gone.")]
        | UnsetType
    ) = UNSET


class DecisionList(Struct):
    decisions: list[RememberedDecision]
    total: Annotated[int, Meta(description="How many the index has, or `search` keeps.")]


def _bare(key: Key, names: Sequence[str]) -> object:
    if len(key) == 1:
        return next(iter(key.values()))
    values = [key[name] for name in (names if key.keys() >= set(names) else key)]
    return values if len(values) > 1 else values[0]


def _named(index: Index, decisions: Collection[Decision]) -> list[list[Row | None]]:
    keys = [each.keys[:_MOST_NAMED] for each in decisions]
    found = find_keys(index, list(chain.from_iterable(keys)))
    rows = (row if at >= 0 else None for at, row in zip(found.tolist(), index.take(found).to_rows(), strict=True))
    return [list(islice(rows, len(own))) for own in keys]


def _holding(index: Index, decisions: Decisions, words: Sequence[str]) -> Iterator[int]:
    for part in decisions.in_parts():
        still_wanted()
        for (number, each), rows in zip(part.items(), _named(index, part.values()), strict=True):
            values = [each.by, *(value for row in (each.row, *rows) if row for value in row.values())]
            text = encode([value for value in values if value is not None]).decode().casefold()
            if all(word in text for word in words):
                yield number


def _listing(parts: Iterable[bytes], total: int) -> Iterator[bytes]:
    """Each part is some decisions with commas between. Only a part is objects at a time."""
    yield b'{"decisions":['
    for at, part in enumerate(filter(None, parts)):
        yield b"," * bool(at) + part
    yield b'],"total":%d}' % total


def _applies(decision: Decision, rows: list[tuple[int, bool]]) -> bool:
    if decision.together or decision.apart:
        return sum(row >= 0 for row, _ in rows) > 1
    there = [row >= 0 and not is_another for row, is_another in rows]
    return there[0] if decision.chosen else decision.floor is not None or any(there)


def _shown(
    index: Index, decisions: dict[int, Decision], named: bool = False, just_made: bool = False
) -> list[RememberedDecision]:
    """If they are `just_made`, their chosen rows are known to be there."""
    listed, names = [], index.definition.key
    unsure = {number: each for number, each in decisions.items() if not (just_made and each.chosen)}
    rows = dict(zip(unsure, named_rows(index, list(unsure.values())), strict=True))
    for number, each in decisions.items():
        chosen = each.chosen and _bare(each.chosen, names)
        rejected = [_bare(key, names) for key in each.rejected]
        applies, is_none = number not in rows or _applies(each, rows[number]), each.floor is not None
        shown = RememberedDecision(number, each.row, chosen, rejected, is_none, each.by, each.at, applies)
        if each.together or each.apart:
            setattr(shown, "together" if each.together else "apart", [_bare(key, names) for key in each.keys])
        listed.append(shown)
    for shown, own in zip(listed, _named(index, decisions.values()), strict=True) if named else ():
        shown.named = own
    return listed


def _numbered(lines: bytes, ids: Iterator[int]) -> bytes:
    """With the ids that they have got since they were shown. That is their first field."""
    return b",".join([b'{"id":%d,%b' % (next(ids), line.partition(b",")[2]) for line in lines.splitlines()])


async def add_decisions(call: Call[Decide], service: Service) -> Answer:
    """Remember what inputs are, or are not

    From then on, an input that is equal after normalising is a `match` with the row in `is` while that row exists, and
    is never offered those in `is_not`. `together` and `apart` hold whenever the index is resolved. All or nothing,
    and durable when acknowledged.
    """
    name, catalog = call.name, service.catalog
    reply = call.reply

    def work() -> Answer:
        shown: list[bytes] = []

        def show(index: Index, decisions: list[Decision]) -> None:
            shown.append(encode_lines(_shown(index, dict(enumerate(decisions)), just_made=True)))

        (retried, ids), entry = remember(catalog, name, call.options, service.limits, show), catalog.get(name)
        earlier, numbers = (encode(_shown(entry.index, part))[1:-1] for part in retried.in_parts()), iter(ids.tolist())
        new = (_numbered(lines, numbers) for lines in shown)
        return reply.of(_listing(chain(earlier, new), len(catalog.decisions.listed(entry.record))))

    return await call.write(work)


async def list_decisions(call: Call[Page], service: Service) -> Answer:
    """List the remembered decisions"""
    entry, page = service.catalog.get(call.name), call.options

    def work() -> Answer:
        decisions = service.catalog.decisions.listed(entry.record)
        words = (page.search or "").casefold().split()
        numbers = np.fromiter(_holding(entry.index, decisions, words), np.int64) if words else decisions.ids
        ordered = numbers[::-1] if page.order == "newest" else numbers
        parts = decisions.in_parts(ordered[page.offset :][: page.limit])
        shown = (encode(_shown(entry.index, part, page.named))[1:-1] for part in parts)
        return call.reply.of(_listing(shown, len(numbers)))

    return await call.read(work)


async def delete_decision(call: Call[NoOptions], service: Service) -> None:
    """Take a decision back"""
    name, catalog = call.name, service.catalog

    def work() -> None:
        with catalog.writing(name):
            entry = catalog.get(name)
            catalog.decisions.remove(entry.record, entry.index, call.id)

    await call.write(work)


_PATH = "/v1/indexes/{name}/decisions"
_DECISION = {"row": QUERY_EXAMPLE, "is": 1, "by": "ada"}
_STORED = {"id": 1, **_DECISION, "is_not": [], "none": False, "at": "2027-01-04T09:30:00Z", "applies": True}
_LIST = {"decisions": [_STORED], "total": 1}

ENDPOINTS = (
    Endpoint(
        "POST",
        _PATH,
        add_decisions,
        Decide,
        answer=DecisionList,
        in_parts=("decisions",),
        example={"decisions": [_DECISION]},
        answer_example=_LIST,
        errors=(404, 413, 422),
        writes=True,
    ),
    Endpoint("GET", _PATH, list_decisions, Page, answer=DecisionList, answer_example=_LIST, errors=(404,)),
    Endpoint("DELETE", _PATH + "/{id}", delete_decision, errors=(404,)),
)
