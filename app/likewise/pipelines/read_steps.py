"""The steps that settle rows without writing anything."""

from functools import partial

import numpy as np

from likewise.limits.caps import Limits
from likewise.matching.apply_decisions import verdicts_on
from likewise.matching.decided_rows import with_aliases
from likewise.matching.grouping import find_groups
from likewise.matching.operations import find_matches
from likewise.matching.reference import check_compared
from likewise.matching.survival import surviving
from likewise.pipelines.cleaning import (
    Checked,
    as_hexadecimal,
    check,
    checked_default,
    checksums,
    date_reader,
    first_equal,
    trimmed,
)
from likewise.pipelines.plan import Planned
from likewise.pipelines.rules import Rules
from likewise.pipelines.run_state import CHECKSUM, DUPLICATE, MATCH, REVIEW, Consulted, Reason, RunState
from likewise.pipelines.steps import Dedupe, ExactStep, FuzzyStep, Group, Validate
from likewise.reviews.items import Doubtful
from likewise.tables.column_names import as_named, fold
from likewise.tables.frame import Frame, Series
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.lookup import matches as decisions
from likewise_engine.runtime.arrays import Flags, Records
from likewise_engine.runtime.parallel import Progress, in_parts

_WORTH_THREADS = 10_000
"""A column of fewer rows is checked in about the time that handing it to a thread takes."""


def validate(state: RunState, step: Planned, action: Validate, progress: Progress | None) -> None:
    rows, read_date = state.pending(), date_reader()
    if len(rows) < action.min_rows:
        raise InvalidInput(f"It has {len(rows):,} rows, and `min_rows` wants {action.min_rows:,}. Send the whole file.")
    names = list(action.columns)
    # A German 1,234 is 1.234 by now, and must not become 1234.
    wanted = {name: _plainly(own) if fold(name) in state.parsed else own for name, own in action.columns.items()}
    state.parsed |= {fold(name) for name, own in wanted.items() if own.format}

    def check_some(start: int, stop: int) -> list[Checked]:
        columns = state.read(as_named(names[start:stop]), rows)
        return [check(each, wanted[name], read_date) for name, each in zip(columns.names, columns.columns, strict=True)]

    def cleaned(rules: Rules, column: Series) -> Series:
        return check(column, rules, read_date).clean

    at_once = 1 if len(rows) >= _WORTH_THREADS else max(len(names), 1)
    parts = in_parts(check_some, len(names), at_once, at_once, progress)
    clean = dict(zip(names, (checked for part in parts for checked in part), strict=True))
    settled = np.delete(np.arange(len(state.rows)), rows)
    for name, checked in clean.items():
        state.set_clean(name, checked.clean, rows)
        if len(settled) and (state.plan.outputs or state.plan.merges):
            state.clean_unseen(name, partial(cleaned, wanted[name]), settled)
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
        state.set_clean(CHECKSUM, as_hexadecimal(checksums(columns)), rows)


def _plainly(rules: Rules) -> Rules:
    """Without a `format`, and with the `default` as that would have read it."""
    if not rules.format:
        return rules
    default = None if rules.default is None else checked_default(rules, date_reader()).clean.text[0].as_py()
    return rules.model_copy(update={"format": None, "default": default})


def look_up(
    state: RunState,
    step: Planned,
    action: ExactStep | FuzzyStep,
    index: Index,
    limits: Limits,
    progress: Progress | None,
) -> Consulted:
    rows = state.pending()
    queries = state.queries(step, rows)
    if isinstance(action, FuzzyStep):
        check_compared(queries, index.definition.columns, limits, rows)
    verdicts = state.plan.verdicts[action.index]
    consulted = Consulted(index, find_matches(index, verdicts, queries, action, limits, progress, rows), rows)
    if isinstance(action, FuzzyStep) and action.queue:
        state.doubtful.append(Doubtful.of(state.plan.entries[action.index], queries, action, consulted.matches))
    decided = consulted.matches.decisions
    doubtful = decided == decisions.REVIEW
    accepted = decided == decisions.MATCH
    if action.on_review == "accept":
        # A row that only an outdated decision offers has no confidence, and may be a stranger.
        accepted[doubtful] = consulted.matches.confidence[consulted.matches.offsets[:-1][doubtful]] > 0
    places = np.flatnonzero(accepted | (doubtful & (action.on_review != "continue")))
    best = state.give_candidates(consulted, places)
    state.settle(rows[places], REVIEW, step)
    state.settle(rows[accepted], MATCH, step)
    state.give_keys(rows[accepted], index, best[accepted[places]])
    return consulted


def dedupe(state: RunState, step: Planned, action: Dedupe) -> None:
    rows = state.pending()
    originals = rows[first_equal(state.read(step.reads, rows).columns, action.ignore_case)]
    state.similarity[rows[state.settle_duplicates(rows, state.within_sides(rows, originals), step)]] = 1


def group_rows(
    state: RunState, step: Planned, action: Group, limits: Limits, progress: Progress | None, weights: Records | None
) -> None:
    rows = state.pending()
    compared = state.read(step.reads, rows).to_table()
    check_compared(compared, action.columns, limits, rows)
    groups = find_groups(compared, action, progress, weights)
    originals = state.within_sides(rows, rows[groups.representative])
    scored = state.settle_duplicates(rows, originals, step) & (originals == rows[groups.representative])
    state.similarity[rows[scored]], state.confidence[rows[scored]] = groups.score[scored], groups.confidence[scored]
    if action.survive:
        clean = Frame.from_table(surviving(compared, action.survive, groups, limits).table())
        for name, values in zip(clean.names, clean.columns, strict=True):
            state.set_clean(name, values, rows)


def contradicted(state: RunState) -> Flags:
    """The duplicates whose original has a key that was rejected for them, or lacks the one that was chosen."""
    wrong, rows = np.zeros(len(state.rows), np.bool_), np.flatnonzero(state.outcomes == DUPLICATE)
    for name, verdicts in state.plan.verdicts.items():
        if verdicts and len(rows):
            index, roots = state.plan.entries[name].index, state.roots()[rows]
            holders = [at for at, holder in enumerate(state.holders) if holder is index]
            keys = np.where(np.isin(state.key_holders[roots], holders), state.key_rows[roots], -1)
            for step in state.plan.lookups_on(name):
                assert isinstance(step.action, ExactStep | FuzzyStep)
                for verdict in verdicts_on(verdicts, index, state.queries(step, rows), list(step.reads), step.action):
                    own = keys[verdict.inputs]
                    rejected = with_aliases(index, np.array(verdict.rejected, np.int64))
                    wrong[rows[verdict.inputs]] |= (
                        own != verdict.chosen if verdict.chosen >= 0 else np.isin(own, rejected)
                    )
    return wrong
