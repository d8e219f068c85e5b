"""Indexes and their definitions."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from likewise.catalog.entry import Entry
from likewise.databases.errors import Unusable
from likewise.http.access import check_definition
from likewise.http.auth import Caller
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.jobs.answer_store import Answer
from likewise.options import IndexDefinition, NewIndex, NoOptions, Refresh
from likewise.service.service import Service
from likewise.state.store import Record
from likewise_engine.definition import Kind


class ResolveStatus(Struct):
    entities: int
    at: Annotated[datetime | None, Meta(description="When it was last resolved.")]
    pending: Annotated[bool, Meta(description="Whether something has changed since.")]
    error: Annotated[str | None, Meta(description="Why resolving by `interval` has failed.")]


class Learned(Struct):
    decisions: Annotated[int, Meta(description="How many decisions about inputs it had when it last learnt.")]
    in_use: Annotated[bool, Meta(description="Whether what it learnt proved better, and corrects its confidences.")]


class IndexStatus(Struct):
    name: str
    state: Annotated[Literal["ready", "failed"], Meta(description="`failed` if its stored rows could not be opened.")]
    rows: int
    stale: Annotated[bool, Meta(description="True while its source cannot be reached or followed.")]
    stale_reason: Annotated[str | None, Meta(description="Why it is stale, and the way out.")]
    sync: Annotated[Literal["triggers", "poll", "manual"] | None, Meta(description="Null for pushed rows.")]
    synced_at: Annotated[datetime | None, Meta(description="It holds all that the source had committed by then.")]
    stored: Annotated[Sequence[str], Meta(description="The names of all the columns that its rows have.")]
    kinds: Annotated[dict[str, Kind], Meta(description="As which kind of value each compared column is read.")]
    learned: Learned
    definition: Annotated[
        dict[str, Any], Meta(description="As PUT takes it, with the defaults. Only admins get `reconcile_token`.")
    ]
    resolved: Annotated[ResolveStatus, Meta(description="Only with `resolve`.")] | UnsetType = UNSET


class IndexList(Struct):
    indexes: list[IndexStatus]


def status(service: Service, of: Entry | Record, who: Caller) -> IndexStatus:
    """A bare record is that of an index that could not be opened."""
    record = of.record if isinstance(of, Entry) else of
    source, fault = record.definition.source, service.sources.fault(record.name)
    lesson = service.catalog.decisions.lesson(record)
    return IndexStatus(
        record.name,
        "ready" if isinstance(of, Entry) else "failed",
        len(of.index) if isinstance(of, Entry) else 0,
        fault is not None,
        fault,
        source.sync if source else None,
        datetime.fromtimestamp(service.sources.caught_up_at(record), UTC) if source else None,
        of.index.names if isinstance(of, Entry) else (),
        of.index.kinds if isinstance(of, Entry) else {},
        Learned(lesson.decisions, bool(lesson.arrays)),
        record.definition.model_dump(exclude=None if who.role == "admin" else {"reconcile_token"}),
        resolved=_resolved(service, of) if isinstance(of, Entry) and record.definition.resolve else UNSET,
    )


def _resolved(service: Service, entry: Entry) -> ResolveStatus:
    resolution, resolver = entry.resolving()[1], service.resolver
    at = datetime.fromtimestamp(int(resolution.summary.at), UTC) if resolution.summary.at else None
    return ResolveStatus(len(resolution.ids), at, resolver.is_pending(entry), resolver.error(entry))


def statuses(service: Service, who: Caller) -> list[IndexStatus]:
    known: dict[str, Entry | Record] = {entry.record.name: entry for entry in service.catalog.entries()}
    known |= service.catalog.failed
    return [status(service, known[name], who) for name in sorted(known) if who.sees(name)]


def _answer(call: Call[Any], service: Service, entry: Entry) -> Answer:
    answer = status(service, entry, call.head.who)
    return call.reply.json(answer, answer.stale)


async def list_indexes(call: Call[NoOptions], service: Service) -> Answer:
    """List the indexes"""
    return call.reply.json(IndexList(statuses(service, call.head.who)))


async def get_index(call: Call[NoOptions], service: Service) -> Answer:
    """Get an index's state and definition"""
    return _answer(call, service, service.catalog.get(call.name))


