"""Entities, the crosswalk and the log, as JSON or as files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Meta, Struct

from likewise.answers.flat import entity_column, key_column, score_column, stored_columns, word_column
from likewise.answers.json import OBJECTS_AT_ONCE, Key, Row, encode, keys_of, spliced
from likewise.catalog.entry import Entry
from likewise.entities.listing import Entities, all_entities, clean_names
from likewise.formats.chunking import spans
from likewise.formats.files import check_keys_fit, write_file
from likewise.formats.json_lines import object_parts
from likewise.formats.media import JSON, TYPED
from likewise.limits.claims import need, still_wanted
from likewise.limits.estimates import LISTED_EVENT
from likewise.matching.output_columns import flat_header
from likewise.matching.results import row_sizes, stored_sizes
from likewise.options import EntityListing, EventListing, Listing
from likewise.state.entity_log import KINDS, EventKind, read_events
from likewise.state.store import Store
from likewise.tables.frame import Frame, Series, all_bytes, joined
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables import table

_PAGE = 1000

_Total = Annotated[int, Meta(description="How many there are without `limit` and `offset`.")]
_Clean = Annotated[Row, Meta(description="Its values of the compared columns and of those in `survive`.")]


class Member(Struct, gc=False):
    key: Key
    row: Row
    confidence: Annotated[float, Meta(description="The probability that it belongs with the others; 1 if alone.")]


class Entity(Struct):
    """Its representative is the first member."""

    entity: Annotated[int, Meta(description="The survivor's id, if the one asked for was merged away.")]
    clean: _Clean
    members: list[Member]


class ListedEntity(Struct):
    entity: int
    size: Annotated[int, Meta(description="How many members it has.")]
    confidence: Annotated[float, Meta(description="The least of its members'.")]
    clean: _Clean


class EntityList(Struct):
    total: _Total
    entities: list[ListedEntity]


class CrosswalkRow(Struct):
    key: Key
    entity: int


class CrosswalkList(Struct):
    """In the order of the entities."""

    total: _Total
    rows: list[CrosswalkRow]


class Event(Struct):
    id: int
    kind: EventKind
    entity: int
    other: Annotated[
        int | None, Meta(description="The id that `entity` has absorbed, or to which some of its members have gone.")
    ]
    at: datetime


class EventList(Struct):
    """The oldest first."""

    total: _Total
    events: list[Event]


def entity_json(entry: Entry, found: Entities) -> Iterable[bytes]:
    index, live = entry.index, found.rows >= 0
    rows, confidence = found.rows[live], found.member_confidence[live]

    def members(span: slice) -> bytes:
        own = index.take(rows[span])
        keys = keys_of(own.select(index.definition.key))
        return encode(list(map(Member, keys, own.to_rows(), confidence[span].tolist())))[1:-1]

    (clean,) = found.clean(entry, np.zeros(1, np.int64)).to_rows()
    parts = spans(stored_sizes(index, rows), index.names, OBJECTS_AT_ONCE)
    return spliced(Entity(found.ids.item(0), clean, []), map(members, parts))


def entities_answer(entry: Entry, options: EntityListing, form: str) -> Iterable[bytes]:
    entities, names = all_entities(entry), clean_names(entry)
    listed = entities.listed(options)
    shown = listed[_page(options, form)]
    header = _header(ListedEntity, ["_Entity", "_Size", "_Confidence"], names, options, form)

    def columns(span: slice) -> list[Series]:
        own = shown[span]
        clean = stored_columns(entities.clean(entry, own), [entry.index], form in TYPED)
        if form == JSON:
            clean = [Series.of(joined(*object_parts(Frame(tuple(names), clean, len(own)))), table.JSON)]
        numbers = (Series.of_numbers(pa.array(each[own])) for each in (entities.ids, entities.sizes))
        return [*numbers, score_column(entities.confidence[own], json=form == JSON), *clean]

    parts = _parts(header, columns, stored_sizes(entry.index, entities.first_rows[shown]))
    return _written(EntityList(len(listed), []), parts, options, form)


def crosswalk_answer(entry: Entry, options: Listing, form: str) -> Iterable[bytes]:
    """A file also has each column of a key of several, since SQL cannot join on their list."""
    index, rows = entry.index, all_entities(entry).rows
    key, rows = index.definition.key, rows[rows >= 0]
    shown, apart = rows[_page(options, form)], key if len(key) > 1 and form != JSON else ()
    header = _header(CrosswalkRow, ["_Key", "_Entity"], apart, options, form)
    keys = index.take(shown, key)
    check_keys_fit([keys], form, options.raw)

    def columns(span: slice) -> list[Series]:
        own = stored_columns(keys.slice(span.start, span.stop), [index], form in TYPED)
        return [key_column(own), entity_column(index.entities(shown[span])), *own[: len(apart)]]

    return _written(CrosswalkList(len(rows), []), _parts(header, columns, row_sizes(keys)), options, form)


def events_answer(store: Store, entry: Entry, options: EventListing, form: str) -> Iterable[bytes]:
    listed = range(options.after + 1, entry.resolving()[1].summary.events + 1)
    ids = listed[_page(options, form)]
    header = _header(Event, ["_Event", "_Kind", "_Entity", "_Other", "_At"], (), options, form)
    need("work", LISTED_EVENT * len(ids))
    events, times = read_events(store, entry.record, *((ids.start - 1, ids[-1]) if ids else (0, 0)))

    def columns(span: slice) -> list[Series]:
        at = pa.array(times[span].astype(np.int64), pa.timestamp("s", "UTC"))
        distinct = at.dictionary_encode()
        texts = pc.strftime(distinct.dictionary.cast(pa.timestamp("s")), "%Y-%m-%dT%H:%M:%SZ").take(distinct.indices)
        return [
            Series.of_numbers(pa.array(np.arange(span.start, span.stop) + (ids.start if ids else 0))),
            word_column(KINDS, events.kinds[span]),
            entity_column(events.entities[span]),
            entity_column(events.others[span]),
            Series.of(texts, typed=at),
        ]

    parts = _parts(header, columns, np.full(len(times), LISTED_EVENT))
    return _written(EventList(len(listed), []), parts, options, form)


def _page(options: Listing, form: str) -> slice:
    limit = options.limit or (_PAGE if form == JSON else None)
    return slice(options.offset, limit and options.offset + limit)


def _header(item: type[Struct], added: list[str], stored: Sequence[str], options: Listing, form: str) -> list[str]:
    """The fields of an item in JSON. In a file, the added columns and then the stored ones."""
    if form == JSON:
        return list(item.__struct_fields__)
    return [*flat_header(stored, added, options)[len(stored) :], *stored]


def _parts(names: Sequence[str], columns: Callable[[slice], list[Series]], sizes: Ints) -> Iterator[Frame]:
    for span in spans(sizes, names):
        still_wanted()
        yield Frame(tuple(names), columns(span), span.stop - span.start)


def _written(empty: Any, parts: Iterable[Frame], options: Listing, form: str) -> Iterable[bytes]:
    if form == JSON:
        return spliced(empty, (all_bytes(joined(",", *object_parts(part)))[1:] for part in parts))
    return write_file(parts, form, options.raw)
