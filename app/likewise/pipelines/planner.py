"""Checking a pipeline, and those that it attaches, against their indexes and tables as they are now."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from likewise.catalog.entry import Entry
from likewise.errors import NotFound
from likewise.limits.caps import Limits
from likewise.matching.filters import filtered_names
from likewise.matching.operations import about, resolve_on
from likewise.matching.search import spread_of
from likewise.options import GENERATED_KEY, OTHERS, ranking_columns
from likewise.pipelines.answers import added_names
from likewise.pipelines.cleaning import checked_default, date_reader
from likewise.pipelines.load_steps import Attach, Derive, Merge
from likewise.pipelines.plan import (
    Plan,
    Planned,
    PlannedOutput,
    looked_up_in,
    lookups_among,
    shared_columns,
    surviving_in,
)
from likewise.pipelines.steps import (
    Dedupe,
    ExactStep,
    FuzzyStep,
    Group,
    Insert,
    OnIndex,
    Output,
    Pipeline,
    Step,
    Validate,
)
from likewise.sources.registry import Sources
from likewise.sources.table_writer import Target, find_target
from likewise.tables.column_names import as_named, find_name, fold, inputs_of, known_name
from likewise_engine.errors import InvalidInput, UnknownColumn
from likewise_engine.index import Index
from likewise_engine.tables.table import Table

_MOST_STEPS, _DEEPEST = 1000, 8
"""Of a pipeline together with those that it attaches."""


def make_plan(pipeline: Pipeline, sources: Sources, limits: Limits, running: bool, name: str | None = None) -> Plan:
    """Only for `running` do the indexes catch up with their sources. It is to be stored as `name`."""
    if sources.catalog.store.shared:
        for index in pipeline.indexes:
            sources.catalog.catch_up(index)
    plan = _Planner(pipeline, sources, limits, running).plan(pipeline, (name or "",))
    _check_writes(plan)
    return plan


class _Planner:
    def __init__(self, pipeline: Pipeline, sources: Sources, limits: Limits, running: bool) -> None:
        self._attached, self._sources, self._limits, self._running = pipeline.attached, sources, limits, running
        self._is_fresh, self._steps, self._entries = pipeline.writes, 0, dict[str, Entry]()
        actions = (step.action for each in (pipeline, *pipeline.attached.values()) for step in each.steps)
        fresh = {each.index for each in actions if isinstance(each, ExactStep | FuzzyStep) and each.fresh}
        fresh = set(pipeline.indexes if self._is_fresh else fresh) if running else set()
        self._stale = any(sources.is_stale(name) for name in pipeline.indexes if name not in fresh)
        # A load that writes catches up once it has its locks.
        self._fresh = set() if pipeline.is_load and self._is_fresh else fresh

    def plan(self, pipeline: Pipeline, path: tuple[str, ...]) -> Plan:
        """`path` has the names of the pipelines that lead to this one, and its own."""
        self._steps += len(pipeline.steps)
        if self._steps > _MOST_STEPS or len(path) > _DEEPEST:
            raise InvalidInput(f"Pipelines may be attached {_DEEPEST} deep, with {_MOST_STEPS:,} steps in all.")
        entries: dict[str, Entry] = {}
        steps: list[Planned] = []
        target, last = None, pipeline.steps[-1].action
        for at, step in enumerate(pipeline.steps):
            with about(f"Step {at} ({step.name})"):
                action = step.action
                if isinstance(action, OnIndex) and action.index not in entries:
                    entries[action.index] = self._entry(action.index)
                    if isinstance(last, Insert) and last.index == action.index:
                        entries[action.index] = _with_columns(entries[action.index], last)
                if isinstance(action, Insert | Merge) and (source := entries[action.index].record.definition.source):
                    target = self._target(source.connection, source.table, isinstance(action, Merge))
                if isinstance(action, Insert):
                    _refuse_changed_lookups(steps, action.index)
                    lookups = lookups_among(steps, action.index)
                    steps.append(_plan_insert(at, action, entries[action.index], target, lookups))
                elif isinstance(action, Merge):
                    steps.append(_plan_merge(at, action, entries[action.index], target))
                elif isinstance(action, Attach):
                    steps.append(self._attach(at, action, path))
                else:
                    steps.append(_plan_step(at, step, entries, self._limits))
        book = self._sources.catalog.decisions
        verdicts = {name: book.verdicts(entry.record, entry.index) for name, entry in entries.items()}
        outputs = [self._output(at, output) for at, output in enumerate(pipeline.outputs)]
        plan = Plan(pipeline, steps, entries, verdicts, self._stale, target, outputs, self._is_fresh)
        counts = Counter(map(fold, added_names(plan)))
        for name in plan.made:
            if counts[fold(name)] > 1:
                raise InvalidInput(f"The answer has a column {name!r} already. Give the new one another name.")
        self._limits.check("stored_columns", len(plan.made))
        return plan

    def _entry(self, name: str) -> Entry:
        if name not in self._entries:
            self._entries[name] = _entry(self._sources, name, name in self._fresh)
        return self._entries[name]

    def _target(self, connection: str, table: str | None, changes: bool) -> Target:
        return find_target(self._sources.databases[connection], table, self._running, changes)

    def _attach(self, at: int, action: Attach, path: tuple[str, ...]) -> Planned:
        name = action.pipeline
        if name in path:
            cycle = " → ".join(map(repr, [*path[path.index(name) :], name]))
            raise InvalidInput(f"Pipelines attach each other in a cycle: {cycle}. Take one of these steps out.")
        if not (pipeline := self._attached.get(name)):
            raise InvalidInput(f"There is no pipeline {name!r}. Define it first.")
        if pipeline.input or pipeline.outputs:
            raise InvalidInput(f"The pipeline {name!r} has an `input` or `outputs`, so it cannot be attached.")
        with about(f"In {name!r}"):
            plan = self.plan(pipeline, (*path, name))
        merges = bool(pipeline.steps[-1].merge)
        if action.bring and merges:
            raise InvalidInput("A pipeline that merges gives only keys. Leave `bring` out.")
        for stored in action.bring if all(map(len, plan.indexes)) else ():
            known_name(stored, plan.stored)
        readable = list(dict.fromkeys([*plan.needed, *(plan.optional if merges else ())]))

        def spelt(column: str) -> str:
            if not (found := [each for each in readable if fold(each) == fold(column)]):
                raise UnknownColumn(column, plan.needed, f"`map` cannot be applied: what {name!r} reads")
            return found[0]

        mapped = inputs_of(action.map, spelt)
        return Planned(at, "attach", action, {**as_named(list(map(spelt, plan.needed))), **mapped}, plan)

    def _output(self, at: int, output: Output) -> PlannedOutput:
        with about(f"Output {at}"):
            target = self._target(output.connection, output.table, output.mode == "replace")
            for column, count in Counter(map(target.spelt, (output.map or {}).values())).items():
                if count > 1:
                    raise InvalidInput(f"`map` fills {column!r} twice. Join those columns with `derive`.")
        return PlannedOutput(output, target)


def _check_writes(plan: Plan) -> None:
    places = {f"the connection {target.database.name!r}" if target else "pushed rows" for _, target in plan.writes}
    if len(places) > 1:
        raise InvalidInput(
            f"A run's writes are one transaction, and this one would write to {' and to '.join(sorted(places))}. "
            "Keep to one database, or run two pipelines."
        )
    writers: dict[object, str | None] = {}
    for index, target in plan.writes:
        if target and writers.setdefault(target.table.name, index) != index:
            raise InvalidInput(
                f"It would write to {target.table.name} in two ways, which would not see each other's rows. "
                "Use one index for all its steps on that table, or only outputs."
            )
    merged = set()
    for _, step in plan.in_order():
        if isinstance(step.action, OnIndex) and step.action.index in merged:
            raise InvalidInput(f"It uses {step.action.index!r} after a merge into it. Run that merge by itself first.")
        merged |= {step.action.index} if isinstance(step.action, Merge) else set()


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


def _refuse_changed_lookups(steps: Sequence[Planned], index: str) -> None:
    compared = looked_up_in(steps, index)
    for name in surviving_in(steps):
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
    elif isinstance(action, Derive):
        made: set[str] = set()
        for name, operation in action.root.items():
            names += [each for each in operation.reads if fold(each) not in made]
            made.add(fold(name))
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


def _speller(entry: Entry, target: Target | None) -> Callable[[str], str]:
    """Gives a written column's name as the index or its table has it."""
    definition = entry.record.definition
    known = list(dict.fromkeys([*definition.named, *entry.index.names]))

    def spelt(name: str) -> str:
        """Pushed rows may get further columns, unless `include` would drop them."""
        if found := find_name(name, known):
            return found
        if target:
            return known_name(name, list(target.columns))
        known.append(name if definition.include is None else known_name(name, definition.named))
        return name

    return spelt


