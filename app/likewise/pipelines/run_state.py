"""What has become of each row of a run. Every array has one element for each input row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, get_args

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from likewise.pipelines.load_steps import Merge
from likewise.pipelines.plan import Plan, Planned
from likewise.pipelines.rules import Severity
from likewise.pipelines.steps import ExactStep, FuzzyStep, Group, Insert, Outcome, Validate
from likewise.reviews.items import Doubtful
from likewise.tables.column_names import Inputs, find_name, fold, input_names, inputs_of, locate
from likewise.tables.frame import Frame, Series, merged
from likewise_engine.errors import InvalidInput, UnknownColumn
from likewise_engine.index import Index
from likewise_engine.lookup.matches import Matches
from likewise_engine.runtime.arrays import Flags, Ints
from likewise_engine.tables.table import Table

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
MATCH, REVIEW, NEW, DUPLICATE, INSERTED, INVALID, CHANGED, UNCHANGED = range(8)
NOWHERE = -1
_ELSEWHERE = -2
"""The step of a row that was settled before an attached pipeline began."""
CHECKSUM = "\0checksum"
"""The checksums are kept like a cleaned column, under a name that no input has."""


class Reason(Struct, frozen=True, gc=False):
    column: Annotated[str | None, Meta(description="Several are separated by commas.")]
    rule: str
    severity: Severity
    message: Annotated[str, Meta(description="Not from `validate`.")] | UnsetType = UNSET


class Count(Struct, rename={"entered": "in"}):
    step: str
    entered: Annotated[int, Meta(description="The rows that the step saw.")]
    out: Annotated[int, Meta(description="The rows that it passed on unsettled.")]
    expired: Annotated[int, Meta(description="For `merge`, the members that it ended.")] | UnsetType = UNSET


class Written(Struct):
    """What an output has got."""

    connection: str
    table: str
    rows: int


@dataclass(frozen=True)
class Consulted:
    """One lookup's answer."""

    index: Index
    matches: Matches
    rows: Ints
    """The input rows that it answers, in order."""


class RunState:
    def __init__(self, plan: Plan, rows: Frame, has_header: bool, sides: Ints, only: Ints | None = None) -> None:
        self.sides = sides
        """Rows of different sides are no duplicates of each other, whatever a step finds."""
        self.plan, self.rows, self.stale = plan, rows, plan.stale
        self.has_header = has_header
        self.names, self._made = _input_names(plan, rows, has_header)
        """For each name that a step reads, the one name that stands for all its spellings."""
        given = {name: Series(each.text, each.kinds) for name, each in zip(rows.names, rows.columns, strict=True)}
        self.given = {name: Series.nulls(len(rows)) for name in self.names.values()} | given
        self.clean: dict[str, Series] = {}
        self.parsed: set[str] = set()
        """The folded names of the columns that `validate` has read by a `format`, and left in the plain one."""
        self._current: dict[str, Series] = {}
        """As `clean`, but with the given value where a row was settled before it was cleaned."""
        self._unknown: dict[str, Flags] = {}
        """Where a column is blank only because `attach` has not looked for the row's key, or has doubts about it."""
        self._as_text: dict[str, Series] = {}
        self._as_typed: dict[str, Series] = {}
        """What outputs write in place of the given values, into columns of text and into others."""
        self.reasons: list[tuple[Reason, Ints]] = []
        self.outcomes = np.full(len(rows), NEW, np.uint8)
        self.steps = np.full(len(rows), NOWHERE, np.int16)
        if only is not None:
            self.outcomes[:], self.steps[:] = INVALID, _ELSEWHERE
            self.outcomes[only], self.steps[only] = NEW, NOWHERE
        self.columns: dict[str, Series] = {}
        """Those from `derive` and `attach`, by their folded names."""
        self.expired, self.written = 0, list[Written]()
        self.originals = np.full(len(rows), NOWHERE, np.int64)
        self.similarity, self.confidence = np.full((2, len(rows)), np.nan)
        self.consulted: list[Consulted] = []
        self.answered_by = np.full(len(rows), NOWHERE, np.int16)
        """Which of `consulted` has the row's candidates."""
        self.doubtful: list[Doubtful] = []
        """What the steps with `queue` have for their indexes' queues."""
        self.holders: list[Index] = []
        self.key_holders = np.full(len(rows), NOWHERE, np.int16)
        self.key_rows = np.full(len(rows), NOWHERE, np.int64)
        """The row's key is that of this row, in that one of `holders`."""

    @property
    def checksums(self) -> Series:
        return self.clean.get(CHECKSUM) or Series.nulls(len(self.rows))

    def pending(self) -> Ints:
        return np.flatnonzero(self.steps == NOWHERE)

    def read(self, reads: Inputs, rows: Ints) -> Frame:
        """Columns as far as they are cleaned, under a step's names."""
        names = input_names(reads)
        current = [self._current.get(name) or self.given[name] for name in map(self._own_name, names)]
        given = Frame(tuple(names), current, len(self.rows)).take(rows)
        return Frame(tuple(reads), [merged(given.select(own).columns) for own in reads.values()], len(rows))

    def _own_name(self, name: str) -> str:
        return self.names.get(name) or self._made.get(fold(name), name)

    def unknown(self, names: Iterable[str]) -> Flags:
        """The rows that have a value in one of these columns which is not known."""
        found = np.zeros(len(self.rows), np.bool_)
        for name in names:
            found |= self._unknown.get(self._own_name(name), False)
        return found

    def set_unknown(self, name: str, rows: Flags) -> None:
        self._unknown[self._own_name(name)] = rows

    def current(self) -> dict[str, Series]:
        """Every column, as far as it is cleaned."""
        return self.given | self._current

    def queries(self, step: Planned, rows: Ints) -> Table:
        """What a lookup compares, and any columns of the input that only its index's decisions still read."""
        assert isinstance(step.action, ExactStep | FuzzyStep)
        verdicts, reads = self.plan.verdicts[step.action.index], {**step.reads, **step.points}
        former = [name for name in verdicts.former if name not in reads] if verdicts else []
        mapped = inputs_of(step.action.map, lambda name: find_name(name, former) or name)
        for name in former:
            own = [find_name(each, self.rows.names) or "" for each in mapped.get(name, (name,))]
            if all(own):
                reads[name] = tuple(own)
        return self.read(reads, rows).to_table()

    def spread(self, values: Series, rows: Ints, others: Series | None = None) -> Series:
        """A whole column with these values in these rows."""
        if len(rows) == len(self.rows):
            return values
        return (others or Series.nulls(len(self.rows))).with_rows(rows, values)

    def set_clean(self, name: str, values: Series, rows: Ints) -> None:
        name = self.names.get(name, name)
        self.clean[name] = self.spread(values, rows, self.clean.get(name))
        self._current[name] = self.spread(values, rows, self._current.get(name) or self.given.get(name))
        self._overlay(self._as_typed, name, values, rows)

    def clean_unseen(self, name: str, clean: Callable[[Series], Series], rows: Ints) -> None:
        """For rows that were settled before `set_clean`, which a merge must recognise and outputs may write."""
        name = self.names[name]
        for held in (self._current, self._as_typed):
            if name in held:
                held[name] = held[name].with_rows(rows, clean(held[name].take(rows)))

    def add_column(self, name: str, values: Series, rows: Ints) -> None:
        """`values` are for all rows, and the answer shows them in these. They hide an input column of this name."""
        own, shown = self._made[fold(name)], values if len(rows) == len(self.rows) else values.take(rows)
        self.parsed.discard(fold(name))
        self._current[own], self.columns[fold(name)] = values, self.spread(shown, rows, self.columns.get(fold(name)))
        for held in (self._as_text, self._as_typed):
            self._overlay(held, own, shown, rows)

    def _overlay(self, held: dict[str, Series], name: str, values: Series, rows: Ints) -> None:
        if self.plan.outputs:
            held[name] = self.spread(values, rows, held.get(name) or self.given.get(name))

    def for_output(self, name: str, as_text: bool) -> Series:
        """A column of the input, or from `derive` or `attach`. Only `validate` knows whether 1.234 is a thousand."""
        own = self._made.get(fold(name)) or self.names.get(name, name)
        return (self._as_text if as_text else self._as_typed).get(own) or self.given[own]

    def settle(self, rows: Ints, outcome: int, step: Planned) -> None:
        self.outcomes[rows], self.steps[rows] = outcome, step.at

    def refuse(self, rows: Ints, reason: Reason, step: Planned) -> None:
        if len(rows):
            self.reasons.append((reason, rows))
            if reason.severity == "error":
                self.settle(rows, INVALID, step)

    def within_sides(self, rows: Ints, originals: Ints) -> Ints:
        """A row that is on another side than its original gets the first such row of that side in its place."""
        apart, originals = np.flatnonzero(self.sides[rows] != self.sides[originals]), originals.copy()
        pairs = np.column_stack([originals[apart], self.sides[rows[apart]]])
        _, firsts, places = np.unique(pairs, return_index=True, return_inverse=True, axis=0)
        originals[apart] = rows[apart][firsts][places.ravel()]
        return originals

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
            counts.append(Count(step.name, left, left - gone, self.expired if step.name == "merge" else UNSET))
            left -= gone
        return counts


