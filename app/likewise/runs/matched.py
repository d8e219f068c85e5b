"""A stored file against its index as that is now. Each row has the answer that a fuzzy lookup would give it."""

import weakref
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from likewise.catalog.decision_store import DecisionStore
from likewise.catalog.entry import Entry
from likewise.catalog.lesson import Lesson
from likewise.limits.caps import Limits
from likewise.limits.claims import still_wanted
from likewise.matching.apply_decisions import apply
from likewise.matching.decision_inputs import Normaliser
from likewise.matching.decisions import Decision, Verdicts
from likewise.matching.operations import find_matches, resolve_on
from likewise.matching.results import Found
from likewise.matching.search import spread_in
from likewise.options import FuzzyLookup
from likewise.reviews.items import worth_of
from likewise.runs.memo import Memo
from likewise.runs.options import LEAST_ACCEPT, MatchSetup
from likewise.runs.store import Run
from likewise.tables.column_names import locate, pick
from likewise.tables.frame import Frame
from likewise_engine.definition import Accept
from likewise_engine.lookup.matches import MATCH, NO_MATCH, REVIEW, Matches
from likewise_engine.runtime.arrays import Doubles, Flags, Ints
from likewise_engine.tables.table import Table

_CHECKED = 200


class Matched:
    """The file is searched once, at the lowest threshold and without verdicts. Applying those two costs little."""

    def __init__(
        self, run: Run, rows: Frame, entry: Entry, decisions: DecisionStore, limits: Limits, memo: Memo
    ) -> None:
        self.rows, self.entry, self._limits, self._memo = rows, entry, limits, memo
        index = self.index = entry.index
        setup = run.options
        assert isinstance(setup, MatchSetup)
        self.options, self.on = resolve_on(index, FuzzyLookup.model_validate(setup.model_dump()), limits)
        self.spread = spread_in(index, self.options)
        self._lowest = self.options.model_copy(update={"accept": Accept(confidence=LEAST_ACCEPT)})
        self._verdicts, self._lesson = decisions.verdicts(entry.record, index), decisions.lesson(entry.record)
        former = self._verdicts.former if self._verdicts else ()
        found = locate(rows, self.on, [*index.names, *former], setup.map, run.has_header)
        self._inputs = {name: columns for name, columns in found.items() if name in self.on or name in former}
        self._asked = self._inputs, self.on, self.spread, index.definition
        # Matches name rows by their places in one snapshot, which must not be kept alive for that.
        self._searched_on = weakref.ref(index), self._asked
        self._decided_on = self._asked, self._searched_on, self._lesson.arrays, entry.record.decided

    @property
    def queries(self) -> Table:
        return self._memo.get("queries", self._inputs, lambda: pick(self.rows, self._inputs))

    def _searched(self, lesson: Lesson) -> Matches:
        def work() -> Matches:
            only_learnt = Verdicts(self.index.definition)
            only_learnt.correction = lesson.correction()
            return find_matches(self.index, only_learnt, self.queries, self._lowest, self._limits, still_wanted)

        return self._memo.get(_search_name(lesson), (self._searched_on, lesson.arrays), work)

    def _at_threshold(self, matches: Matches) -> Matches:
        is_short = (matches.decisions == MATCH) & (best_confidence(matches) < self.options.accept.confidence)
        return replace(matches, decisions=np.where(is_short, np.uint8(REVIEW), matches.decisions))

    @cached_property
    def matches(self) -> Matches:
        def work() -> Matches:
            found, verdicts = self._searched(self._lesson), self._verdicts
            return apply(verdicts, self.index, self.queries, self._lowest, found) if verdicts else found

        return self._at_threshold(self._memo.get("matches", self._decided_on, work))

    @property
    def decided(self) -> Flags:
        """Whether there is a decision on each row."""

        def work() -> Flags:
            flags = np.zeros(len(self.rows), np.bool_)
            for rows, _ in self._verdicts.find(self.queries, self.on) if self._verdicts else ():
                flags[rows] = True
            return flags

        return self._memo.get("decided", self._decided_on, work)

    @property
    def settled(self) -> Flags:
        """Whether each row is no longer in doubt because of what was learnt from decisions on others."""
        was_doubtful = self._at_threshold(self._searched(Lesson())).decisions == REVIEW
        settled: Flags = was_doubtful & (self.matches.decisions != REVIEW) & ~self.decided
        return settled

    def doubtful(self, skip: Collection[int], limit: int) -> tuple[Ints, Ints]:
        """A row for each of some inputs in `review` that are not skipped, and how many have it. The first teaches most.

        Every answer may teach the index something, and nobody should wait for a search of the whole file after each.
        So while that is due, the earlier order serves, as far as its first rows are still in doubt.
        """
        basis, earlier = self._memo.last("matches")
        is_due = self._memo.last(_search_name(self._lesson))[0] != (self._searched_on, self._lesson.arrays)
        if is_due and basis and basis[0] == self._asked:
            rows, seen = self._ordered(self._at_threshold(earlier), skip)
            left = np.flatnonzero(self.look_up(rows[: limit + _CHECKED], 1, False).matches.decisions == REVIEW)[:limit]
            if len(left) == limit:
                return rows[left], seen[left]
        rows, seen = self._ordered(self.matches, skip)
        return rows[:limit], seen[:limit]

    def _ordered(self, matches: Matches, skip: Collection[int]) -> tuple[Ints, Ints]:
        rows = np.flatnonzero(matches.decisions == REVIEW)
        inputs = self._input_ids(rows)
        _, firsts, seen = np.unique(inputs, return_index=True, return_counts=True)
        kept = ~np.isin(inputs[firsts], inputs[np.isin(rows, list(skip))])
        rows, seen = rows[firsts[kept]], seen[kept]
        order = np.lexsort((rows, -worth_of(matches, rows) * seen))
        return rows[order], seen[order]

    def _input_ids(self, rows: Ints) -> Ints:
        """Equal for rows that one decision would settle. Rows are normalised when they are first in doubt."""
        ids: Ints = self._memo.get("inputs", self._asked, lambda: np.zeros(len(self.rows), np.int64))
        if len(new := rows[ids[rows] == 0]):
            ids[new] = list(map(hash, Normaliser(self.index.definition).inputs(self.queries.take(new), self.on)))
        return ids[rows]

    def look_up(self, rows: Ints, candidates: int, explain: bool) -> Found:
        queries, options = self.queries.take(rows), {"limit": candidates, "explain": explain}
        matches = find_matches(
            self.index, self._verdicts, queries, self.options.model_copy(update=options), self._limits, still_wanted
        )
        return Found(queries.select(self.on), self.index, matches)

    def latest_decisions(self, rows: Ints) -> dict[int, tuple[int, Decision]]:
        """For each of these rows that has decisions, the last one and its id."""
        found = self._verdicts.find(self.queries.take(rows), self.on) if self._verdicts else []
        latest = ((places, *decisions.popitem()) for places, decisions in found if decisions)
        return {rows.item(at): (number, decision) for places, number, (decision, _) in latest for at in places}


def _search_name(lesson: Lesson) -> str:
    return "learnt" if lesson.arrays else "unlearnt"


def best_confidence(matches: Matches) -> Doubles:
    """0 for a `no_match`."""
    confidence, is_found = np.zeros(len(matches.decisions)), matches.decisions != NO_MATCH
    confidence[is_found] = matches.confidence[matches.offsets[:-1][is_found]]
    return confidence
