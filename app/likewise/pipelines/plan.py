"""A pipeline checked against its indexes as they are now, with the input columns that each step reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from likewise.catalog.entry import Entry
from likewise.errors import NotFound
from likewise.limits.caps import Limits
from likewise.matching.decisions import Verdicts
from likewise.matching.filters import point_name
from likewise.matching.operations import about, resolve_on
from likewise.matching.search import spread_of
from likewise.options import GENERATED_KEY, OTHERS, ranking_columns
from likewise.pipelines.cleaning import checked_default, date_reader
from likewise.pipelines.steps import Action, Dedupe, ExactStep, FuzzyStep, Group, Insert, Pipeline, Step, Validate
from likewise.sources.registry import Sources
from likewise.sources.table_writer import Target, find_target
from likewise.tables.column_names import Inputs, as_named, find_name, fold, input_names, inputs_of, known_name
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.tables.table import Table


@dataclass(frozen=True)
class Planned:
    at: int
    name: str
    action: Action
    reads: Inputs
    """The input's names for each column that the step reads, by the step's own name for it."""

    @property
    def points(self) -> Inputs:
        """What a lookup's `between` reads."""
        between = self.action.between if isinstance(self.action, ExactStep | FuzzyStep) else None
        return {point_name(name): (name,) for name in between or ()}

    @property
    def inputs(self) -> list[str]:
        return input_names({**self.reads, **self.points})

    @property
    def label(self) -> str:
        return f"Step {self.at} ({self.name})"


@dataclass(frozen=True)
class Plan:
    steps: Sequence[Planned]
    entries: Mapping[str, Entry]
    verdicts: Mapping[str, Verdicts | None]
    stale: bool
    target: Target | None
    """The table that is inserted into, unless the index's rows are pushed."""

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
    def cleaned(self) -> list[str]:
        names = [name for step in self.steps if isinstance(step.action, Validate) for name in step.action.columns]
        names += _surviving(self.steps)
        return list({fold(name): name for name in names}.values())

    def lookups_on(self, index: str) -> list[Planned]:
        return _lookups_on(self.steps, index)

    def for_input(self, names: Sequence[str]) -> "Plan":
        """With the input's columns in place of `*` in `survive`, but for those by which an inserted row is found."""
        last, steps = self.steps[-1].action, list(self.steps)
        kept = _looked_up(steps, last.index) if isinstance(last, Insert) else set()
        for at, step in enumerate(steps):
            if isinstance(step.action, Group) and OTHERS in step.action.survive:
                rules = dict(step.action.survive)
                rule, taken = rules.pop(OTHERS), kept.union(map(fold, rules))
                others = [name for name in names if fold(name) not in taken]
                action = step.action.model_copy(update={"survive": rules | dict.fromkeys(others, rule)})
                steps[at] = replace(step, action=action, reads={**step.reads, **as_named(others)})
        return replace(self, steps=steps)


def make_plan(pipeline: Pipeline, sources: Sources, limits: Limits, running: bool) -> Plan:
    """Only for `running` do the indexes catch up with their sources."""
    if sources.catalog.store.shared:
        for name in pipeline.indexes:
            sources.catalog.catch_up(name)
    inserts = running and any(step.insert for step in pipeline.steps)
    named = [step.action for step in pipeline.steps if isinstance(step.action, ExactStep | FuzzyStep | Insert)]
    fresh = {action.index for action in named if inserts or (running and getattr(action, "fresh", False))}
    stale = any(sources.is_stale(action.index) for action in named if action.index not in fresh)
    entries: dict[str, Entry] = {}
    steps: list[Planned] = []
    target = None
    for at, step in enumerate(pipeline.steps):
        with about(f"Step {at} ({step.name})"):
            action = step.action
            if isinstance(action, ExactStep | FuzzyStep | Insert) and action.index not in entries:
                entries[action.index] = _entry(sources, action.index, action.index in fresh)
                if (last := pipeline.steps[-1].insert) and last.index == action.index:
                    entries[action.index] = _with_columns(entries[action.index], last)
            if isinstance(action, Insert):
                _refuse_changed_lookups(steps, action.index)
                source = entries[action.index].record.definition.source
                target = find_target(sources.databases[source.connection], source, running) if source else None
                steps.append(_plan_insert(at, action, entries[action.index], target, _lookups_on(steps, action.index)))
            else:
                steps.append(_plan_step(at, step, entries, limits))
    book = sources.catalog.decisions
    verdicts = {name: book.verdicts(entry.record, entry.index) for name, entry in entries.items()}
    return Plan(steps, entries, verdicts, stale, target)


def _entry(sources: Sources, name: str, fresh: bool) -> Entry:
    try:
        return sources.fresh(name) if fresh else sources.catalog.get(name)
    except NotFound as error:
        # A 404 would say that the pipeline is missing.
        raise InvalidInput(str(error)) from None


def _with_columns(entry: Entry, insert: Insert) -> Entry:
    """An index without rows has not seen the columns that the first insert will give it, and that lookups name."""
    definition = entry.record.definition
    if len(entry.index) or definition.source or definition.include is not None:
        return entry
    written = (*(insert.columns or ()), *inputs_of(insert.map, str), *insert.defaults)
    names = {fold(name): name for name in (*written, *entry.index.names)}
    stored = list(dict.fromkeys([*entry.index.names, *names.values()]))
    return replace(entry, index=Index.build(entry.index.definition, Table.from_rows([], stored)))