def _input_names(plan: Plan, rows: Frame, has_header: bool) -> tuple[dict[str, str], dict[str, str]]:
    """A name that the input lacks may be that of a column which an earlier step adds.

    Also gives the one name for each column from `derive` and `attach`, by its folded name.
    """
    made: dict[str, str] = {}
    names: dict[str, str] = {}
    absent: dict[str, str] = {}
    added: dict[str, str] = {}
    for step in plan.steps:
        action, earlier = step.action, set(names.values())
        for name in step.inputs:
            if name not in names:
                names[name] = (
                    find_name(name, rows.names) or added.get(fold(name)) or absent.setdefault(fold(name), name)
                )
        for name in step.makes:
            hidden = find_name(name, rows.names) or added.get(fold(name)) or absent.get(fold(name))
            added[fold(name)] = made[fold(name)] = hidden or name
        if isinstance(action, Validate):
            added |= {fold(f"{name}_clean"): names[name] for name in action.columns}
            added |= {fold("_Checksum"): CHECKSUM} if action.checksum else {}
        elif isinstance(action, Group):
            added |= {fold(f"{name}_clean"): names[name] for name in action.survive}
        elif isinstance(action, Insert | Merge) and len(rows):
            # JSON rows may leave a field out, but one that only `map` knows of would be written as null for ever.
            for column, own in step.reads.items():
                for name in own:
                    is_unknown = fold(name) in absent and names[name] not in earlier
                    if is_unknown and name in (action.map or ()) and column not in action.defaults:
                        raise UnknownColumn(name, rows.names, f"The {step.name}'s `map` cannot be applied: the input")
    needed = [name for name in dict.fromkeys(names.values()) if name in rows.names or fold(name) in absent]
    locate(rows, needed, [*needed, *plan.stored], None, has_header)
    for name in (name for name in needed if name not in rows.names) if len(rows) and plan.merges else ():
        raise InvalidInput(
            f"No row has the column {name!r}, and a merge would take it for blank in all. "
            "Send it, if need be as null. Nothing was written."
        )
    return names, made
