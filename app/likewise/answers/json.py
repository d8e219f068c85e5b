"""Answers as JSON. The OpenAPI schemas are generated from these same structures."""

from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import UNSET, Meta, Struct, UnsetType

from likewise.answers.flat import entity_column, key_column, score_column, word_column
from likewise.formats.chunking import spans
from likewise.formats.json_lines import as_json, object_parts, value_parts
from likewise.matching.results import Found, Grouped, candidate_sizes
from likewise.options import Decision
from likewise.tables.frame import STRING, Frame, all_bytes, joined
from likewise_engine.lookup.matches import DECISIONS, MATCH, Explanation
from likewise_engine.runtime.arrays import Doubles
from likewise_engine.tables.table import Table

Key = Annotated[Any, Meta(description="The key's value as it was stored; a list if the key has several columns.")]
Row = dict[str, Any]

OBJECTS_AT_ONCE = 4096
_FEW_CANDIDATES = 300
"""For more, columns are quicker than an object for each value."""

encode = msgspec.json.Encoder().encode


class Candidate(Struct, gc=False):
    key: Key
    row: Row
    similarity: Annotated[float, Meta(description="How alike the texts are, from 0 to 1.")]
    confidence: Annotated[float, Meta(description="The estimated probability that this is the right row.")]
    column_similarity: Annotated[dict[str, float | None], Meta(description="Null where the input is blank.")]
    entity: Annotated[int | None, Meta(description="Only with `resolve`. Null until it is resolved.")] | UnsetType = (
        UNSET
    )
    explanation: Annotated[Explanation, Meta(description="Only with `explain`.")] | UnsetType = UNSET


class LookupResult(Struct, gc=False):
    decision: Decision
    key: Annotated[Any, Meta(description="The best candidate's key if the decision is `match`, else null.")]
    candidates: list[Candidate]


class LookupAnswer(Struct, gc=False):
    """One result for each input row, in order."""

    stale: bool
    results: list[LookupResult]


class GroupResult(Struct, gc=False):
    key_in: Annotated[Any, Meta(description="The row's key, or its position from 1.")]
    key_out: Annotated[Any, Meta(description="The `key_in` of its group's representative.")]
    score: Annotated[float, Meta(description="Its similarity to the representative.")]
    confidence: Annotated[float, Meta(description="The probability that it belongs in its group; 1 for a row alone.")]
    clean: Annotated[Row, Meta(description="The group's values of the compared columns and of those in `survive`.")]
    entity: Annotated[int, Meta(description="Its group's id. Only with `previous` or `next_entity`.")] | UnsetType = (
        UNSET
    )
    explanation: Annotated[Explanation, Meta(description="Only with `explain`.")] | UnsetType = UNSET


class GroupAnswer(Struct, gc=False, kw_only=True):
    """One result for each input row that `only` keeps, in order."""

    groups: Annotated[int, Meta(description="How many the whole input has, also with `only`.")]
    next_entity: Annotated[int, Meta(description="For the next run, if the results have `entity`.")] | UnsetType = UNSET
    results: list[GroupResult]


class CompareAnswer(Struct):
    """A similarity for each pair; null where a value is blank."""

    results: list[float | None]


def keys_of(table: Table) -> list[Any]:
    """Each row of a table of key columns as one value."""
    values, width = table.values(), len(table.names)
    return values if width == 1 else [values[at : at + width] for at in range(0, len(values), width)]


def spliced(empty: Struct, lists: Iterable[bytes]) -> Iterator[bytes]:
    """An answer whose last field is a list, with the items of these lists in it. They come without brackets."""
    yield encode(empty).removesuffix(b"]}")
    for at, items in enumerate(lists):
        if at:
            yield b","
        yield items
    yield b"]}"


def lookup_json(found: Found) -> Iterable[bytes]:
    if found.is_light:
        return [encode(LookupAnswer(found.stale, lookup_results(found, 0, len(found.rows))))]
    sizes, most = (
        candidate_sizes(found.index, found.matches),
        OBJECTS_AT_ONCE if found.matches.explanations else 1 << 15,
    )
    parts = (_lookup_part(found, span.start, span.stop) for span in spans(sizes, (), most))
    return spliced(LookupAnswer(found.stale, []), parts)


