"""A batch of rows looked up in itself: the pairs that grouping decides on."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from likewise_engine.definition import Comparison
from likewise_engine.grouping.cluster import Graph, unjoined_neighbours
from likewise_engine.grouping.form_summary import outline
from likewise_engine.grouping.learning import conflict_rates, count_agreement, find_things, learn_from_duplicates
from likewise_engine.lookup.decide import pass_all
from likewise_engine.model.network import Judge, load_weights
from likewise_engine.model.table_profile import Profile, measure_words, word_traits
from likewise_engine.retrieval.budgets import grouping_effort, is_easy_batch
from likewise_engine.retrieval.search import NO_SEEDS, Request, Rivals, search_own
from likewise_engine.runtime.arrays import Doubles, Flags, Floats, Ints, Records, Smalls
from likewise_engine.runtime.parallel import Progress, in_parts
from likewise_engine.segments.build import index_rows
from likewise_engine.segments.forms import Forms
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.similarity.pair_features import Cell
from likewise_engine.similarity.rapidfuzz_scorers import rescore
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import plan_for
from likewise_engine.text.kinds import FORMATTED, KINDS
from likewise_engine.text.recognise import recognise

_NO_ENTITIES = np.empty(0, np.uint64)
_CLEAR = 0.03
"""A form is not judged again when the chance of each of its pairs is as near as this to 0 or 1."""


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


Partners = tuple[Smalls | Ints, Smalls | Ints]
"""The left forms of some pairs, in order, and their right ones."""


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
        fuzzy = int(np.count_nonzero(~self.plan.columns["exact"]))
        self._effort, self._familiar = grouping_effort(self.size, fuzzy), np.empty(0, np.uint8)
        if is_easy_batch(self.size, fuzzy):
            self._familiar = self.outline.familiar.clip(0, 255).astype(np.uint8)

    def rivals(
        self, start: int, stop: int, partners: Partners | None = None, learnt: bool = False
    ) -> Iterator[tuple[int, Rivals]]:
        """Search for some forms' neighbours, or compare them only with their partners."""
        seeds = NO_SEEDS
        if partners is not None:
            some = slice(*np.searchsorted(partners[0], np.array([start, stop], partners[0].dtype)))
            left, right = partners[0][some], partners[1][some]
            places = np.arange(len(left)) - np.searchsorted(left, left)
            seeds = np.full((stop - start, places.max(initial=0) + 1), -1, np.int64)
            seeds[left - start, places] = right.astype(np.int64) << LEVEL_BITS
        forms, profile, columns, _ = self.learnt if learnt else self.plain
        request = Request(
            self._effort, profile.learnt, seeds=seeds, only_seeds=partners is not None, familiar=self._familiar
        )
        return search_own(self.plan, forms, request, start, stop, columns)

    def compare(self, least: float, partners: Partners) -> Pairs:
        """With `least` as the threshold for their similarity."""
        return self._judged(least, partners, False, None)[0]

    def learn(self, least: float, progress: Progress | None = None) -> Pairs:
        """Find all pairs, and learn from the likely ones what tells this batch's things apart."""
        pairs, agreement = self._judged(least, None, False, progress)
        pairs = self._completed(pairs, least)
        graph = Graph.of(self.size, pairs.left, pairs.right, pairs.chance)
        things, sample = find_things(self.forms, graph, self.outline.care)
        columns = self._kinds_among(sample)
        profile = self.plain.profile._replace(traits=word_traits(self.forms, sample, things, columns))
        forms, profile = learn_from_duplicates(self.forms, profile, graph, things, agreement)
        judge = Judge.of(self._weights, profile, columns, False, conflict_rates(agreement))
        self.learnt = View(forms, profile, columns, judge)
        return pairs

    def _kinds_among(self, sample: Ints) -> Records:
        """Rows of another sort may outnumber those that have duplicates. Values with a format stay as they are."""
        columns, readings = self.plan.columns.copy(), recognise(self._comparison, self.rows.take(self.firsts[sample]))
        for at, (old, new) in enumerate(zip(self.plan.readings, readings, strict=True)):
            if not {old.kind, new.kind} & FORMATTED:
                columns["kind"][at] = KINDS.index(new.kind)
        return columns

    def judge_again(self, pairs: Pairs, progress: Progress | None = None) -> Pairs:
        """By what was learnt. A form's pairs are judged together, since each stands against the others."""
        doubtful, chance = np.zeros(self.size, np.bool_), pairs.chance.copy()
        # A conflict that nothing outweighs may overturn the surest pair.
        unsettled = (chance < 1 - _CLEAR) | self.learnt.judge.vetoes.absolute.any()
        doubtful[pairs.left[(chance > _CLEAR) & unsettled]] = True
        again = doubtful[pairs.left]
        chance[again] = self._judged(0.0, (pairs.left[again], pairs.right[again]), True, progress)[0].chance
        return pairs._replace(chance=chance)

    def _completed(self, pairs: Pairs, least: float) -> Pairs:
        """Two dirty copies of a row may not find each other, and clustering would hold that against them."""
        missed = unjoined_neighbours(Graph.of(self.size, pairs.left, pairs.right, pairs.chance))
        again = np.zeros(self.size, np.bool_)
        again[missed >> 32] = True
        known = pairs.only(again[pairs.left])
        wanted = np.sort(np.concatenate([missed, known.left.astype(np.int64) << 32 | known.right]))
        both = Pairs.concat([pairs.only(~again[pairs.left]), self.compare(least, (wanted >> 32, wanted & 0xFFFFFFFF))])
        return both.only(np.argsort(both.left, kind="stable"))

    def _judged(
        self, least: float, partners: Partners | None, learnt: bool, progress: Progress | None
    ) -> tuple[Pairs, Ints]:
        judge = (self.learnt if learnt else self.plain).judge

        def judged(start: int, found: Rivals) -> tuple[Pairs, Ints]:
            inputs, right = np.repeat(np.arange(len(found.scored)), found.scored), found.items >> LEVEL_BITS
            chance = (1 / (1 + np.exp(-np.clip(judge.log_odds(found, _NO_ENTITIES), -30, 30)))).astype(np.float32)
            agreement = count_agreement(found.evidence, chance)
            if self.plan.textbook and not learnt:
                queries, others = (
                    self.rows.take(self.firsts[forms], self.plan.names)
                    for forms in (slice(start, start + len(found.scored)), right)
                )
                rescore(self.plan, queries, inputs, others, found.similarities)
            similarity, held = np.empty(len(right)), np.empty(len(right), np.bool_)
            pass_all(self.plan.columns, found.similarities, least, similarity, held)
            compared = found.evidence[:, :, Cell.COMPARED] @ (judge.shares / judge.shares.sum())
            left = (start + inputs).astype(np.int32)
            return Pairs(left, right.astype(np.int32), chance, similarity, held, compared), agreement

        def part(start: int, stop: int) -> list[tuple[Pairs, Ints]]:
            return [judged(*run) for run in self.rivals(start, stop, partners, learnt)]

        parts = [
            each
            for runs in in_parts(part, self.size, 100, 2_000 if partners is None else 10_000, progress)
            for each in runs
        ]
        return Pairs.concat(pairs for pairs, _ in parts), np.sum([counts for _, counts in parts], axis=0)
