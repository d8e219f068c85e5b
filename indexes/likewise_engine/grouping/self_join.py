"""A batch of rows looked up in itself: the pairs that grouping decides on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from likewise_engine.definition import Comparison
from likewise_engine.grouping.form_summary import outline
from likewise_engine.lookup.decide import pass_all
from likewise_engine.model.network import Judge, load_weights
from likewise_engine.model.table_profile import Profile, Trait, measure
from likewise_engine.retrieval.budgets import grouping_effort, is_easy_batch
from likewise_engine.retrieval.search import NO_SEEDS, Request, Rivals, search_own
from likewise_engine.runtime.arrays import Doubles, Flags, Floats, Ints, Records, Smalls
from likewise_engine.runtime.parallel import Progress, in_parts
from likewise_engine.segments.build import index_rows
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.similarity.pair_features import SIDE, Cell, Side
from likewise_engine.similarity.rapidfuzz_scorers import rescore
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import plan_for

_NO_ENTITIES = np.empty(0, np.uint64)
_TINY = 200
"""So few rows cannot show whether first names are unreliable here, or tell twins apart."""
_MOST_FOR_TWINS = 0.01
_MANY_COLUMNS, _UNLIKE = 8, 0.2
"""The network sums over the columns, and in many long ones mere chance adds up to a match."""


def _other_person(evidence: Floats, profile: Profile) -> Flags:
    """For each pair, whether one has a first name where the other has another word, in a cell of a few words."""
    named = np.maximum(evidence[..., Side.UNPAIRED_GIVEN_NAME], evidence[..., SIDE + Side.UNPAIRED_GIVEN_NAME])
    named += profile.traits[:, Trait.GIVEN_NAMES] >= 0.2
    return np.asarray(
        ((named > 0) & (evidence[..., Side.WORDS] <= 0.4) & (evidence[..., Cell.WORD_CONFLICT] > 0)).any(axis=1)
    )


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
    def concat(cls, parts: Sequence["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Batch:
    def __init__(self, rows: Table, comparison: Comparison, weights: Records | None = None) -> None:
        self._weights = load_weights("group") if weights is None else weights
        self.plan = plan_for(comparison)
        self.forms, self.members, self.bounds = index_rows(self.plan, rows, rows.names, None, None)
        self.size = len(self.forms.alive)
        self.firsts = self.members[self.bounds[:-1]]
        """One row for each form."""
        self.profile = measure(self.plan, self.forms)
        self.outline = outline(self.forms, self.plan.columns)
        fuzzy = int(np.count_nonzero(~self.plan.columns["exact"]))
        self._rows, self._effort = rows, grouping_effort(self.size, fuzzy)
        self._familiar = np.empty(0, np.uint8)
        if is_easy_batch(self.size, fuzzy):
            self._familiar = self.outline.familiar.clip(0, 255).astype(np.uint8)

    def rivals(self, start: int, stop: int, partners: Ints | None = None) -> Iterator[tuple[int, Rivals]]:
        """Search for some forms' neighbours, or compare each only with its partner, where that is not -1."""
        seeds = NO_SEEDS if partners is None else partners[start:stop, None] << LEVEL_BITS
        request = Request(
            self._effort,
            self.profile.gram_weights,
            seeds=seeds,
            only_seeds=partners is not None,
            familiar=self._familiar,
        )
        return search_own(self.plan, self.forms, request, start, stop)

    def pairs(self, least: float, partners: Ints | None = None, progress: Progress | None = None) -> Pairs:
        """The pairs of `rivals` for all forms, with `least` as the threshold for their similarity."""
        judge = Judge.of(self._weights, self.profile, self.plan.columns["weight"], hedged=False)

        def judged(start: int, found: Rivals) -> Pairs:
            inputs, right = np.repeat(np.arange(len(found.scored)), found.scored), found.items >> LEVEL_BITS
            chance = 1 / (1 + np.exp(-np.clip(judge.log_odds(found, _NO_ENTITIES), -30, 30)))
            if self.size <= _TINY:
                chance = np.where(
                    _other_person(found.evidence, self.profile), np.minimum(chance, _MOST_FOR_TWINS), chance
                )
            if self.plan.textbook:
                queries, others = (
                    self._rows.take(self.firsts[forms], self.plan.names)
                    for forms in (slice(start, start + len(found.scored)), right)
                )
                rescore(self.plan, queries, inputs, others, found.similarities)
            similarity, held = np.empty(len(right)), np.empty(len(right), np.bool_)
            pass_all(self.plan.columns, found.similarities, least, similarity, held)
            if len(self.plan.names) > _MANY_COLUMNS:
                chance[similarity < _UNLIKE] = 0
            compared = (found.evidence[:, :, Cell.COMPARED] * judge.shares).mean(axis=1)
            left = (start + inputs).astype(np.int32)
            return Pairs(left, right.astype(np.int32), chance.astype(np.float32), similarity, held, compared)

        def part(start: int, stop: int) -> list[Pairs]:
            return [judged(*run) for run in self.rivals(start, stop, partners)]

        parts = [pairs for runs in in_parts(part, self.size, 100, 2_000, progress) for pairs in runs]
        return Pairs.concat(parts)
