"""A lookup's answer, corrected by what people have decided."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np

from likewise.matching.decided_rows import named_rows, with_aliases
from likewise.matching.decisions import Decision, Fit, Verdicts
from likewise.matching.filters import filter_for
from likewise.matching.search import compared_parts, search
from likewise.tables.column_names import pick
from likewise_engine.definition import Column, ExactOptions, FuzzyOptions
from likewise_engine.index import Index
from likewise_engine.lookup.compare_pairs import compare
from likewise_engine.lookup.correction import Correction
from likewise_engine.lookup.filters import Filter
from likewise_engine.lookup.matches import MATCH, NO_MATCH, REVIEW, Explanation, Matches
from likewise_engine.runtime.arrays import Doubles, Ints, distinct
from likewise_engine.tables.table import Table

Options = ExactOptions | FuzzyOptions

_SEARCHED = 20
"""A chosen row among so many candidates has the scores of a lookup. Any other is compared by itself."""
_DECIDED = "A person decided that this is the row."
_OUTDATED = "This key was chosen when its row was another, or for an input that may be another."


@dataclass
class Verdict:
    """What the decisions on some equal inputs come to, in rows of the index as it is now."""

    inputs: list[int]
    chosen: int = -1
    proposed: int = -1
    """It was chosen, but perhaps for another input, or when its key was another row's. So a person must look again."""
    rejected: list[int] = field(default_factory=list)
    suspect: list[int] = field(default_factory=list)
    """They were rejected in the same circumstances. They are offered, but are no `match`."""
    floor: float = 0.0

    @property
    def is_clear(self) -> bool:
        """Whether it says something about the index's rows, and nobody needs to look again."""
        return self.proposed < 0 and not self.suspect and (self.chosen >= 0 or bool(self.rejected or self.floor))

    def add(self, decision: Decision, fit: Fit, named: list[tuple[int, bool]]) -> None:
        """Rejections add up. Where two decisions disagree, the later one holds."""
        rejected = [(row, is_another) for row, is_another in named[bool(decision.chosen) :] if row >= 0]
        if decision.chosen:
            row, is_another = named[0]
            if fit is Fit.SAME:
                self.chosen, self.proposed = (-1, row) if is_another else (row, -1)
            elif row >= 0:
                self.proposed = row
        elif fit is Fit.SAME:
            self.chosen, self.proposed = (
                -1 if decision.floor is not None or (row, False) in rejected else row
                for row in (self.chosen, self.proposed)
            )
        for row, is_another in rejected:
            (self.suspect if is_another or fit is Fit.DIFFERENT else self.rejected).append(row)
        if fit is not Fit.DIFFERENT:
            self.floor = max(self.floor, decision.floor or 0)


def verdicts_on(
    verdicts: Verdicts, index: Index, queries: Table, names: Sequence[str], options: Options
) -> list[Verdict]:
    if not (found := verdicts.find(queries, names)):
        return []
    named, made = iter(named_rows(index, [each for _, decisions in found for each, _ in decisions.values()])), []
    for rows, decisions in found:
        made.append(verdict := Verdict(rows))
        for decision, fit in decisions.values():
            verdict.add(decision, fit, next(named))
    within = filter_for(index, queries, options)
    return [each for verdict in made for each in _filtered(verdict, index, within)] if within else made


def _filtered(verdict: Verdict, index: Index, within: Filter) -> Iterator[Verdict]:
    """Equal inputs may differ in what `between` reads. A chosen row that fails gives way to an alias that passes."""
    alike: dict[bytes, list[int]] = {}
    for row in verdict.inputs:
        alike.setdefault(within.points[row].tobytes(), []).append(row)
    named = [
        np.append(row, with_aliases(index, np.array([row]))) if row >= 0 else np.empty(0, np.int64)
        for row in (verdict.chosen, verdict.proposed)
    ]
    for inputs in alike.values():
        passing = (rows[within.admits(index, np.full(len(rows), inputs[0]), rows)] for rows in named)
        chosen, proposed = (int(rows[0]) if len(rows) else -1 for rows in passing)
        yield replace(verdict, inputs=inputs, chosen=chosen, proposed=proposed)


def apply(
    verdicts: Verdicts, index: Index, queries: Table, options: Options, matches: Matches, named_only: bool = False
) -> Matches:
    """With `named_only`, a rejection hides the rows whose keys it has, and neither their aliases nor weaker rows."""
    if not (found := verdicts_on(verdicts, index, queries, matches.columns, options)):
        return matches
    parts, order, size = [matches], np.arange(len(queries)), len(queries)
    undecided = [verdict for verdict in found if verdict.chosen < 0]

    def answer(these: Sequence[Verdict], look_up: Callable[[Table], Matches]) -> None:
        """Equal inputs have equal answers, so one of them is looked up for all."""
        nonlocal size
        if these:
            parts.append(look_up(queries.take(np.array([verdict.inputs[0] for verdict in these]))))
            for at, verdict in enumerate(these, size):
                order[verdict.inputs] = at
            size += len(these)

    if narrowed := [verdict for verdict in undecided if verdict.rejected or verdict.floor]:
        view = _View(index)
        for verdict in narrowed:
            answer([verdict], partial(_narrow, view, verdict, options, verdicts.correction, named_only))
    so_far = Matches.concat(parts).decisions
    chosen = [verdict for verdict in found if verdict.chosen >= 0]
    answer(chosen, partial(offer, index, [verdict.chosen for verdict in chosen], options, True))
    unfound = [each for each in undecided if each.proposed >= 0 and so_far[order[each.inputs[0]]] == NO_MATCH]
    answer(unfound, partial(offer, index, [verdict.proposed for verdict in unfound], options, False))
    matches = _reordered(Matches.concat(parts), order)
    for verdict in undecided:
        if matches.decisions[first := verdict.inputs[0]] == MATCH and (
            verdict.proposed >= 0 or matches.rows[matches.offsets[first]] in verdict.suspect
        ):
            matches.decisions[verdict.inputs] = REVIEW
    return matches


