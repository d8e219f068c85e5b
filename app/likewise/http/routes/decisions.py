"""Remembered decisions."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field
from pydantic import Field

from likewise.answers.json import Row
from likewise.catalog.record_decisions import Decide, remember
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.reply import Reply
from likewise.http.routes.lookups import QUERY_EXAMPLE
from likewise.jobs.answer_store import Answer
from likewise.limits.claims import still_wanted
from likewise.matching.decided_rows import find_keys, named_rows
from likewise.matching.decisions import Decision, Decisions, Key, encode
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


class RememberedDecision(Struct):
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


def _answer(reply: Reply, index: Index, decisions: Decisions, total: int, named: bool = False) -> Answer:
    """Only a part is objects at a time."""
    listed = [Raw(encode(each)) for part in decisions.in_parts() for each in _shown(index, part, named)]
    return reply.of([encode({"decisions": listed, "total": total})])


def _shown(index: Index, decisions: dict[int, Decision], named: bool) -> list[RememberedDecision]:
    listed, names = [], index.definition.key
    for (number, each), rows in zip(decisions.items(), named_rows(index, list(decisions.values())), strict=True):
        chosen, rejected = each.chosen and _bare(each.chosen, names), [_bare(key, names) for key in each.rejected]
        is_none, there = each.floor is not None, [row >= 0 and not is_another for row, is_another in rows]
        applies = there[0] if each.chosen else is_none or any(there)
        listed.append(
            shown := RememberedDecision(number, each.row, chosen, rejected, is_none, each.by, each.at, applies)
        )
        if each.together or each.apart:
            shown.applies = sum(row >= 0 for row, _ in rows) > 1
            setattr(shown, "together" if each.together else "apart", [_bare(key, names) for key in each.keys])
    for shown, own in zip(listed, _named(index, decisions.values()), strict=True) if named else ():
        shown.named = own
    return listed


async def add_decisions(call: Call[Decide], service: Service) -> Answer:
    """Remember what inputs are, or are not

    From then on, an input that is equal after normalising is a `match` with the row in `is` while that row exists, and
    is never offered those in `is_not`. `together` and `apart` hold whenever the index is resolved. All or nothing,
    and durable when acknowledged.
    """
    name, catalog = call.name, service.catalog
    reply = call.reply

    def work() -> Answer:
        added, entry = remember(catalog, name, call.options, service.limits), catalog.get(name)
        return _answer(reply, entry.index, added, len(catalog.decisions.listed(entry.record)))

    return await call.write(work)


async def list_decisions(call: Call[Page], service: Service) -> Answer:
    """List the remembered decisions"""
    entry, page = service.catalog.get(call.name), call.options

    def work() -> Answer:
        decisions = service.catalog.decisions.listed(entry.record)
        words = (page.search or "").casefold().split()
        numbers = list(_holding(entry.index, decisions, words) if words else decisions)
        ordered = numbers[::-1] if page.order == "newest" else numbers
        shown = Decisions({number: decisions.stored[number] for number in ordered[page.offset :][: page.limit]})
        return _answer(call.reply, entry.index, shown, len(numbers), page.named)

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
        example={"decisions": [_DECISION]},
        answer_example=_LIST,
        errors=(404, 413, 422),
        writes=True,
    ),
    Endpoint("GET", _PATH, list_decisions, Page, answer=DecisionList, answer_example=_LIST, errors=(404,)),
    Endpoint("DELETE", _PATH + "/{id}", delete_decision, errors=(404,)),
)
