"""Answers as JSON. The OpenAPI schemas are generated from these same structures."""

from collections.abc import Iterable
from itertools import islice, repeat
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from app.options import Decision
from app.results import Found, Grouped
from indexes.matches import DECISIONS, MATCH, Explanation
from indexes.table import Table

Key = Annotated[Any, Meta(description="The key's value as it was stored; a list if the key has several columns.")]
Row = dict[str, Any]

_ROWS_AT_ONCE = 4096
"""A large answer is encoded in parts, which bounds its Python objects and lets other requests run in between."""

encode = msgspec.json.Encoder().encode


class Candidate(Struct, gc=False):
    key: Key
    row: Row
    similarity: Annotated[float, Meta(description="How alike the texts are, from 0 to 1.")]
    confidence: Annotated[float, Meta(description="The estimated probability that this is the right row.")]
    column_similarity: Annotated[dict[str, float | None], Meta(description="Null where the input is blank.")]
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
    clean: Annotated[Row, Meta(description="The group's values of the compared columns and of those in `survive`.")]


class GroupAnswer(Struct, gc=False):
    """One result for each input row, in order."""

    groups: int
    results: list[GroupResult]


class CompareAnswer(Struct):
    """A similarity for each pair; null where a value is blank."""

    results: list[float | None]


def keys_of(table: Table) -> list[Any]:
    """Each row of a table of key columns as one value."""
    values, width = table.values(), len(table.names)
    return values if width == 1 else [values[at : at + width] for at in range(0, len(values), width)]


def lookup_json(found: Found) -> bytes:
    size = len(found.rows)
    parts = [encode(lookup_results(found, at, min(at + _ROWS_AT_ONCE, size))) for at in range(0, size, _ROWS_AT_ONCE)]
    return encode(LookupAnswer(found.stale, _spliced(parts)))


def lookup_results(found: Found, start: int, stop: int) -> list[LookupResult]:
    matches, key = found.matches, found.index.definition.key
    offsets = matches.offsets[start : stop + 1].tolist()
    span, columns = slice(offsets[0], offsets[-1]), matches.columns
    explanations: Iterable[Explanation | UnsetType] = (
        matches.explanations[span] if matches.explanations else repeat(UNSET)
    )
    candidates = (
        Candidate(
            row[key[0]] if len(key) == 1 else [row[name] for name in key],
            row,
            similarity,
            confidence,
            dict(zip(columns, by_column, strict=False)),
            explanation,
        )
        for row, similarity, confidence, by_column, explanation in zip(
            found.index.take(matches.rows[span]).to_rows(),
            matches.similarity[span].tolist(),
            matches.confidence[span].tolist(),
            matches.column_similarity[span].tolist(),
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


def group_json(grouped: Grouped) -> bytes:
    parts = []
    for at in range(0, len(grouped.rows), _ROWS_AT_ONCE):
        representatives = grouped.representatives[at : at + _ROWS_AT_ONCE]
        results = map(
            GroupResult,
            keys_of(grouped.keys.slice(at, at + _ROWS_AT_ONCE)),
            keys_of(grouped.keys.take(representatives)),
            grouped.scores[at : at + _ROWS_AT_ONCE].tolist(),
            grouped.clean.slice(at, at + _ROWS_AT_ONCE).to_rows(),
        )
        parts.append(encode(list(results)))
    return encode(GroupAnswer(grouped.count, _spliced(parts)))


def _spliced(lists: list[bytes]) -> Any:
    """Encoded lists as one list."""
    return msgspec.Raw(lists[0] if len(lists) == 1 else b"[%b]" % b",".join(memoryview(part)[1:-1] for part in lists))