def _lookups_on(steps: Sequence[Planned], index: str) -> list[Planned]:
    return [step for step in steps if isinstance(step.action, ExactStep | FuzzyStep) and step.action.index == index]


def _surviving(steps: Sequence[Planned]) -> list[str]:
    return [name for step in steps if isinstance(step.action, Group) for name in step.action.survive]


def _looked_up(steps: Sequence[Planned], index: str) -> set[str]:
    return {fold(column) for lookup in _lookups_on(steps, index) for column in input_names(lookup.reads)}


def _refuse_changed_lookups(steps: Sequence[Planned], index: str) -> None:
    compared = _looked_up(steps, index)
    for name in _surviving(steps):
        if fold(name) in compared:
            raise InvalidInput(
                f"`survive` changes {name!r}, which its lookups compare, so a repeated run might insert a row again. "
                "Leave that column to the representative."
            )


def _plan_step(at: int, step: Step, entries: Mapping[str, Entry], limits: Limits) -> Planned:
    action, names = step.action, list[str]()
    if isinstance(action, ExactStep | FuzzyStep):
        index = entries[action.index].index
        lookup, compared = resolve_on(index, action, limits)
        spread_of(index, action.map, compared)
        mapped = inputs_of(action.map, lambda name: known_name(name, index.names))
        return Planned(at, step.name, lookup, {name: mapped.get(name, (name,)) for name in compared})
    if isinstance(action, Validate):
        names = [*action.columns, *(action.unique or ()), *(action.checksum or ())]
        _check_rules(action)
    elif isinstance(action, Dedupe):
        names = list(action.on)
    elif isinstance(action, Group):
        limits.check("compared_columns", len(action.columns))
        names = [*action.names, *(name for name in action.survive if name != OTHERS), *ranking_columns(action.survive)]
    return Planned(at, step.name, action, as_named(names))


def _check_rules(action: Validate) -> None:
    if len(set(map(fold, action.columns))) < len(action.columns):
        raise InvalidInput("Two of its columns differ only in case or spaces. Give each column its rules once.")
    for name, rules in action.columns.items():
        if rules.default is not None and "type" in checked_default(rules, date_reader()).failures:
            raise InvalidInput(f"The default of {name!r} is no {rules.kind}. Correct it.")


def _plan_insert(at: int, action: Insert, entry: Entry, target: Target | None, lookups: Sequence[Planned]) -> Planned:
    definition, index = entry.record.definition, entry.index
    known = [*definition.named, *index.names]

    def spelt(name: str) -> str:
        """Pushed rows may get further columns, unless `include` would drop them."""
        if found := find_name(name, list(dict.fromkeys(known))):
            return found
        if target:
            return known_name(name, list(target.columns))
        return name if definition.include is None else known_name(name, definition.named)

    mapped = inputs_of(action.map, spelt)
    defaults = {spelt(name): value for name, value in action.defaults.items()}
    looked_up = {name: column for lookup in lookups for name, column in lookup.reads.items()}
    if action.columns is None:
        # A compared column that has a default, and that no lookup reads, need not be in the input.
        names = [name for name in definition.names if name in looked_up or name not in defaults]
    else:
        names = list(map(spelt, action.columns))
    generated = all(map(target.generates, definition.key_names)) if target else definition.generates_keys
    names += [*mapped, *(() if generated else (name for name in definition.key_names if name not in defaults))]
    if not target and definition.generates_keys and GENERATED_KEY in (*names, *defaults):
        raise InvalidInput(f"{GENERATED_KEY!r} is generated. Leave it out.")
    reads = {name: mapped.get(name) or looked_up.get(name, (name,)) for name in names}
    for lookup in (each.action for each in lookups if isinstance(each.action, FuzzyStep)):
        for name in chain.from_iterable(spread_of(index, lookup.map, index.plan.names)):
            if name in reads and name in looked_up and name not in mapped:
                raise InvalidInput(
                    f"It cannot split {looked_up[name][0]!r}, which a lookup compares with {name!r} and other columns. "
                    "Say with `columns` and `map` what to insert."
                )
    planned = Planned(at, "insert", action.model_copy(update={"defaults": defaults}), reads)
    if not any(shared_columns(lookup, planned, index) for lookup in lookups):
        raise InvalidInput(
            f"It needs an earlier lookup on {action.index!r} whose columns it inserts, from the same input columns. "
            "Otherwise a repeated run would insert its rows again."
        )
    return planned


def shared_columns(lookup: Planned, insert: Planned, index: Index) -> list[str]:
    """The columns by which a lookup finds an inserted row again; none if it cannot."""
    shared = [
        name for name, own in lookup.reads.items() if [*map(fold, insert.reads.get(name, ()))] == [*map(fold, own)]
    ]
    if isinstance(lookup.action, ExactStep):
        return shared if len(shared) == len(lookup.reads) else []
    exact = {column.name for column in index.definition.columns if column.match == "exact"}
    return shared if exact.intersection(lookup.reads) <= set(shared) else []
