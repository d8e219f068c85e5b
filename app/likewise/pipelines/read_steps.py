"""The steps that settle rows without writing anything."""

import numpy as np

from likewise.limits.caps import Limits
from likewise.matching.operations import find_groups, find_matches, surviving
from likewise.matching.reference import check_compared
from likewise.pipelines.cleaning import Checked, as_hexadecimal, check, checksums, date_reader, first_equal, trimmed
from likewise.pipelines.plan import Planned
from likewise.pipelines.run_state import MATCH, REVIEW, Consulted, Reason, Resolved
from likewise.pipelines.steps import Dedupe, ExactStep, FuzzyStep, Group, Validate
from likewise.tables.column_names import as_named
from likewise.tables.frame import Frame
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.lookup import matches as decisions
from likewise_engine.runtime.arrays import Records
from likewise_engine.runtime.parallel import Progress, in_parts

_WORTH_THREADS = 10_000


def validate(state: Resolved, step: Planned, action: Validate, progress: Progress | None) -> None:
    rows, read_date = state.pending(), date_reader()
    if len(rows) < action.min_rows:
        raise InvalidInput(f"It has {len(rows):,} rows, and `min_rows` wants {action.min_rows:,}. Send the whole file.")
    names = list(action.columns)

    def check_some(start: int, stop: int) -> list[Checked]:
        columns = state.read(as_named(names[start:stop]), rows)
        return [
            check(each, action.columns[name], read_date)
            for name, each in zip(columns.names, columns.columns, strict=True)
        ]

    at_once = 1 if len(rows) >= _WORTH_THREADS else max(len(names), 1)
    parts = in_parts(check_some, len(names), at_once, at_once, progress)
    clean = dict(zip(names, (checked for part in parts for checked in part), strict=True))
    for name, checked in clean.items():
        state.set_clean(name, checked.clean, rows)
        for rule, failing in checked.failures.items():
            state.refuse(rows[failing], Reason(name, rule, action.columns[name].severity), step)
    if action.unique:
        repeats = first_equal(state.read(as_named(action.unique), rows).columns) != np.arange(len(rows))
        state.refuse(rows[repeats], Reason(", ".join(action.unique), "unique", "error"), step)
    if action.checksum:
        columns = [
            clean[name].clean if name in clean else trimmed(state.read(as_named([name]), rows).columns[0])
            for name in action.checksum
        ]
        state.checksums = state.spread(as_hexadecimal(checksums(columns)), rows)


def look_up(
    state: Resolved,
    step: Planned,
    action: ExactStep | FuzzyStep,
    index: Index,
    limits: Limits,
    progress: Progress | None,
) -> Consulted:
    rows = state.pending()
    queries = state.read(step.reads, rows).to_table()
    if isinstance(action, FuzzyStep):
        check_compared(queries, index.definition.columns, limits, rows)
    verdicts = state.plan.verdicts[action.index]
    consulted = Consulted(index, find_matches(index, verdicts, queries, action, limits, progress), rows)
    decided = consulted.matches.decisions
    doubtful = decided == decisions.REVIEW
    accepted = (decided == decisions.MATCH) | (doubtful & (action.on_review == "accept"))
    places = np.flatnonzero(accepted | (doubtful & (action.on_review == "stop")))
    best = state.give_candidates(consulted, places)
    state.settle(rows[places], REVIEW, step)
    state.settle(rows[accepted], MATCH, step)
    state.give_keys(rows[accepted], index, best[accepted[places]])
    return consulted


def dedupe(state: Resolved, step: Planned, action: Dedupe) -> None:
    rows = state.pending()
    originals = rows[first_equal(state.read(step.reads, rows).columns, action.ignore_case)]
    state.similarity[rows[state.settle_duplicates(rows, originals, step)]] = 1


def group_rows(
    state: Resolved, step: Planned, action: Group, limits: Limits, progress: Progress | None, weights: Records | None
) -> None:
    rows = state.pending()
    compared = state.read(step.reads, rows).to_table()
    check_compared(compared, action.columns, limits, rows)
    groups = find_groups(compared, action, action.min_similarity, progress, weights)
    repeats = state.settle_duplicates(rows, rows[groups.representative], step)
    state.similarity[rows[repeats]] = groups.score[repeats]
    if action.survive:
        clean = Frame.from_table(surviving(compared, action.survive, groups, limits))
        for name, values in zip(clean.names, clean.columns, strict=True):
            state.set_clean(name, values, rows)
