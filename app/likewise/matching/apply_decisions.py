"""A lookup's answer, corrected by what people have decided."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

import numpy as np

from likewise.matching.decisions import Key, Verdict, Verdicts
from likewise.matching.search import search
from likewise.tables.spellings import as_stored
from likewise_engine.definition import Column, ExactOptions, FuzzyOptions
from likewise_engine.index import Index
from likewise_engine.lookup.compare_pairs import compare
from likewise_engine.lookup.matches import MATCH, Explanation, Matches
from likewise_engine.runtime.arrays import Doubles, Ints
from likewise_engine.tables.table import Table

Options = ExactOptions | FuzzyOptions

_SEARCHED = 20
"""A chosen row among so many candidates has the scores of a lookup. Any other is compared by itself."""


def apply(
    verdicts: Verdicts, index: Index, queries: Table, options: Options, matches: Matches, named_only: bool = False
) -> Matches:
    """With `named_only`, a rejection hides the rows whose keys it has, and neither their aliases nor weaker rows."""
    found = verdicts.find(queries, matches.columns)
    if not found:
        return matches
    chosen = dict(zip(found, find_keys(index, [verdict.chosen or {} for verdict in found]).tolist(), strict=True))
    settled = [verdict for verdict in found if chosen[verdict] >= 0]
    narrowed = [verdict for verdict in found if chosen[verdict] < 0 and (verdict.rejected or verdict.floor)]
    # Equal inputs have equal answers, so one of them is looked up for all.
    parts = [matches]
    if settled:
        firsts = queries.take(np.array([found[verdict][0] for verdict in settled]))
        parts.append(_settle(index, firsts, np.array([chosen[verdict] for verdict in settled]), options))
    if narrowed:
        view = _View(index, with_aliases=not named_only)
        for verdict in narrowed:
            query = queries.slice(found[verdict][0], found[verdict][0] + 1)
            parts.append(_narrow(view, query, replace(verdict, floor=0) if named_only else verdict, options))
    order = np.arange(len(queries))
    for at, verdict in enumerate([*settled, *narrowed], len(queries)):
        order[found[verdict]] = at
    return _reordered(Matches.concat(parts), order)


def find_keys(index: Index, keys: Sequence[Key]) -> Ints:
    """A key may have been stored when its source's values were spelt otherwise."""
    return index.find(as_stored(index, Table.from_rows(keys, index.definition.key), index.definition.key))


def _settle(index: Index, queries: Table, rows: Ints, options: Options) -> Matches:
    """Each input is a `match` with its row, which is its only candidate."""
    unfiltered = {"limit": _SEARCHED} | ({"min_similarity": 0} if isinstance(options, FuzzyOptions) else {})
    found, size = search(index, queries, options.model_copy(update=unfiltered)), len(rows)
    inputs = np.repeat(np.arange(size), np.diff(found.offsets))
    same = np.flatnonzero(found.rows == rows[inputs])
    similarity, by_column = np.empty(size), np.empty((size, len(found.columns)))
    similarity[inputs[same]], by_column[inputs[same]] = found.similarity[same], found.column_similarity[same]
    if len(rest := np.setdiff1d(np.arange(size), inputs[same])):
        similarity[rest], by_column[rest] = _compare(index, queries.take(rest), rows[rest], found.columns)
    decisions = np.full(size, MATCH, np.uint8)
    told = None
    if found.explanations is not None:
        pairs = {inputs[at]: found.explanations[at].pairs for at in same}
        told = [Explanation(pairs.get(at, []), ["A person decided that this is the row."], []) for at in range(size)]
    return Matches(found.columns, decisions, np.arange(size + 1), rows, similarity, np.ones(size), by_column, told)


def _compare(index: Index, queries: Table, rows: Ints, names: Sequence[str]) -> tuple[Doubles, Doubles]:
    defined = {column.name: column for column in index.definition.columns}
    columns = [defined.get(name) or Column(name=name, match="exact") for name in names]
    by_column = np.empty((len(rows), len(names)))
    for at, column in enumerate(columns):
        given = queries.select([column.name]).renamed(["input"])
        scores = np.nan_to_num(compare(given.beside(index.take(rows, [column.name]).renamed(["row"])), column.scorer))
        blank = np.isnan(compare(given.beside(given.renamed(["row"])), "auto"))
        by_column[:, at] = np.where(blank, np.nan, np.floor(scores) if column.match == "exact" else scores)
    weights = ~np.isnan(by_column) * np.array([column.weight for column in columns])
    mean = np.nansum(by_column * weights, axis=1) / np.maximum(weights.sum(axis=1), 1e-9)
    return np.floor(mean * 10_000) / 10_000, by_column


class _View:
    """An index with its own marks of which rows are alive, so that some can be hidden from one lookup."""

    def __init__(self, index: Index, with_aliases: bool) -> None:
        self._with_aliases = with_aliases
        segments = [
            replace(segment, live=segment.live.copy(), forms=segment.forms._replace(alive=segment.forms.alive.copy()))
            for segment in index.segments
        ]
        self.index = Index(index.definition, segments, index.profile, index.weights)

    @contextmanager
    def without(self, rows: Ints) -> Iterator[Index]:
        """An alias of a hidden row stands for the same thing, and is hidden too."""
        segments, bases = self.index.segments, self.index.bases
        own = [rows[(rows >= start) & (rows < stop)] - start for start, stop in pairwise(bases)]
        if self.index.definition.entity and self._with_aliases:
            entities = np.concatenate([segment.row_entities[at] for segment, at in zip(segments, own, strict=True)])
            own = [
                np.union1d(at, np.flatnonzero(np.isin(segment.row_entities, entities[entities != 0]) & segment.live))
                for segment, at in zip(segments, own, strict=True)
            ]
        for alive in (False, True):
            for segment, at in zip(segments, own, strict=True):
                segment.live[at] = alive
                np.add.at(segment.forms.alive, segment.form_of[at], 1 if alive else -1)
            if not alive:
                yield self.index


def _narrow(view: _View, query: Table, verdict: Verdict, options: Options) -> Matches:
    """The answer of an index that lacks the rejected rows: they neither take a place nor lower a confidence."""
    if isinstance(options, FuzzyOptions) and verdict.floor > options.min_similarity:
        options = options.model_copy(update={"min_similarity": verdict.floor})
    with view.without(np.unique(find_keys(view.index, verdict.rejected))) as index:
        return search(index, query, options)


def _reordered(matches: Matches, inputs: Ints) -> Matches:
    counts = np.diff(matches.offsets)[inputs]
    offsets = np.concatenate([[0], np.cumsum(counts)])
    at = np.repeat(matches.offsets[inputs] - offsets[:-1], counts) + np.arange(offsets[-1])
    scores = matches.similarity[at], matches.confidence[at], matches.column_similarity[at]
    told = matches.explanations and [matches.explanations[each] for each in at]
    return Matches(matches.columns, matches.decisions[inputs], offsets, matches.rows[at], *scores, told)
