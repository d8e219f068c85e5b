"""Answers as flat tables: every input column, then the added ones.

A table comes in parts, so that its size does not count twice. With `typed`, every column has its type.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.formats.chunking import spans
from likewise.formats.json_lines import as_json
from likewise.formats.types import stored_type, with_type, with_types
from likewise.matching.output_columns import group_header, lookup_header
from likewise.matching.results import Found, Grouped, row_sizes, stored_sizes
from likewise.options import Grouping, Lookup
from likewise.tables.frame import STRING, Frame, Series, joined
from likewise_engine.index import Index
from likewise_engine.lookup.matches import DECISIONS, MATCH, NO_MATCH, Explanation
from likewise_engine.runtime.arrays import Bytes, Doubles, Ints
from likewise_engine.runtime.parallel import in_turn
from likewise_engine.tables.table import JSON, NUMBER, Table

_SCORE_STEPS = 10_000


def input_columns(rows: Table | Frame, typed: bool) -> Frame:
    given = rows if isinstance(rows, Frame) else Frame.from_table(rows)
    return with_types(given) if typed else given


def lookup_parts(found: Found, options: Lookup, typed: bool) -> Iterator[Frame]:
    """One line for each candidate; for `no_match`, one line of nulls and zeros."""
    matches, index, given = found.matches, found.index, input_columns(found.rows, typed)
    names = tuple(lookup_header(given.names, matches.columns, index, options))
    candidates = np.where(matches.decisions == NO_MATCH, 0, np.diff(matches.offsets))
    lines = np.maximum(candidates, 1)
    if options.only:
        lines *= np.isin(matches.decisions, [DECISIONS.index(name) for name in options.only])
    rows = np.repeat(np.arange(len(lines)), lines)
    ranks = np.arange(len(rows)) - (np.cumsum(lines) - lines)[rows]
    sizes, shown = row_sizes(given)[rows], candidates[rows] > 0
    sizes[shown] += stored_sizes(index, matches.rows[(matches.offsets[rows] + ranks)[shown]])

    def part(span: slice) -> Frame:
        row, rank = rows[span], ranks[span]
        decision, filled = matches.decisions[row], candidates[row] > 0
        candidate = (matches.offsets[row] + rank)[filled]
        reference = np.full(len(row), -1, np.int64)
        reference[filled] = matches.rows[candidate]
        scores = []
        for values in (matches.similarity, matches.confidence, *matches.column_similarity.T):
            score = np.zeros(len(row))
            score[filled] = values[candidate]
            scores.append(score_column(score))
        accepted = np.where((decision == MATCH) & (rank == 0), reference, -1)
        columns = [
            *given.take(row).columns,
            Series.of_numbers(pa.array(row + 1)),
            Series.of_numbers(pa.array(rank + 1)),
            word_column(DECISIONS, decision),
            key_column(stored_columns(index.take(accepted, index.definition.key), [index], typed)),
            *scores,
            *stored_columns(index.take(reference), [index], typed),
        ]
        if matches.explanations is not None:
            told = [matches.explanations[at] for at in candidate.tolist()]
            place = pa.array(np.cumsum(filled) - 1, mask=~filled)
            columns += [Series.of(reasons.take(place)) for reasons in _reasons(told)]
        if index.crosswalk:
            columns += [entity_column(index.entities(each)) for each in (accepted, reference)]
        return Frame(names, columns, len(row))

    return in_turn(part, spans(sizes, names))


def group_parts(grouped: Grouped, options: Grouping, typed: bool) -> Iterator[Frame]:
    given, clean = input_columns(grouped.rows, typed), grouped.clean
    names, groups = tuple(group_header(given.names, clean.names, options)), grouped.groups
    keys = key_column(input_columns(grouped.keys, typed).columns)
    # A column's type depends on all of its values.
    whole = input_columns(clean.table(), typed) if typed else None

    def part(span: slice) -> Frame:
        rows = grouped.shown[span]
        values = Frame.from_table(clean.table(span)) if whole is None else whole.slice(span.start, span.stop)
        columns = [
            *given.take(rows).columns,
            keys.take(rows),
            keys.take(groups.representative[rows]),
            score_column(groups.score[rows]),
            *values.columns,
        ]
        if groups.explanations is not None:
            columns += map(Series.of, _reasons([groups.explanations[row] for row in rows.tolist()]))
        if grouped.entities is not None:
            numbers = grouped.entities[rows], np.full(len(rows), grouped.next_entity)
            columns += [Series.of_numbers(pa.array(each)) for each in numbers]
        return Frame(names, [*columns, score_column(groups.confidence[rows])], len(rows))

    return in_turn(part, spans(row_sizes(given)[grouped.shown] + grouped.sizes, names))


def _reasons(told: Sequence[Explanation]) -> list[pa.Array]:
    """What spoke for each, and what against."""
    sides = [each.in_favour for each in told], [each.against for each in told]
    return [pa.array(map(" ".join, sentences), STRING) for sentences in sides]


def stored_columns(rows: Table, indexes: Sequence[Index], typed: bool) -> Sequence[Series]:
    columns = Frame.from_table(rows).columns
    if not typed:
        return columns
    return [with_type(column, stored_type(indexes, name)) for name, column in zip(rows.names, columns, strict=True)]


def key_column(columns: Sequence[Series]) -> Series:
    """A key of several columns is written as a JSON list."""
    if len(columns) == 1:
        return columns[0]
    lists = joined("[", joined(*map(as_json, columns), separator=","), "]")
    return Series.of(pc.if_else(columns[0].text.is_valid(), lists, None), JSON)


def entity_column(entities: Ints) -> Series:
    """0 is null."""
    return Series.of_numbers(pa.array(entities, mask=entities == 0))


def word_column(words: Sequence[str], choices: Bytes | Ints) -> Series:
    return Series.of(pa.array(words, STRING).take(choices))


@cache
def _score_texts(json: bool) -> pa.Array:
    """Scores have four decimals, and looking their texts up is several times quicker than formatting them."""
    scores = np.arange(_SCORE_STEPS + 1) / _SCORE_STEPS
    return pa.array(map(str, scores.tolist()), STRING) if json else pa.array(scores, pa.float64()).cast(STRING)


def score_column(scores: Doubles, json: bool = False) -> Series:
    """NaN is null. With `json`, 1 is written as 1.0."""
    steps, absent = np.rint(np.fmax(scores, 0) * _SCORE_STEPS).astype(np.int32), np.isnan(scores)
    return Series.of(_score_texts(json).take(pa.array(steps, mask=absent)), NUMBER, pa.array(scores, mask=absent))
