"""A pipeline checked against its indexes as they are now, with the input columns that each step reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from likewise.catalog.entry import Entry
from likewise.errors import Conflict
from likewise.matching.decisions import Verdicts
from likewise.matching.filters import point_name
from likewise.options import OTHERS
from likewise.pipelines.load_steps import Attach, Derive, Merge
from likewise.pipelines.steps import (
    Action,
    ExactStep,
    FuzzyStep,
    Group,
    Insert,
    Output,
    Pipeline,
    Validate,
)
from likewise.sources.table_writer import Target
from likewise.tables.column_names import Inputs, as_named, fold, input_names
from likewise_engine.index import Index


@dataclass(frozen=True)
class Planned:
    at: int
    name: str
    action: Action
    reads: Inputs
    """The input's names for each column that the step reads, by the step's own name for it."""
    attached: "Plan | None" = None

    @property
    def makes(self) -> list[str]:
        """The columns that it adds."""
        if isinstance(self.action, Attach):
            return [self.action.column, *self.action.bring.values()]
        return list(self.action.root) if isinstance(self.action, Derive) else []

    @property
    def points(self) -> Inputs:
        """What a lookup's `between` reads."""
        between = self.action.between if isinstance(self.action, ExactStep | FuzzyStep) else None
        return {point_name(name): (name,) for name in between or ()}

    @property
    def inputs(self) -> list[str]:
        otherwise = self.action.otherwise if isinstance(self.action, Attach) else None
        return [*input_names({**self.reads, **self.points}), *(otherwise.reads if otherwise else ())]

    @property
    def label(self) -> str:
        return f"Step {self.at} ({self.name})"


@dataclass(frozen=True)
class PlannedOutput:
    given: Output
    target: Target