async def put_index(call: Call[IndexDefinition], service: Service) -> Answer:
    """Create an index, or change its definition

    Answers when the index is ready. The same definition again changes nothing. A changed one is built beside the old
    index, and is refused if it would discard pushed rows or their columns.
    """
    name = call.name
    old = service.catalog.find(name)
    check_definition(call.head.who, call.options, old.record.definition if old else None)
    try:
        entry = await call.write(lambda: service.definitions.define(name, call.options), large=True)
    except Unusable as error:
        if error.choices and call.head.who.is_operator:
            raise Unusable(f"{error} Otherwise use one of: {', '.join(error.choices)}.") from None
        raise
    return _answer(call, service, entry)


async def create_index(call: Call[NewIndex], service: Service) -> Answer:
    """Create an index together with its rows

    All or nothing: nobody sees it empty, and a name that is taken is refused.
    """
    entry = await call.write(lambda: service.definitions.create(call.name, call.options, call.uploads[0]), large=True)
    return _answer(call, service, entry)


async def delete_index(call: Call[NoOptions], service: Service) -> None:
    """Delete an index and its rows

    A source's table stays as it is, except that triggers which no other index uses are removed.
    """
    await call.write(lambda: service.definitions.delete(call.name), large=True)


async def refresh_index(call: Call[Refresh], service: Service) -> Answer:
    """Build an index anew

    Afterwards it answers exactly like a new index of the same rows and decisions, from which it has learnt. A source is
    read in full. Lookups and writes go on meanwhile.
    """
    name = call.name
    entry = await call.write(lambda: service.definitions.refresh(name, call.options.force), large=True)
    return _answer(call, service, entry)


_PATH = "/v1/indexes/{name}"
_DEFINITION = {"key": "id", "columns": ["name", "street", "city", "zip"]}
ROW_EXAMPLE = {"id": 1, "name": "John Sward", "street": "12 Larkspur Street", "city": "Redmond", "zip": "98052"}
STATUS_EXAMPLE = {
    "name": "customers",
    "state": "ready",
    "rows": 1000,
    "stale": False,
    "stale_reason": None,
    "sync": None,
    "synced_at": None,
    "stored": list(ROW_EXAMPLE),
    "kinds": {"name": "person", "street": "address", "city": "text", "zip": "code"},
    "learned": {"decisions": 120, "in_use": True},
    "definition": IndexDefinition.model_validate(_DEFINITION).model_dump(mode="json"),
}

ENDPOINTS = (
    Endpoint("GET", "/v1/indexes", list_indexes, answer=IndexList, answer_example={"indexes": [STATUS_EXAMPLE]}),
    Endpoint(
        "PUT",
        _PATH,
        put_index,
        IndexDefinition,
        answer=IndexStatus,
        example=_DEFINITION,
        answer_example=STATUS_EXAMPLE,
        errors=(409, 422, 503),
        long=True,
        writes=True,
    ),
    Endpoint(
        "POST",
        _PATH,
        create_index,
        NewIndex,
        ("rows",),
        IndexStatus,
        example=_DEFINITION | {"rows": [ROW_EXAMPLE]},
        answer_example=STATUS_EXAMPLE,
        errors=(409, 413, 422),
        writes=True,
    ),
    Endpoint("GET", _PATH, get_index, answer=IndexStatus, answer_example=STATUS_EXAMPLE, errors=(404,)),
    Endpoint("DELETE", _PATH, delete_index, errors=(404,)),
    Endpoint(
        "POST",
        f"{_PATH}/refresh",
        refresh_index,
        Refresh,
        answer=IndexStatus,
        answer_example=STATUS_EXAMPLE,
        errors=(404, 409, 422, 503),
        long=True,
    ),
)
