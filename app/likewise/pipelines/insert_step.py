"""The step `insert`, which adds a new member once, however often and however many runs bring it.

Runs do their lookups side by side, and take a lock only to insert. With it, a run first looks its new rows up
again if the index has changed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.catalog.entry import Entry
from likewise.catalog.same_rows import same_rows
from likewise.limits.caps import Limits
from likewise.matching.apply_decisions import apply, offer, verdicts_on
from likewise.matching.decision_inputs import Normaliser
from likewise.matching.operations import find_matches
from likewise.matching.reference import check_compared, key_table
from likewise.pipelines.cleaning import caseless, checksums, constant, first_equal, trimmed, with_defaults
from likewise.pipelines.plan import Planned, check_not_redefined, shared_columns
from likewise.pipelines.read_steps import look_up
from likewise.pipelines.run_state import DUPLICATE, INSERTED, MATCH, NOWHERE, REVIEW, Consulted, Reason, RunState
from likewise.pipelines.steps import Dedupe, ExactStep, FuzzyStep, Group, Insert, Validate
from likewise.pipelines.storage import PipelineStore
from likewise.pipelines.transaction import Transaction
from likewise.sources.locked_table import LockedTable
from likewise.state.receipts import Attempt, Receipt
from likewise.tables.column_names import fold, input_names
from likewise.tables.frame import STRING, Frame, Series
from likewise.tables.spellings import as_stored
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Flags, Hashes, Ints, among
from likewise_engine.runtime.parallel import Progress
from likewise_engine.tables.keys import hash_rows
from likewise_engine.tables.table import Table


@dataclass(frozen=True)
class _Guard:
    """An earlier lookup that would find an inserted row again."""

    step: Planned
    action: ExactStep | FuzzyStep
    columns: list[str]


class Insertion:
    def __init__(
        self,
        state: RunState,
        step: Planned,
        consulted: Mapping[int, Consulted],
        store: PipelineStore,
        limits: Limits,
        progress: Progress | None,
    ) -> None:
        """`consulted` has each lookup's answer, by its step."""
        assert isinstance(step.action, Insert)
        self._state, self._step, self._action, self._consulted = state, step, step.action, dict(consulted)
        self._store, self._limits, self._progress = store, limits, progress
        self._entry = state.plan.entries[step.action.index]
        self._definition, self._key = self._entry.record.definition, self._entry.index.definition.key
        self._merging = [each for each in state.plan.steps if isinstance(each.action, Dedupe | Group)]
        self._guards = [
            _Guard(lookup, lookup.action, columns)
            for lookup in state.plan.lookups_on(step.action.index)
            if isinstance(lookup.action, ExactStep | FuzzyStep)
            and (columns := shared_columns(lookup, step, self._entry.index))
        ]
        self._fuzzy = [guard for guard in self._guards if isinstance(guard.action, FuzzyStep)]

    def run(self, transaction: Transaction | None, attempt: Attempt | None = None) -> None:
        """Without a transaction, it is a dry run."""
        state, target = self._state, self._state.plan.target
        if not len(state.pending()):
            return
        if transaction is None:
            rows, values = self._choose(self._entry)
            if target:
                target.check(values, rows, [target.spelt(name) for name in self._from_attached])
            if set(self._key) <= set(values.names):
                keyed = hash_rows(keys := values.select(self._key).to_table(), self._key) != 0
                state.give_keys(rows[keyed], self._index_of(keys.take(np.flatnonzero(keyed))), np.arange(keyed.sum()))
            state.settle(rows, INSERTED, self._step)
            return
        name = self._action.index
        rows, values = self._choose(transaction.entry(name))
        if not len(rows):
            return
        if target:
            stored = self._into_table(transaction.table(target), values, rows)
            transaction.inserted(name, stored.rows())
        else:
            stored = self._index_of(transaction.push(name, values.to_table()))
        self._remember(rows)
        state.give_keys(rows, stored, np.arange(len(rows)))
        state.settle(rows, INSERTED, self._step)
        if attempt:
            attempt.keep(Receipt.of(name, stored, stored.rows(), rows.tolist()))

    @property
    def _from_attached(self) -> list[str]:
        """The columns that a dry run may lack keys for."""
        made = {fold(name) for step in self._state.plan.steps if step.attached for name in step.makes}
        return [column for column, names in self._step.reads.items() if made.intersection(map(fold, names))]

    def repeat(self, receipt: Receipt) -> bool:
        """Settle the rows as an earlier attempt did, whose rows the plan's index lacks. False if others are new now."""
        rows, keys = self._choose(self._entry)[0], receipt.written_keys()
        written = rows if receipt.positions is None else np.array(receipt.positions, np.int64)
        if len(written) != len(keys) or not np.isin(rows, written).all():
            return False
        self._state.give_keys(rows, self._index_of(keys), np.searchsorted(written, rows))
        self._state.settle(rows, INSERTED, self._step)
        return True

    def _into_table(self, locked: LockedTable, values: Frame, rows: Ints) -> Index:
        """Gives the new rows as the index will have them, in order."""
        locked.target.check(values, rows)
        self._limits.check("index_rows", len(self._entry.index) + len(rows))
        stored = self._index_of(locked.insert(values, rows, self._definition.named, self._key))
        if not (found := np.any([self._finds(guard, stored, rows, True) for guard in self._guards], axis=0)).all():
            raise InvalidInput(
                f"The database would store row {rows[found.argmin()] + 1} in a form that no lookup finds again, as it "
                "does with 007 in a column of integers. Send values as they are stored, and give `defaults` for "
                "what `where` asks. Nothing was inserted."
            )
        return stored

    def _choose(self, entry: Entry) -> tuple[Ints, Frame]:
        """Settle the rows that are not to be inserted into this index. Gives the others, and their values."""
        self._catch_up(entry)
        self._refuse_unfindable()
        # Had two rows come in two runs, each of these lookups would have stopped the second.
        for guard in self._guards:
            if guard.action.on_review != "continue":
                self._merge_equal([guard], blanks_too=False)
        self._merge_equal(self._guards, blanks_too=True)
        self._refuse_bad_keys()
        if self._progress:
            # The last chance to cancel.
            self._progress(1, 2)
        rows = self._state.pending()
        return rows, self._values(rows)

    def _catch_up(self, entry: Entry) -> None:
        check_not_redefined(self._entry, entry)
        lookups = self._state.plan.lookups_on(self._action.index)
        if len(entry.index) and any(self._consulted[lookup.at].index is not entry.index for lookup in lookups):
            for lookup in lookups:
                assert isinstance(lookup.action, ExactStep | FuzzyStep)
                self._consulted[lookup.at] = look_up(
                    self._state, lookup, lookup.action, entry.index, self._limits, None
                )
            self.recall()
        self._entry = entry

    def _values(self, rows: Ints) -> Frame:
        return with_defaults(self._state.read(self._step.reads, rows), self._action.defaults)

    def _index_of(self, rows: Table) -> Index:
        return Index.build(self._entry.index.definition, rows, self._entry.index.weights)

    def _finds(self, guard: _Guard, index: Index, rows: Ints, are_stored: bool = False) -> Flags:
        queries = self._state.read(guard.step.reads, rows).to_table()
        # A table's defaults may fill what `where` asks for, so that can only be tried on the stored rows.
        where = guard.action.where if are_stored or not self._state.plan.target else None
        plain: dict[str, object] = {"limit": 1, "between": None, "where": where}
        plain |= {"exhaustive": False, "explain": False} if isinstance(guard.action, FuzzyStep) else {}
        return (
            np.diff(find_matches(index, None, queries, guard.action.model_copy(update=plain), self._limits).offsets) > 0
        )

    def _refuse_unfindable(self) -> None:
        """A row is inserted only if some lookup has no row like it now, and would have one afterwards."""
        state, rows = self._state, self._state.pending()
        values = self._values(rows).to_table()
        check_compared(values, self._definition.columns, self._limits, rows)
        # Trying the lookups is the one way to know all that they take for blank.
        numbers = key_table(np.arange(len(rows))).renamed(["\0"])
        trial = Index.build(
            self._entry.index.definition.model_copy(update={"key": ("\0",), "entity": None}),
            numbers.beside(values),
            self._entry.index.weights,
        )
        self._look_past_filters(rows)
        there = [self._is_there(guard, rows) for guard in self._guards]
        new = np.zeros(len(rows), np.bool_)
        for guard, known in zip(self._guards, there, strict=True):
            untried = np.flatnonzero(~new & ~known)
            new[untried] = self._finds(guard, trial, rows[untried])
        left = ~new
        for guard, known in zip(self._guards, there, strict=True):
            consulted = self._consulted[guard.step.at]
            state.give_candidates(consulted, np.searchsorted(consulted.rows, rows[left & known]))
            state.settle(rows[left & known], REVIEW, self._step)
            left &= ~known
        columns = ", ".join(dict.fromkeys(name for guard in self._guards for name in guard.columns))
        state.refuse(rows[left], Reason(columns, "blank", "error", "No lookup could find it again"), self._step)

    def _look_past_filters(self, rows: Ints) -> None:
        """A rejection also hides rows that no person has seen, and those may be what an earlier run inserted.

        So does `between`, and a member that has no version for the row's date is no new member.
        """
        verdicts, index = self._state.plan.verdicts[self._action.index], self._entry.index
        for guard in self._guards:
            queries, action = self._state.queries(guard.step, rows), guard.action.model_copy(update={"between": None})
            if guard.action.between or (verdicts and verdicts.find(queries, list(guard.step.reads))):
                matches = find_matches(index, None, queries, action, self._limits)
                matches = apply(verdicts, index, queries, action, matches, named_only=True) if verdicts else matches
                self._consulted[guard.step.at] = Consulted(index, matches, rows)

    def _is_there(self, guard: _Guard, rows: Ints) -> Flags:
        """Rows already in the index that an earlier step did not accept. Inserting them would duplicate them."""
        consulted = self._consulted[guard.step.at]
        matches, places = consulted.matches, np.searchsorted(consulted.rows, rows)
        there: Flags = matches.offsets[places + 1] > matches.offsets[places]
        best = matches.offsets[places[there]]
        if isinstance(guard.action, FuzzyStep):
            scores = matches.column_similarity[best][:, [matches.columns.index(name) for name in guard.columns]]
            there[there.copy()] = (scores == 1).any(axis=1) & ~(scores < 1).any(axis=1)
        elif not guard.action.ignore_case:
            asked = self._state.read(guard.step.reads, rows[there]).to_table()
            stored = consulted.index.take(matches.rows[best], guard.columns)
            there[there.copy()] = _as_written(asked) == _as_written(stored)
        return there

    def _merge_equal(self, guards: Sequence[_Guard], blanks_too: bool) -> None:
        """Rows that are equal in all that these lookups read are inserted once."""
        state, rows = self._state, self._state.pending()
        # Of equal rows, one whose key will do is the original.
        order = np.argsort(np.logical_or(*self._bad_keys(rows)), kind="stable")
        values = [column.take(order) for guard in guards for column in self._as_compared(guard, rows)]
        rows = rows[order]
        originals = rows[first_equal(values, blanks_too=blanks_too)]
        state.similarity[rows[state.settle_duplicates(rows, originals, self._step)]] = 1

    def _as_compared(self, guard: _Guard, rows: Ints) -> Sequence[Series]:
        """Without the differences that the lookup ignores."""
        values = self._state.read(guard.step.reads, rows)
        if isinstance(guard.action, ExactStep):
            return list(map(caseless, values.columns)) if guard.action.ignore_case else values.columns
        table, normaliser = values.to_table(), Normaliser(self._entry.index.definition)
        return [Series.of(pa.array(normaliser.texts(table, name), STRING)) for name in table.names]

    def _bad_keys(self, rows: Ints) -> tuple[Flags, Flags]:
        """Whose key is blank, and whose is taken by a stored row or an earlier one of these."""
        values, target, none = self._values(rows), self._state.plan.target, np.zeros(len(rows), np.bool_)
        if not set(self._key) <= set(values.names):
            return none, none
        keys = values.select(self._key)
        table = keys.to_table()
        blank = none if target and all(map(target.generates, self._key)) else hash_rows(table, self._key) == 0
        stored = self._entry.index.find(as_stored(self._entry.index, table, self._key)) >= 0
        return blank, stored | (first_equal(keys.columns) != np.arange(len(rows)))

    def _refuse_bad_keys(self) -> None:
        """An insert never replaces a row."""
        state, rows, label = self._state, self._state.pending(), ", ".join(self._key)
        blank, taken = self._bad_keys(rows)
        state.refuse(rows[blank], Reason(label, "required", "error", "The key is blank"), self._step)
        state.refuse(rows[taken], Reason(label, "unique", "error", "Another row has this key"), self._step)

    def _fingerprints(self, rows: Ints) -> Ints:
        state = self._state
        read = (input_names(step.reads) for step in state.plan.steps if not isinstance(step.action, Validate))
        names = sorted({state.names[name] for each in read for name in each}, key=fold)
        # What other rules for duplicates have found does not count.
        rules = [step.action.model_dump_json(exclude_unset=True) for step in self._merging]
        seed = checksums([constant("".join(rules))])[0]
        hashes: Hashes = checksums([trimmed(state.given[name].take(rows)) for name in names]) ^ seed
        return hashes.view(np.int64)

    def _remember(self, inserted: Ints) -> None:
        """What a repeated run could not work out again, once the inserted rows are each other's rivals."""
        state, roots = self._state, self._state.roots()
        repeats = np.flatnonzero((state.outcomes == DUPLICATE) & np.isin(roots, inserted) & bool(self._merging))
        pairs = np.column_stack([self._fingerprints(repeats), self._fingerprints(roots[repeats])])
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        if self._fuzzy and len(inserted) > 1:
            # An inserted row is its own original.
            pairs = np.concatenate([pairs, self._fingerprints(inserted).repeat(2).reshape(-1, 2)])
        self._store.remember(self._entry.record.identity, pairs)

    def recall(self) -> None:
        """Rows that an earlier run inserted, or took for duplicates of those, get the same keys again."""
        if not (self._merging or self._fuzzy):
            return
        state = self._state
        looked_up = np.isin(state.steps, [step.at for step in state.plan.lookups_on(self._action.index)])
        is_open = (state.outcomes == REVIEW) | ((state.similarity < 1) & bool(self._merging))
        is_duplicate = (state.outcomes == DUPLICATE) & bool(self._merging)
        rows = np.flatnonzero((state.steps == NOWHERE) | is_duplicate | (looked_up & is_open))
        own = self._fingerprints(rows)
        if len(rows) and (known := self._store.recall(self._entry.record.identity, own)):
            were_inserted = among(own, np.array([each for each in known if known[each] == each], np.int64))
            self._recall_inserted(rows[were_inserted])
            were_duplicates = among(own, np.array(list(known), np.int64)) & ~were_inserted
            # This run's duplicates come last, since their originals may get their keys first.
            for these in (were_duplicates & ~is_duplicate[rows], were_duplicates & is_duplicate[rows]):
                self._recall_duplicates(rows[these], [known[each] for each in own[these].tolist()])

    def _recall_inserted(self, rows: Ints) -> None:
        """One that a lookup has doubts about is the index's only equal row, unless a person has decided about it."""
        state, verdicts = self._state, self._state.plan.verdicts[self._action.index]
        for guard in self._fuzzy:
            index, own = self._consulted[guard.step.at].index, rows[state.steps[rows] == guard.step.at]
            own = own[state.outcomes[own] == REVIEW]
            decided = verdicts and verdicts_on(
                verdicts, index, state.queries(guard.step, own), list(guard.step.reads), guard.action
            )
            own = np.delete(own, [at for verdict in decided or () for at in verdict.inputs])
            if len(own):
                values = self._values(own).to_table().select(guard.columns)
                found, counts = same_rows(values, index.rows(), once=False)
                own, found = own[counts == 1], found[counts == 1]
            if len(own):
                plain = guard.action.model_copy(update={"explain": False})
                matches = offer(index, found.tolist(), plain, True, state.queries(guard.step, own))
                state.give_keys(own, index, state.give_candidates(Consulted(index, matches, own), np.arange(len(own))))
                state.settle(own, MATCH, guard.step)

    def _recall_duplicates(self, rows: Ints, fingerprints: list[int]) -> None:
        """Left to the steps, they might be new, doubtful, or taken for a row that was inserted with their original."""
        if not len(rows):
            return
        state, roots = self._state, self._state.roots()
        found = np.flatnonzero(np.isin(state.outcomes[roots], (MATCH, REVIEW)) & ~np.isin(roots, rows))
        theirs = self._fingerprints(found)
        wanted = among(theirs, np.array(fingerprints, np.int64))
        firsts = dict(zip(theirs[wanted][::-1].tolist(), found[wanted][::-1].tolist(), strict=True))
        originals = np.array([firsts.get(each, row) for each, row in zip(fingerprints, rows, strict=True)], np.int64)
        originals = roots[originals]
        key, own_key = state.key_rows[originals], state.key_rows[roots[rows]]
        stays = (originals == roots[rows]) | ((own_key != NOWHERE) & ((key == NOWHERE) | (key == own_key)))
        rows, originals = rows[~stays], originals[~stays]
        repeats = rows[state.settle_duplicates(rows, state.within_sides(rows, originals), self._step)]
        state.answered_by[repeats], state.similarity[repeats], state.confidence[repeats] = NOWHERE, np.nan, np.nan


def _as_written(rows: Table) -> Ints:
    """Equal for rows that an exact lookup has found equal, unless their case differs."""
    letters = [Series.of(pc.replace_substring_regex(text, r"\PL+", "")) for text in rows.to_arrow().columns]
    return checksums(letters).view(np.int64)
