"""A batch of rows looked up in itself: judging the pairs that grouping decides on."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from likewise_engine.definition import Comparison
from likewise_engine.grouping.cluster import DEFAULT_ACCEPT, Graph
from likewise_engine.grouping.form_summary import outline
from likewise_engine.grouping.learning import (
    conflict_rates,
    count_agreement,
    find_things,
    learn_from_duplicates,
    no_agreement,
)
from likewise_engine.lookup.decide import passes
from likewise_engine.model.network import NO_ENTITIES, Judge, load_weights
from likewise_engine.model.table_profile import Profile, measure_words, word_traits
from likewise_engine.retrieval.budgets import MANY_COLUMNS, grouping_effort
from likewise_engine.retrieval.search import Request, Rivals, search_own
from likewise_engine.runtime.arrays import Doubles, Flags, Floats, Ints, Records, Smalls
from likewise_engine.runtime.jit import fixed_kernel
from likewise_engine.runtime.parallel import Progress, in_parts
from likewise_engine.segments.build import index_rows
from likewise_engine.segments.forms import Forms
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.similarity.pair_features import Cell
from likewise_engine.similarity.rapidfuzz_scorers import rescore
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import plan_for
from likewise_engine.text.kinds import FORMATTED, KINDS
from likewise_engine.text.read_rows import Columns
from likewise_engine.text.recognise import recognise

_CLEAR = 0.2, 0.1, 0.05, 0.03
"""A form is judged again when the chance of one of its pairs is further than this from 0 and 1, in so many turns."""
_TELLING_PAIRS, _FEW_OVERTURNED = 20_000, 0.01
"""The clearer pairs are left as they are once a turn of so many has overturned less than this share."""


class Pairs(NamedTuple):
    """Each pair is of two forms, the left one taken as the input. Pairs that a rule forbids are left out."""

    left: Smalls
    right: Smalls
    chance: Floats
    similarity: Doubles
    held: Flags
    """Whether the thresholds hold."""
    compared: Floats
    """The share of the columns' weight in which both have a value."""

    @classmethod
    def concat(cls, parts: Iterable["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, chosen: Flags | Ints) -> "Pairs":
        return Pairs._make(array[chosen] for array in self)


_KINDS = np.int32, np.int32, np.float32, np.float64, np.bool_, np.float32
Partners = tuple[Smalls | Ints, Smalls | Ints]
"""The left forms of some pairs, with equal ones together, and their right ones or -1."""


class View(NamedTuple):
    """What a judgement goes by."""

    forms: Forms
    profile: Profile
    columns: Records
    judge: Judge


class Batch:
    def __init__(self, rows: Table, comparison: Comparison, weights: Records | None = None) -> None:
        self._weights = load_weights("group") if weights is None else weights
        self.plan, self.rows, self._comparison = plan_for(comparison, recognise(comparison, rows)), rows, comparison
        self.forms, self.members, self.bounds = index_rows(self.plan, rows, rows.names, None, None)
        self.size = len(self.forms.alive)
        self.firsts = self.members[self.bounds[:-1]]
        """One row for each form."""
        profile = measure_words(self.forms, self.plan.columns)
        # One network will do to find the clear pairs.
        judge = Judge.of(self._weights[:1], profile, self.plan.columns, competing=False)
        self.plain = self.learnt = View(self.forms, profile, self.plan.columns, judge)
        """The second is replaced by `learn`. Similarities never use it, so that they mean what they do in a lookup."""
        self.outline = outline(self.forms, self.plan.columns)
        self.is_wide = bool(np.count_nonzero(~self.plan.columns["exact"]) >= MANY_COLUMNS)
        self._effort = grouping_effort(self.size, self.is_wide)

    def rivals(self, partners: Partners, searched: bool = False, learnt: bool = False) -> Iterator[tuple[Ints, Rivals]]:
        """Runs of the left forms, each compared with its partners and, if `searched`, with what a search finds."""
        left, right = partners
        new = np.diff(left, prepend=-1) != 0
        firsts, inputs = np.flatnonzero(new), np.cumsum(new) - 1
        places = np.arange(len(left)) - firsts[inputs]
        seeds = np.full((len(firsts), places.max(initial=0) + 1), -1, np.int64)
        seeds[inputs, places] = right.astype(np.int64) << LEVEL_BITS
        forms, profile, columns, _ = self.learnt if learnt else self.plain
        request = Request(self._effort, profile.learnt, seeds=seeds, only_seeds=not searched)
        return search_own(self.plan, forms, request, left[firsts].astype(np.int64), columns)

    def judge(
        self,
        least: float,
        partners: Partners,
        progress: Progress | None = None,
        *,
        searched: bool = False,
        learnt: bool = False,
        counted: bool = False,
    ) -> tuple[Pairs, Ints]:
        """With `least` as the threshold for the pairs' similarity. If `counted`, also with their agreement."""
        judge, (left, right) = (self.learnt if learnt else self.plain).judge, partners
        bounds, shares = np.flatnonzero(np.diff(left, prepend=-1, append=-2)), judge.shares / judge.shares.sum()

        def part(start: int, stop: int) -> tuple[Pairs, Ints]:
            some, runs, agreement = slice(bounds[start], bounds[stop]), [], no_agreement(len(shares))
            for forms, found in self.rivals((left[some], right[some]), searched, learnt):
                odds = judge.log_odds(found, NO_ENTITIES)
                if self.plan.textbook and not learnt:
                    self._rescore(forms, found)
                runs.append(Pairs._make(np.empty(len(odds), kind) for kind in _KINDS))
                _fill_pairs(forms, found, odds, self.plan.columns, shares, least, runs[-1])
                if counted:
                    count_agreement(found.evidence, runs[-1].chance, agreement)
            return Pairs.concat(runs), agreement

        parts = in_parts(part, len(bounds) - 1, 100, 2_000 if searched else 5_000, progress)
        return Pairs.concat(pairs for pairs, _ in parts), np.sum([counts for _, counts in parts], axis=0)

    def _rescore(self, forms: Ints, found: Rivals) -> None:
        sides = forms, found.items >> LEVEL_BITS
        queries, others = (self.rows.take(self.firsts[side], self.plan.names) for side in sides)
        rescore(self.plan, queries, np.repeat(np.arange(len(forms)), found.scored), others, found.similarities)

    def compare(self, least: float, partners: Partners) -> Pairs:
        return self.judge(least, partners)[0]

    def learn(self, pairs: Pairs, agreement: Ints) -> None:
        """Learn from the likely pairs what tells this batch's things apart."""
        graph = Graph.of(self.size, pairs.left, pairs.right, pairs.chance)
        things, sample = find_things(self.forms, graph, self.outline.care)
        columns = self._kinds_among(sample)
        profile = self.plain.profile._replace(traits=word_traits(self.forms, sample, things, columns))
        forms, profile = learn_from_duplicates(self.forms, profile, graph, things, agreement)
        judge = Judge.of(self._weights, profile, columns, False, conflict_rates(agreement))
        self.learnt = View(forms, profile, columns, judge)

    def _kinds_among(self, sample: Ints) -> Records:
        """Rows of another sort may outnumber those that have duplicates. Values with a format stay as they are."""
        columns, readings = self.plan.columns.copy(), recognise(self._comparison, self.rows.take(self.firsts[sample]))
        for at, (old, new) in enumerate(zip(self.plan.readings, readings, strict=True)):
            if not {old.kind, new.kind} & FORMATTED:
                columns["kind"][at] = KINDS.index(new.kind)
        return columns

    def judge_again(self, pairs: Pairs, progress: Progress | None = None) -> Pairs:
        """By what was learnt. A form's pairs are judged together, since each stands against the others."""
        chance, waiting = pairs.chance.copy(), np.ones(self.size, np.bool_)
        # A conflict that nothing outweighs may overturn the surest pair.
        absolute = self.learnt.judge.vetoes.absolute.any()
        for clear in _CLEAR[-1 if absolute else 0 :]:
            doubtful = np.zeros(self.size, np.bool_)
            doubtful[pairs.left[(pairs.chance > clear) & ((pairs.chance < 1 - clear) | absolute)]] = True
            again, waiting = np.flatnonzero((doubtful & waiting)[pairs.left]), waiting & ~doubtful
            chance[again] = self.judge(0.0, (pairs.left[again], pairs.right[again]), progress, learnt=True)[0].chance
            overturned = np.count_nonzero((chance[again] >= DEFAULT_ACCEPT) != (pairs.chance[again] >= DEFAULT_ACCEPT))
            if len(again) >= _TELLING_PAIRS and overturned < _FEW_OVERTURNED * len(again):
                break
        return pairs._replace(chance=chance)


@fixed_kernel
def _fill_pairs(
    forms: Ints, found: Rivals, odds: Doubles, settings: Columns, shares: Floats, least: float, out: Pairs
) -> None:
    for query in range(len(forms)):
        for at in range(found.offsets[query], found.offsets[query + 1]):
            out.left[at], out.right[at] = forms[query], found.items[at] >> LEVEL_BITS
            out.chance[at], out.compared[at] = 1 / (1 + math.exp(-min(max(odds[at], -30.0), 30.0))), 0
            out.similarity[at], out.held[at] = passes(settings, found.similarities[at], least)
            for column in range(len(shares)):
                out.compared[at] += shares[column] * found.evidence[at, column, Cell.COMPARED.value]