def offer(index: Index, offered: Sequence[int], options: Options, is_sure: bool, queries: Table) -> Matches:
    """Each input has its row as its only candidate: as a `match`, or for `review` with no confidence."""
    unfiltered = {"limit": _SEARCHED} | ({"min_similarity": 0} if isinstance(options, FuzzyOptions) else {})
    found, rows, size = search(index, queries, options.model_copy(update=unfiltered)), np.array(offered), len(offered)
    inputs = np.repeat(np.arange(size), np.diff(found.offsets))
    same = np.flatnonzero(found.rows == rows[inputs])
    similarity, by_column = np.empty(size), np.empty((size, len(found.columns)))
    similarity[inputs[same]], by_column[inputs[same]] = found.similarity[same], found.column_similarity[same]
    if len(rest := np.delete(np.arange(size), inputs[same])):
        similarity[rest], by_column[rest] = compare_rows(index, queries.take(rest), rows[rest], found.columns, options)
    decisions, confidence = np.full(size, MATCH if is_sure else REVIEW, np.uint8), np.full(size, float(is_sure))
    told = None
    if found.explanations is not None:
        pairs = {inputs[at]: found.explanations[at].pairs for at in same}
        reasons = ([_DECIDED], []) if is_sure else ([], [_OUTDATED])
        told = [Explanation(pairs.get(at, []), *reasons) for at in range(size)]
    return Matches(found.columns, decisions, np.arange(size + 1), rows, similarity, confidence, by_column, told)


def compare_rows(
    index: Index, queries: Table, rows: Ints, names: Sequence[str], options: Options
) -> tuple[Doubles, Doubles]:
    defined = {column.name: column for column in index.definition.columns}
    columns = [defined.get(name) or Column(name=name, match="exact") for name in names]
    by_column = np.empty((len(rows), len(names)))
    parts = compared_parts(index, options)
    for at, column in enumerate(columns):
        if not (own := parts.get(column.name, (column.name,))):
            by_column[:, at] = np.nan
            continue
        given, held = queries.select([column.name]).renamed(["input"]), pick(index.take(rows, own), {"row": own})
        scores = np.nan_to_num(compare(given.beside(held), column.scorer))
        blank = np.isnan(compare(given.beside(given.renamed(["row"])), "auto"))
        by_column[:, at] = np.where(blank, np.nan, np.floor(scores) if column.match == "exact" else scores)
    weights = ~np.isnan(by_column) * np.array([column.weight for column in columns])
    mean = np.nansum(by_column * weights, axis=1) / np.maximum(weights.sum(axis=1), 1e-9)
    return np.floor(mean * 10_000) / 10_000, by_column


class _View:
    """An index with its own marks of which rows are alive, so that some can be hidden from one lookup."""

    def __init__(self, index: Index) -> None:
        segments = [
            replace(segment, live=segment.live.copy(), forms=segment.forms._replace(alive=segment.forms.alive.copy()))
            for segment in index.segments
        ]
        self.index = Index(index.definition, index.plan, segments, index.profile, index.weights)

    @contextmanager
    def without(self, rows: Ints) -> Iterator[Index]:
        segments, bases = self.index.segments, self.index.bases
        own = [rows[(rows >= start) & (rows < stop)] - start for start, stop in pairwise(bases)]
        for alive in (False, True):
            for segment, at in zip(segments, own, strict=True):
                segment.live[at] = alive
                np.add.at(segment.forms.alive, segment.form_of[at], 1 if alive else -1)
            if not alive:
                yield self.index


def _narrow(
    view: _View, verdict: Verdict, options: Options, correction: Correction | None, named_only: bool, query: Table
) -> Matches:
    """The answer of an index that lacks the rejected rows: they neither take a place nor lower a confidence."""
    rejected = np.array(verdict.rejected, np.int64)
    if isinstance(options, FuzzyOptions) and verdict.floor > options.min_similarity and not named_only:
        options = options.model_copy(update={"min_similarity": verdict.floor})
    with view.without(distinct(rejected) if named_only else with_aliases(view.index, rejected)) as index:
        return search(index, query, options, None, correction)


def _reordered(matches: Matches, inputs: Ints) -> Matches:
    counts = np.diff(matches.offsets)[inputs]
    offsets = np.concatenate([[0], np.cumsum(counts)])
    at = np.repeat(matches.offsets[inputs] - offsets[:-1], counts) + np.arange(offsets[-1])
    scores = matches.similarity[at], matches.confidence[at], matches.column_similarity[at]
    told = matches.explanations and [matches.explanations[each] for each in at]
    return Matches(matches.columns, matches.decisions[inputs], offsets, matches.rows[at], *scores, told)