@dataclass(frozen=True)
class Plan:
    pipeline: Pipeline
    steps: Sequence[Planned]
    entries: Mapping[str, Entry]
    verdicts: Mapping[str, Verdicts | None]
    stale: bool
    target: Target | None
    """The table that the last step writes to, unless the index's rows are pushed."""
    outputs: Sequence[PlannedOutput]
    is_fresh: bool
    """Whether its run writes, and so must see all that is committed."""

    def in_order(self) -> Iterator[tuple["Plan", Planned]]:
        """Every step that a run takes, also in attached pipelines."""
        for step in self.steps:
            yield from step.attached.in_order() if step.attached else ()
            yield self, step

    @property
    def writes(self) -> list[tuple[str | None, Target | None]]:
        """The index and the table of each write. An output has no index, and pushed rows have no table."""
        steps = [(s.action.index, plan.target) for plan, s in self.in_order() if isinstance(s.action, Insert | Merge)]
        return [*steps, *((None, output.target) for output in self.outputs)]

    @property
    def merges(self) -> bool:
        return any(isinstance(step.action, Merge) for _, step in self.in_order())

    @property
    def needs_receipt(self) -> bool:
        """Where a receipt needs a table of ours, only a run that must not be repeated is worth that."""
        is_free = all(not target or target.database.dialect == "postgresql" for _, target in self.writes)
        return is_free or any(output.given.mode == "append" for output in self.outputs)

    def with_entry(self, entry: Entry) -> "Plan":
        """With a later state of one of its indexes."""
        old = self.entries[name := entry.record.name]
        check_not_redefined(old, entry)
        # The old one may have been given the columns that its first rows will have.
        return replace(self, entries={**self.entries, name: entry}) if len(entry.index) or len(old.index) else self

    @property
    def indexes(self) -> list[Index]:
        return [entry.index for entry in self.entries.values()]

    @property
    def stored(self) -> list[str]:
        """Every column that a candidate may have."""
        names = [name for index in self.indexes for name in index.names]
        return list(dict.fromkeys(names))

    @property
    def read(self) -> list[str]:
        return list(dict.fromkeys(name for step in self.steps for name in step.inputs))

    @property
    def needed(self) -> list[str]:
        """Those of `read` that no earlier step adds."""
        needed, added = list[str](), set[str]()
        for step in self.steps:
            needed += [name for name in step.inputs if fold(name) not in added]
            added.update(map(fold, [*step.makes, *(f"{name}_clean" for name in _cleaned([step]))]))
            added.update([fold("_Checksum")] if isinstance(step.action, Validate) and step.action.checksum else ())
        return list(dict.fromkeys(needed))

    @property
    def optional(self) -> list[str]:
        """Further columns that are read if the input has them."""
        names = [name for output in self.outputs for name in (*output.target.columns, *(output.given.map or ()))]
        for plan, step in self.in_order():
            if isinstance(step.action, ExactStep | FuzzyStep | Merge):
                verdicts = plan.verdicts[step.action.index]
                names += [*plan.entries[step.action.index].index.plan.names, *(verdicts.former if verdicts else ())]
        return [*self.read, *names, *(name.removesuffix("_clean") for name in map(fold, names))]

    @property
    def made(self) -> list[str]:
        """The columns from `derive` and `attach`."""
        return list({fold(name): name for step in self.steps for name in step.makes}.values())

    @property
    def cleaned(self) -> list[str]:
        return _cleaned(self.steps)

    def lookups_on(self, index: str) -> list[Planned]:
        return lookups_among(self.steps, index)

    def for_input(self, names: Sequence[str]) -> "Plan":
        """With the input's columns in place of `*` in `survive`, but for those by which an inserted row is found.

        A merge without `columns` gets the other compared columns that the input has.
        """
        last, steps = self.steps[-1].action, list(self.steps)
        kept = looked_up_in(steps, last.index) if isinstance(last, Insert) else set()
        for at, step in enumerate(steps):
            if isinstance(step.action, Group) and OTHERS in step.action.survive:
                rules = dict(step.action.survive)
                rule, taken = rules.pop(OTHERS), kept.union(map(fold, rules))
                others = [name for name in names if fold(name) not in taken]
                action = step.action.model_copy(update={"survive": rules | dict.fromkeys(others, rule)})
                steps[at] = replace(step, action=action, reads={**step.reads, **as_named(others)})
        if isinstance(last, Merge) and self.pipeline.steps[-1].merge and self.pipeline.steps[-1].merge.columns is None:
            index, known = self.entries[last.index].index, set(map(fold, [*names, *self.made]))
            taken = {*steps[-1].reads, *last.kept, *index.definition.key}
            others = [name for name in index.plan.names if name not in taken and fold(name) in known]
            merge = last.model_copy(update={"columns": (*(last.columns or ()), *others)})
            steps[-1] = replace(steps[-1], action=merge, reads={**steps[-1].reads, **as_named(others)})
        return replace(self, steps=steps)


def check_not_redefined(old: Entry, new: Entry) -> None:
    if (old.record.identity, old.record.definition) != (new.record.identity, new.record.definition):
        raise Conflict(f"The index {old.record.name!r} was redefined during the run. Run it again.")


def _cleaned(steps: Sequence[Planned]) -> list[str]:
    names = [name for step in steps if isinstance(step.action, Validate) for name in step.action.columns]
    return list({fold(name): name for name in [*names, *surviving_in(steps)]}.values())


def lookups_among(steps: Sequence[Planned], index: str) -> list[Planned]:
    return [step for step in steps if isinstance(step.action, ExactStep | FuzzyStep) and step.action.index == index]


def surviving_in(steps: Sequence[Planned]) -> list[str]:
    return [name for step in steps if isinstance(step.action, Group) for name in step.action.survive]


def looked_up_in(steps: Sequence[Planned], index: str) -> set[str]:
    return {fold(column) for lookup in lookups_among(steps, index) for column in input_names(lookup.reads)}


def shared_columns(lookup: Planned, insert: Planned, index: Index) -> list[str]:
    """The columns by which a lookup finds an inserted row again; none if it cannot."""
    shared = [
        name for name, own in lookup.reads.items() if [*map(fold, insert.reads.get(name, ()))] == [*map(fold, own)]
    ]
    if isinstance(lookup.action, ExactStep):
        return shared if len(shared) == len(lookup.reads) else []
    exact = {column.name for column in index.definition.columns if column.match == "exact"}
    return shared if exact.intersection(lookup.reads) <= set(shared) else []