def _plan_merge(at: int, action: Merge, entry: Entry, target: Target | None) -> Planned:
    spelt, definition = _speller(entry, target), entry.record.definition
    lists = {field: tuple(map(spelt, getattr(action, field))) for field in ("on", "overwrite", "history")}
    mapped, columns = inputs_of(action.map, spelt), tuple(map(spelt, action.columns or ()))
    columns += tuple(name for name in mapped if name not in chain(columns, *lists.values()))
    valid = action.valid and action.valid.model_copy(
        update={field: spelt(name) for field in ("start", "to", "current") if (name := getattr(action.valid, field))}
    )
    merge = action.model_copy(
        update=lists
        | {
            "columns": columns,
            "valid": valid,
            "inferred": action.inferred and spelt(action.inferred),
            "defaults": {spelt(name): value for name, value in action.defaults.items()},
        }
    )
    written = Counter([*merge.given, *merge.kept])
    for name in [*(name for name, count in written.items() if count > 1), *merge.defaults.keys() & merge.kept]:
        raise InvalidInput(f"It names {name!r} twice. Give each column one part.")
    key, label = set(definition.key_names), ", ".join(map(repr, definition.key_names))
    fixed = {*merge.on, *columns, valid and valid.start}
    generated = set(filter(target.generates, key)) if target else key if definition.generates_keys else set()
    if (key - fixed) & {*written, *merge.defaults} or key - fixed - generated or GENERATED_KEY in written:
        raise InvalidInput(
            f"A version's key ({label}) must be generated, or be made of `on`, `columns` and `valid.from`. "
            "Give the table an identity, or leave `key` out of the definition of pushed rows."
        )
    if merge.history and key <= fixed and not (valid and valid.start in key):
        raise InvalidInput(f"With `history`, each version needs a key of its own, and this index has the key {label}.")
    reads = {name: mapped.get(name, (name,)) for name in merge.given}
    return Planned(at, "merge", merge, reads)


def _plan_insert(at: int, action: Insert, entry: Entry, target: Target | None, lookups: Sequence[Planned]) -> Planned:
    definition, index, spelt = entry.record.definition, entry.index, _speller(entry, target)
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
    for filtered in (each.action for each in lookups if isinstance(each.action, ExactStep | FuzzyStep) and not target):
        # The first rows must have the columns that filters name, or those would be unknown from then on.
        defaults = {name: None for name in map(spelt, filtered_names(filtered)) if name not in reads} | defaults
    planned = Planned(at, "insert", action.model_copy(update={"defaults": defaults}), reads)
    if not any(shared_columns(lookup, planned, index) for lookup in lookups):
        raise InvalidInput(
            f"It needs an earlier lookup on {action.index!r} whose columns it inserts, from the same input columns. "
            "Otherwise a repeated run would insert its rows again."
        )
    return planned