def _lookup_part(found: Found, start: int, stop: int) -> bytes:
    matches, index = found.matches, found.index
    offsets, decisions = matches.offsets[start : stop + 1], matches.decisions[start:stop]
    if matches.explanations or offsets[-1] - offsets[0] <= _FEW_CANDIDATES:
        return encode(lookup_results(found, start, stop))[1:-1]
    span, offsets = slice(offsets[0], offsets[-1]), offsets - offsets[0]
    rows = Frame.from_table(index.take(matches.rows[span]))
    keys = as_json(key_column(rows.select(index.definition.key).columns))
    by_column = [score_column(scores, json=True) for scores in matches.column_similarity[span].T]
    entity = (',"entity":', *value_parts(entity_column(index.entities(matches.rows[span])))) if index.crosswalk else ()
    candidates = joined(
        *('{"key":', keys, ',"row":', *object_parts(rows)),
        *(',"similarity":', *value_parts(score_column(matches.similarity[span], json=True))),
        *(',"confidence":', *value_parts(score_column(matches.confidence[span], json=True))),
        *(',"column_similarity":', *object_parts(Frame(matches.columns, by_column, len(rows))), *entity, "}"),
    )
    results = joined(
        *(',{"decision":"', word_column(DECISIONS, decisions).text),
        *('","key":', keys.take(pa.array(offsets[:-1], mask=decisions != MATCH)).fill_null("null")),
        ',"candidates":[',
        pc.binary_join(pa.LargeListArray.from_arrays(offsets, candidates), pa.scalar(",", STRING)),
        "]}",
    )
    return all_bytes(results)[1:]


def lookup_results(found: Found, start: int, stop: int) -> list[LookupResult]:
    matches, key = found.matches, found.index.definition.key
    offsets = matches.offsets[start : stop + 1].tolist()
    span, columns = slice(offsets[0], offsets[-1]), matches.columns
    explanations: Iterable[Explanation | UnsetType] = (
        matches.explanations[span] if matches.explanations else repeat(UNSET)
    )
    entities: Iterable[int | UnsetType] = (
        found.index.entities(matches.rows[span]).tolist() if found.index.crosswalk else repeat(UNSET)
    )
    candidates = (
        Candidate(
            row[key[0]] if len(key) == 1 else [row[name] for name in key],
            row,
            similarity,
            confidence,
            dict(zip(columns, by_column, strict=False)),
            None if entity == 0 else entity,
            explanation,
        )
        for row, similarity, confidence, by_column, entity, explanation in zip(
            found.index.take(matches.rows[span]).to_rows(),
            matches.similarity[span].tolist(),
            matches.confidence[span].tolist(),
            matches.column_similarity[span].tolist(),
            entities,
            explanations,
            strict=False,
        )
    )
    names: Any = DECISIONS
    results = []
    for at, decision in enumerate(matches.decisions[start:stop].tolist()):
        own = list(islice(candidates, offsets[at + 1] - offsets[at]))
        results.append(LookupResult(names[decision], own[0].key if decision == MATCH else None, own))
    return results


def group_json(grouped: Grouped) -> Iterable[bytes]:
    groups, told, ids = grouped.groups, grouped.groups.explanations, grouped.entities

    def part(span: slice) -> bytes:
        rows = grouped.shown[span]
        explanations: Iterable[Explanation | UnsetType] = map(told.__getitem__, rows) if told else repeat(UNSET)
        entities: Iterable[int | UnsetType] = repeat(UNSET) if ids is None else ids[rows].tolist()
        results = map(
            GroupResult,
            keys_of(grouped.keys.take(rows)),
            keys_of(grouped.keys.take(groups.representative[rows])),
            groups.score[rows].tolist(),
            groups.confidence[rows].tolist(),
            grouped.clean.table(span).to_rows(),
            entities,
            explanations,
        )
        return encode(list(results))[1:-1]

    empty = GroupAnswer(groups=grouped.count, next_entity=UNSET if ids is None else grouped.next_entity, results=[])
    return spliced(empty, map(part, spans(grouped.sizes, grouped.clean.names, OBJECTS_AT_ONCE)))


def compare_json(scores: Doubles) -> Iterable[bytes]:
    starts = range(0, len(scores), OBJECTS_AT_ONCE)
    return spliced(CompareAnswer([]), (encode(scores[at : at + OBJECTS_AT_ONCE].tolist())[1:-1] for at in starts))
