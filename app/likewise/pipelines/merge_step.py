"""The step `merge`: which members are new, changed and gone, and what that does to their versions.

It compares in memory and writes only the difference. Before a row counts as changed, its table is asked what it would
store, so that a value which the table rounds or respells is no change night after night.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
from sqlalchemy.types import NullType, TypeEngine

from likewise.errors import Conflict
from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.limits.estimates import CELL_OVERHEAD
from likewise.matching.reference import check_compared
from likewise.options import Value
from likewise.pipelines.cleaning import constant, first_equal, repeated, with_defaults
from likewise.pipelines.dimension import BusinessKeys, Dimension, without_spelling
from likewise.pipelines.dimension_writer import Changes, PushedDimension, TableDimension, Update
from likewise.pipelines.load_steps import Merge
from likewise.pipelines.plan import Planned
from likewise.pipelines.run_state import CHANGED, INSERTED, NOWHERE, UNCHANGED, Reason, RunState
from likewise.pipelines.transaction import Transaction
from likewise.sources.inserts import python_type
from likewise.tables.frame import Frame, Series, stacked
from likewise.tables.magnitudes import magnitudes
from likewise.tables.one_text import moment_text
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Flags, Ints, distinct
from likewise_engine.tables.keys import hash_rows

_NO_ROW = -1


class Merging:
    def __init__(self, state: RunState, step: Planned, transaction: Transaction, as_of: datetime, limits: Limits):
        assert isinstance(step.action, Merge)
        self._state, self._step, self._merge, self._limits = state, step, step.action, limits
        self._transaction, self._target, self._as_of = transaction, state.plan.target, as_of
        self._entry = transaction.entry(step.action.index)
        self._key = self._entry.index.definition.key
        is_untouched = not (self._target and transaction.has_opened(self._target))
        self._table = self._target and transaction.table(self._target)
        self._home = (
            TableDimension(self._entry, self._table, self._merge, is_untouched)
            if self._table
            else PushedDimension(self._entry, transaction, self._merge)
        )

    def run(self, force: bool) -> None:
        state, merge = self._state, self._merge
        rows = self._with_business_keys()
        given = with_defaults(state.read(self._step.reads, rows), merge.defaults)
        stored = self._home.read(list(dict.fromkeys([*self._key, *self._compared, *merge.kept])))
        need("work", 3 * (stored.text_bytes + CELL_OVERHEAD * len(stored) * len(stored.names)), more=True)
        dimension = Dimension(stored, merge, self._as_stored(merge.validity.to, self._open))
        keys, versions, overwritten, moved = self._compare(dimension, given, rows)
        self._refuse_repeats(dimension, keys, versions, rows)

        # One more element answers for the rows that have no version.
        current, inferred = (np.append(each, False)[versions] for each in (dimension.current, dimension.inferred))
        new = versions < 0
        back = ~new & ~current
        reopened = back & (self._has_own_key and merge.validity.start not in self._key)
        renewed = (back & ~reopened) | (moved & current & ~inferred)
        gone = self._gone(dimension, versions, force)
        ended = distinct(np.concatenate([versions[renewed & current], gone]))
        self._refuse_going_back(dimension, ended, versions[back])

        # For each version, the row that speaks of its member.
        spoken = np.full(len(stored) + 1, _NO_ROW, np.int64)
        spoken[dimension.members[versions[~new]]] = np.flatnonzero(~new)
        places, numbers = spoken[dimension.members], np.append(rows, _NO_ROW)

        def update(these: Ints, names: Sequence[str], values: Mapping[str | None, Value | None]) -> Update:
            read = given.select(names).gather(places[these]).by_name()
            return Update(these, Frame.of(read | _constants(values, len(these)), len(these)), numbers[places[these]])

        rewritten = np.flatnonzero(np.append(overwritten, False)[places])
        filled = [name for name in self._step.reads if name not in (*merge.on, *self._key)]
        updates = [
            # First, since a table may allow each member only one current version.
            update(ended, (), self._validity(is_current=False)),
            update(rewritten, merge.overwrite, {}),
            update(np.sort(versions[inferred]), filled, {merge.inferred: merge.flags[1]}),
            update(np.sort(versions[reopened]), (), self._validity(is_current=True)),
        ]
        added = np.flatnonzero(new | renewed)
        values = self._new_versions(given.take(added), new[added])
        self._check(given, rows, new | inferred, new | renewed | inferred | overwritten)
        changes = Changes(
            [each for each in updates if each.values], values, keys.take(added), versions[added], rows[added]
        )
        self._limits.check("index_rows", len(stored) + len(added))
        self._refuse_taken_keys(changes)

        kept = np.flatnonzero(~new & ~renewed)
        state.give_keys(rows[kept], *self._home.holder(stored, versions[kept]))
        written = self._home.write(stored, changes) if not self._transaction.dry_run else None
        if len(added) and (written or self._has_own_key):
            holder = Index.build(self._entry.index.definition, (written or values.select(self._key)).to_table())
            state.give_keys(rows[added], holder, np.arange(len(added)))
        state.settle(rows, UNCHANGED, self._step)
        state.settle(rows[renewed | reopened | inferred | overwritten], CHANGED, self._step)
        state.settle(rows[new], INSERTED, self._step)
        state.expired = len(gone)

    @property
    def _compared(self) -> list[str]:
        return [*self._merge.on, *self._merge.overwrite, *self._merge.history]

    @property
    def _has_own_key(self) -> bool:
        return set(self._key) <= {*self._merge.given, *self._merge.kept}

    @property
    def _open(self) -> Value | None:
        return self._merge.validity.open

    def _with_business_keys(self) -> Ints:
        """The rows that are left once those without one are invalid."""
        rows, on = self._state.pending(), self._merge.on
        blank = hash_rows(self._business_keys(rows).to_table(), on) == 0
        reason = Reason(", ".join(on), "required", "error", "The business key is blank")
        self._state.refuse(rows[blank], reason, self._step)
        return np.delete(rows, blank)

    def _business_keys(self, rows: Ints) -> Frame:
        on = self._merge.on
        given = self._state.read({name: self._step.reads[name] for name in on}, rows)
        return with_defaults(given, {name: value for name, value in self._merge.defaults.items() if name in on})

    def _compare(self, dimension: Dimension, given: Frame, rows: Ints) -> tuple[Frame, Ints, Flags, Flags]:
        """Each row's business key as it is stored, its latest version, and whether it changes each sort of column."""
        merge = self._merge

        def compared(values: Frame) -> tuple[Ints, Flags, Flags]:
            versions = dimension.latest(values.select(merge.on))
            overwritten, moved = (
                dimension.differs(values, versions, each) for each in (merge.overwrite, merge.history)
            )
            return versions, overwritten, moved

        keys, (versions, overwritten, moved) = given.select(merge.on), compared(given)
        if self._table and len(doubtful := np.flatnonzero((versions < 0) | overwritten | moved)):
            target, values = self._table.target, given.select(self._compared).take(doubtful)
            target.check(values, rows[doubtful])
            typed = values.select([name for name in values.names if not target.holds_text(name)])
            values = Frame.of(values.by_name() | self._table.as_stored(typed, rows[doubtful]).by_name(), len(values))
            versions[doubtful], overwritten[doubtful], moved[doubtful] = compared(values)
            keys = Frame(keys.names, [keys[name].with_rows(doubtful, values[name]) for name in keys.names], len(keys))
        return keys, versions, overwritten, moved

    def _refuse_repeats(self, dimension: Dimension, keys: Frame, versions: Ints, rows: Ints) -> None:
        known, new, on = np.flatnonzero(versions >= 0), np.flatnonzero(versions < 0), ", ".join(map(repr, keys.names))
        firsts, by_version = np.empty(len(rows), np.int64), np.empty(len(dimension.rows), np.int64)
        by_version[versions[known[::-1]]] = known[::-1]
        firsts[known], firsts[new] = by_version[versions[known]], new[BusinessKeys(keys.take(new)).find()]
        for at in np.flatnonzero(firsts != np.arange(len(rows)))[:1]:
            raise InvalidInput(
                f"Row {rows[at] + 1} repeats the business key of row {rows[firsts[at]] + 1} ({on}). Send each member "
                "once, or add a `dedupe` step, or `unique` in a `validate` step. Nothing was written."
            )
        for at in known[dimension.ambiguous[dimension.members[versions[known]]]][:1]:
            raise Conflict(
                f"The member of row {rows[at] + 1} has several current versions with its business key ({on}). "
                "End all but one, or say with `valid` which is current. Nothing was written."
            )

    def _gone(self, dimension: Dimension, versions: Ints, force: bool) -> Ints:
        """The current versions of members that no row names. An inferred member has not come yet, so it cannot go."""
        if self._merge.missing != "expire":
            return np.empty(0, np.int64)
        settled = self._business_keys(np.flatnonzero(self._state.steps != NOWHERE))
        named = np.zeros(len(dimension.rows) + 1, np.bool_)
        named[dimension.members[versions[versions >= 0]]] = named[dimension.members_by_key.find(settled)] = True
        members = dimension.current & ~dimension.inferred
        gone = np.flatnonzero(members & ~named[dimension.members])
        if len(settled) and len(gone):
            lacking = self._however_spelt(dimension.rows.select(self._merge.on).take(gone))
            gone = gone[BusinessKeys(self._however_spelt(settled)).find(lacking) < 0]
        if len(gone) and not force:
            self._refuse_ending(len(gone), int(members.sum()))
        return gone

    def _refuse_ending(self, gone: int, members: int) -> None:
        if 2 * gone > members:
            raise Conflict(
                f"The input lacks {gone:,} of the {members:,} current members, so it may be incomplete. "
                "Send all of it or, to end them, set `force`. Nothing was written."
            )
        sources = [own for name in self._merge.on for own in self._step.reads[name]]
        for row in np.flatnonzero(self._state.unknown(sources))[:1]:
            raise Conflict(
                f"Row {row + 1} was settled without the business key that `attach` gives, so its member may be among "
                f"the {gone:,} that would end. Correct or decide the row, put that `attach` before the steps that "
                "settle rows, or set `force`. Nothing was written."
            )

    def _however_spelt(self, keys: Frame) -> Frame:
        """The table cannot be asked what it would store for invalid rows, since it may refuse them."""
        if not (target := self._target):
            return keys
        columns = {
            name: column if target.holds_text(name) else without_spelling(column, self._type(name))
            for name, column in keys.by_name().items()
        }
        return Frame.of(columns, len(keys))

    def _refuse_going_back(self, dimension: Dimension, ended: Ints, returning: Ints) -> None:
        valid = self._merge.validity
        for name, versions, what in (
            (valid.start, np.append(ended, returning), "the start of a version that it would end or follow"),
            (valid.to, returning, "the end of a returning member's last version (is that `valid.open`?)"),
        ):
            if name and len(versions):
                moments = dimension.moments(name, versions)
                as_of = magnitudes(self._as_stored(name, self._stamp(name)).text).values[0]
                if (moments[~np.isnan(moments)] > as_of).any():
                    raise Conflict(f"`as_of` is before {what}. Give a later one. Nothing was written.")

    def _refuse_taken_keys(self, changes: Changes) -> None:
        if self._has_own_key and len(changes.added):
            keys = changes.added.select(self._key)
            table = keys.to_table()
            taken = (self._entry.index.find(table) >= 0) | (first_equal(keys.columns) != np.arange(len(keys)))
            for row in changes.rows[taken | (hash_rows(table, self._key) == 0)][:1]:
                raise Conflict(
                    f"Row {row + 1} would get a key ({', '.join(map(repr, self._key))}) that is blank or another "
                    "row's. Correct it or, for a new version, give a later `as_of`. Nothing was written."
                )

    def _check(self, given: Frame, rows: Ints, whole: Flags, written: Flags) -> None:
        """Only some of the rows that are `written` are so as a `whole`."""
        these = np.flatnonzero(written)
        check_compared(given.take(these).to_table(), self._entry.index.definition.columns, self._limits, rows[these])
        if self._target:
            others = [name for name in given.names if name not in self._compared]
            self._target.check(given.select(others).take(np.flatnonzero(whole)), rows[whole])

    def _new_versions(self, given: Frame, is_first: Flags) -> Frame:
        merge, valid = self._merge, self._merge.validity
        values = self._validity(is_current=True) | {merge.inferred: merge.flags[1]}
        columns = given.by_name() | _constants(values, len(given))
        if valid.start:
            starts = [self._stamp(valid.start), valid.first if "first" in valid.model_fields_set else None]
            has_first = is_first & ("first" in valid.model_fields_set)
            both = stacked([Frame.of({valid.start: constant(start)}, 1) for start in starts])
            columns |= both.gather(has_first.astype(np.int64)).by_name()
        return Frame.of(columns, len(given))

    def _validity(self, is_current: bool) -> dict[str | None, Value | None]:
        valid = self._merge.validity
        end = self._open if is_current or not valid.to else self._stamp(valid.to)
        return {valid.to: end, valid.current: self._merge.flags[not is_current]}

    def _type(self, name: str) -> type | None:
        return python_type(self._kind(name))

    def _kind(self, name: str) -> TypeEngine[Any]:
        return self._target.columns[self._target.spelt(name)]["type"] if self._target else NullType()

    def _stamp(self, name: str) -> Value:
        """`as_of`, as this column takes it."""
        day = self._as_of.date()
        stamps: dict[type | None, Value] = {date: day.isoformat(), int: int(f"{day:%Y%m%d}")}
        # `between` takes a moment without an offset for UTC, where the database would take its session's zone.
        has_zone = getattr(self._kind(name), "timezone", False) and not self._as_of.tzinfo
        return stamps.get(self._type(name), moment_text(self._as_of.replace(tzinfo=UTC) if has_zone else self._as_of))

    def _as_stored(self, name: str | None, value: Value | None) -> Series:
        if not (self._table and name and value is not None):
            return constant(value)
        return self._table.as_stored(Frame.of({name: constant(value)}, 1), np.array([_NO_ROW])).columns[0]


def _constants(values: Mapping[str | None, Value | None], size: int) -> dict[str, Series]:
    return {name: repeated(constant(value), size) for name, value in values.items() if name}
