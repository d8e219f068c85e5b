"""A pipeline's `outputs`: its answer into tables."""

from collections.abc import Mapping

import numpy as np

from likewise.errors import Conflict
from likewise.matching.operations import about
from likewise.matching.results import row_sizes
from likewise.pipelines.answers import AddedColumns
from likewise.pipelines.cleaning import trimmed
from likewise.pipelines.load_steps import Merge
from likewise.pipelines.plan import Plan, PlannedOutput
from likewise.pipelines.run_state import CHANGED, INSERTED, OUTCOMES, UNCHANGED, RunState, Written
from likewise.pipelines.transaction import Transaction
from likewise.sources.locked_table import LockedTable
from likewise.sources.table_writer import Target
from likewise.tables.column_names import find_name, fold
from likewise.tables.frame import Frame
from likewise_engine.errors import InvalidInput, UnknownColumn
from likewise_engine.runtime.arrays import Ints
from likewise_engine.runtime.parallel import Progress, in_turn

_BYTES_AT_ONCE, _ROWS_AT_ONCE = 32 << 20, 200_000


def check_not_emptied(plan: Plan, rows: Frame, force: bool) -> None:
    for output in plan.outputs:
        if output.given.mode == "replace" and not len(rows) and not force:
            raise Conflict(
                f"The input is empty, so this would leave no row in {output.target.table.name}. "
                "If that is meant, set `force`."
            )


def write_outputs(state: RunState, transaction: Transaction, progress: Progress | None) -> None:
    outputs, added = state.plan.outputs, AddedColumns(state, typed=False)
    _check_all_taken(state)
    tables = [transaction.table(output.target) for output in outputs]
    # A later table may refer to an earlier one.
    for output, table in reversed(list(zip(outputs, tables, strict=True))):
        if output.given.mode == "replace" and not transaction.dry_run:
            table.clear()
    for at, (output, table) in enumerate(zip(outputs, tables, strict=True)):
        rows = np.flatnonzero(np.isin(state.outcomes, [OUTCOMES.index(name) for name in output.given.only]))
        with about(f"Output {at}"):
            _write(state, added, output, table, rows, transaction.dry_run, progress)
        state.written.append(Written(output.given.connection, output.given.table, len(rows)))


def _check_all_taken(state: RunState) -> None:
    plan, merged = state.plan, {INSERTED, CHANGED, UNCHANGED}
    taken = {OUTCOMES.index(name) for output in plan.outputs for name in output.given.only}
    if isinstance(plan.steps[-1].action, Merge) and not taken & merged:
        # They are in the dimension.
        taken |= merged
    left = ~np.isin(state.outcomes, [*taken, *map(OUTCOMES.index, plan.pipeline.discard)])
    for row in np.flatnonzero(left)[:1]:
        outcome, count = OUTCOMES[state.outcomes[row]], np.count_nonzero(state.outcomes == state.outcomes[row])
        raise InvalidInput(
            f"Row {row + 1} is `{outcome}` ({count:,} in all), and no output takes that outcome. "
            "Add it to an output's `only`, or to the pipeline's `discard`. Nothing was written."
        )


def _write(
    state: RunState,
    added: AddedColumns,
    output: PlannedOutput,
    table: LockedTable,
    rows: Ints,
    dry_run: bool,
    progress: Progress | None,
) -> None:
    target = table.target
    sources = _sources(state, added, output.given.map or {}, target)
    of_answer = set(added.names) - set(state.plan.made)
    own = {column: name for column, name in sources.items() if name not in of_answer}
    given = Frame.of({c: state.for_output(name, target.holds_text(c)) for c, name in own.items()}, len(state.rows))
    # A dry run generates no keys.
    unknown = [column for column, name in sources.items() if dry_run and name in added.names]

    def part(these: Ints) -> tuple[Frame, Ints]:
        taken, told = given.take(these).by_name(), added.take(these, of_answer.intersection(sources.values()))
        found = {column: taken[column] if column in own else told[name] for column, name in sources.items()}
        columns = {column: each if target.holds_text(column) else trimmed(each) for column, each in found.items()}
        target.check(values := Frame.of(columns, len(these)), these, unknown)
        return values, these

    parts = max(int(row_sizes(given)[rows].sum()) // _BYTES_AT_ONCE, len(rows) // _ROWS_AT_ONCE) + 1
    # The next parts are made while the database takes this one.
    for at, (values, these) in enumerate(in_turn(part, np.array_split(rows, parts), ahead=2)):
        if progress:
            progress(at, parts)
        if not dry_run:
            table.append(values, these)


def _sources(state: RunState, added: AddedColumns, mapping: Mapping[str, str], target: Target) -> dict[str, str]:
    """For each of the table's columns that is filled, the answer's column that fills it."""
    shadowed = set(map(fold, added.names))
    # JSON rows may all lack a column to which `validate` gives a default.
    given = dict.fromkeys([*state.rows.names, *(state.names[name] for name in state.plan.cleaned)])
    names = [*(name for name in given if fold(name) not in shadowed), *added.names]
    sources = {}
    for name, column in mapping.items():
        if found := find_name(name, names):
            sources[target.spelt(column)] = found
        elif state.has_header or len(state.rows):
            raise UnknownColumn(name, names, "`map` cannot be applied: the answer")
    for column, described in target.columns.items():
        identity = described.get("identity")
        is_own = target.is_computed(column) or (
            identity and (identity.get("always") or target.database.dialect == "mssql")
        )
        if column not in sources and not is_own and (found := find_name(column, names)):
            sources[column] = found
    for column, described in target.columns.items() if len(state.rows) else ():
        if not (column in sources or described["nullable"] or target.generates(column) or target.is_computed(column)):
            raise InvalidInput(
                f"The column {column!r} of {target.table.name} needs a value, and the answer has no such column. "
                "Add one with `derive`, or name one in `map`."
            )
    if not sources and len(state.rows):
        raise InvalidInput(f"The answer has none of the columns of {target.table.name}. Name some in `map`.")
    return sources
