"""What has become of each row of a run. Every array has one element for each input row."""

from dataclasses import dataclass
from typing import Annotated, get_args

import numpy as np
import pyarrow.compute as pc
from msgspec import UNSET, Meta, Struct, UnsetType

from likewise.pipelines.plan import Plan, Planned
from likewise.pipelines.steps import Outcome, Severity
from likewise.tables.column_names import Inputs, find_name, fold, input_names, locate
from likewise.tables.frame import Frame, Series, merged
from likewise_engine.index import Index
from likewise_engine.lookup.matches import Matches
from likewise_engine.runtime.arrays import Flags, Ints

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
MATCH, REVIEW, NEW, DUPLICATE, INSERTED, INVALID = range(6)
NOWHERE = -1


class Reason(Struct, frozen=True, gc=False):
    column: Annotated[str | None, Meta(description="Several are separated by commas.")]
    rule: str
    severity: Severity
    message: Annotated[str, Meta(description="Only from `reject` and `insert`.")] | UnsetType = UNSET


class Count(Struct, rename={"entered": "in"}):
    step: str
    entered: Annotated[int, Meta(description="The rows that the step saw.")]
    out: Annotated[int, Meta(description="The rows that it passed on unsettled.")]


@dataclass(frozen=True)
class Consulted:
    """One lookup's answer."""

    index: Index
    matches: Matches
    rows: Ints
    """The input rows that it answers, in order."""


class Resolved:
    def __init__(self, plan: Plan, rows: Frame, has_header: bool) -> None:
        self.plan, self.rows, self.stale = plan, rows, plan.stale
        self.names = _input_names(plan, rows, has_header)
        """For each name that a step reads, the one name that stands for all its spellings."""
        given = {name: Series(each.text, each.kinds) for name, each in zip(rows.names, rows.columns, strict=True)}
        self.given = {name: given.get(name) or Series.nulls(len(rows)) for name in self.names.values()}
        self.clean: dict[str, Series] = {}
        self.checksums = Series.nulls(len(rows))
        self.reasons: list[tuple[Reason, Ints]] = []
        self.outcomes = np.full(len(rows), NEW, np.uint8)
        self.steps = np.full(len(rows), NOWHERE, np.int16)
        self.originals = np.full(len(rows), NOWHERE, np.int64)
        self.similarity, self.confidence = np.full((2, len(rows)), np.nan)
        self.consulted: list[Consulted] = []
        self.answered_by = np.full(len(rows), NOWHERE, np.int16)
        """Which of `consulted` has the row's candidates."""
        self.holders: list[Index] = []
        self.key_holders = np.full(len(rows), NOWHERE, np.int16)
        self.key_rows = np.full(len(rows), NOWHERE, np.int64)
        """The row's key is that of this row, in that one of `holders`."""

    def pending(self) -> Ints:
        return np.flatnonzero(self.steps == NOWHERE)

    def read(self, reads: Inputs, rows: Ints) -> Frame:
        """Columns as far as they are cleaned, under a step's names."""
        names = input_names(reads)
        current = [self.clean.get(name) or self.given[name] for name in map(self.names.__getitem__, names)]
        given = Frame(tuple(names), current, len(self.rows)).take(rows)
        return Frame(tuple(reads), [merged(given.select(own).columns) for own in reads.values()], len(rows))

    def spread(self, values: Series, rows: Ints, others: Series | None = None) -> Series:
        """A whole column with these values in these rows."""
        if len(rows) == len(self.rows):
            return values
        others, where = others or Series.nulls(len(self.rows)), np.zeros(len(self.rows), np.bool_)
        kinds, where[rows] = others.kinds.copy(), True
        kinds[rows] = values.kinds
        return Series(pc.replace_with_mask(others.text, where, values.text), kinds)

    def set_clean(self, name: str, values: Series, rows: Ints) -> None:
        self.clean[self.names[name]] = self.spread(values, rows, self.clean.get(self.names[name]))

    def settle(self, rows: Ints, outcome: int, step: Planned) -> None:
        self.outcomes[rows], self.steps[rows] = outcome, step.at

    def refuse(self, rows: Ints, reason: Reason, step: Planned) -> None:
        if len(rows):
            self.reasons.append((reason, rows))
            if reason.severity == "error":
                self.settle(rows, INVALID, step)

    def settle_duplicates(self, rows: Ints, originals: Ints, step: Planned) -> Flags:
        """A row that is its own original stays. Says which rows are duplicates."""
        repeats: Flags = originals != rows
        self.settle(rows[repeats], DUPLICATE, step)
        self.originals[rows[repeats]] = originals[repeats]
        return repeats

    def give_candidates(self, consulted: Consulted, places: Ints) -> Ints:
        """For some of a lookup's rows, which must have candidates. Gives each one's best row in the index."""
        rows, best = consulted.rows[places], consulted.matches.offsets[places]
        if len(rows):
            self.answered_by[rows] = len(self.consulted)
            self.consulted.append(consulted)
            self.similarity[rows] = consulted.matches.similarity[best]
            self.confidence[rows] = consulted.matches.confidence[best]
        return consulted.matches.rows[best]

    def give_keys(self, rows: Ints, holder: Index, stored: Ints) -> None:
        self.key_holders[rows], self.key_rows[rows] = len(self.holders), stored
        self.holders.append(holder)

    def roots(self) -> Ints:
        """For each row, the one whose key it ends with: itself, or the end of its chain of originals."""
        roots = np.where(self.originals == NOWHERE, np.arange(len(self.rows)), self.originals)
        while not np.array_equal(further := roots[roots], roots):
            roots = further
        return roots

    def counts(self) -> list[Count]:
        settled = np.bincount(self.steps[self.steps != NOWHERE], minlength=len(self.plan.steps)).tolist()
        counts, left = [], len(self.rows)
        for step, gone in zip(self.plan.steps, settled, strict=True):
            counts.append(Count(step.name, left, left - gone))
            left -= gone
        return counts


def _input_names(plan: Plan, rows: Frame, has_header: bool) -> dict[str, str]:
    absent: dict[str, str] = {}
    names = {name: find_name(name, rows.names) or absent.setdefault(fold(name), name) for name in plan.read}
    needed = list(dict.fromkeys(names.values()))
    locate(rows, needed, [*needed, *plan.stored], None, has_header)
    return names
