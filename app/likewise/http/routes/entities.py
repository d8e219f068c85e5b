"""The entities of an index with `resolve`."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from msgspec import Meta, Struct

from likewise.catalog.entry import Entry
from likewise.entities import answers
from likewise.entities.listing import one_entity
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.routes.indexes import ROW_EXAMPLE
from likewise.jobs.answer_store import Answer
from likewise.options import EntityListing, EventListing, Listing, NoOptions, ResolveNow
from likewise.service.service import Service


class Resolved(Struct, kw_only=True):
    """How many entities there are now, and how many events of each kind this call has logged."""

    entities: int
    created: Annotated[int, Meta(description="New ids, also those of members that were split off.")]
    merged: int
    split: int
    retired: int


async def resolve_index(call: Call[ResolveNow], service: Service) -> Answer:
    """Group an index's rows, and give each group a lasting id

    All or nothing, and durable when acknowledged. An index with a source first catches up with it. Lookups and writes
    go on meanwhile.
    """
    name = call.name
    service.catalog.get(name).resolving()
    if not call.claim.job and service.jobs.may_be_busy:
        await service.jobs.wait_for(await asyncio.to_thread(service.jobs.records.writers, [name]))
    await service.sources.fresh_async(name)
    resolution, events = await call.write(
        lambda: service.resolver.resolve(name, call.options.force, call.claim.check), large=True
    )
    counts: Any = events.counts
    return call.reply.json(Resolved(entities=len(resolution.ids), **counts), False)


async def _answer(call: Call[Any], service: Service, write: Callable[[Entry], Iterable[bytes]]) -> Answer:
    stale, entry = service.sources.is_stale(call.name), service.catalog.get(call.name)
    return await call.read(lambda: call.reply.of(write(entry), stale), large=call.reply.flat)


async def get_entity(call: Call[NoOptions], service: Service) -> Answer:
    """Get an entity's clean row and its members

    An id that was merged away gives its survivor.
    """
    number = call.number("entity")
    return await _answer(call, service, lambda entry: answers.entity_json(entry, one_entity(entry, number)))


async def list_entities(call: Call[EntityListing], service: Service) -> Answer:
    """List the entities with their clean rows"""
    return await _answer(call, service, lambda entry: answers.entities_answer(entry, call.options, call.reply.form))


async def get_crosswalk(call: Call[Listing], service: Service) -> Answer:
    """List each resolved row's key with its entity"""
    return await _answer(call, service, lambda entry: answers.crosswalk_answer(entry, call.options, call.reply.form))


async def list_events(call: Call[EventListing], service: Service) -> Answer:
    """List what was created, split, merged and retired"""
    store, form = service.catalog.store, call.reply.form
    return await _answer(call, service, lambda entry: answers.events_answer(store, entry, call.options, form))


_PATH = "/v1/indexes/{name}"
_CLEAN = {name: value for name, value in ROW_EXAMPLE.items() if name != "id"}
_EVENT = {"id": 1, "kind": "merged", "entity": 17, "other": 52, "at": "2027-01-04T09:30:00Z"}
_LISTED = {"entity": 17, "size": 2, "confidence": 0.99, "clean": _CLEAN}

ENDPOINTS = (
    Endpoint(
        "POST",
        f"{_PATH}/resolve",
        resolve_index,
        ResolveNow,
        answer=Resolved,
        answer_example={"entities": 5120, "created": 12, "merged": 1, "split": 0, "retired": 3},
        errors=(404, 409, 413, 422, 503),
        long=True,
    ),
    Endpoint(
        "GET",
        _PATH + "/entities/{entity}",
        get_entity,
        answer=answers.Entity,
        answer_example={"entity": 17, "clean": _CLEAN, "members": [{"key": 1, "row": ROW_EXAMPLE, "confidence": 1.0}]},
        errors=(404, 409),
    ),
    *(
        Endpoint(
            "GET",
            f"{_PATH}/{path}",
            handler,
            options,
            answer=answer,
            flat=True,
            answer_example={"total": 1, **example},
            errors=(404, 409, 422),
        )
        for path, handler, options, answer, example in (
            ("entities", list_entities, EntityListing, answers.EntityList, {"entities": [_LISTED]}),
            ("crosswalk", get_crosswalk, Listing, answers.CrosswalkList, {"rows": [{"key": 1, "entity": 17}]}),
            ("events", list_events, EventListing, answers.EventList, {"events": [_EVENT]}),
        )
    ),
)
