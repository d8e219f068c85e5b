"""Making, opening and changing stored runs."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from likewise.errors import Conflict, NotFound, trace
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.limits.claims import still_wanted
from likewise.limits.estimates import CELL_OVERHEAD
from likewise.matching.operations import resolve_on
from likewise.options import FuzzyLookup, parse_options
from likewise.reviews.items import Doubtful
from likewise.reviews.queue import Reviews
from likewise.runs.grouped import GroupedFile
from likewise.runs.matched import Matched
from likewise.runs.memo import Memo
from likewise.runs.options import GroupSetup, MatchSetup, NewGroupRun, NewMatchRun, NewRunDecision, RunChange
from likewise.runs.store import DAY, Run, RunDecision, RunStore, no_such_run
from likewise.state.store import Record, new_id
from likewise.tables.frame import Frame
from likewise_engine.errors import InvalidInput, LikewiseError
from likewise_engine.runtime.arrays import Records

log = logging.getLogger("likewise")

Result = Matched | GroupedFile

_IDLE_SECONDS, _SWEEP_SECONDS = 600, 60
_MEMORY_SHARE = 16
"""The rows of the runs in memory take one in so many of the bytes that work may. Their results take about as much."""


class Runs:
    def __init__(self, reviews: Reviews, limits: Limits, weights: Records | None, memory: int) -> None:
        self._reviews, self._catalog, self._limits, self._weights = reviews, reviews.catalog, limits, weights
        self.store = RunStore(self._catalog.store, limits)
        self._memos: dict[str, Memo] = {}
        self._room, self._closed = memory // _MEMORY_SHARE, threading.Event()

    def open(self) -> None:
        threading.Thread(target=self._keep_up, name="runs", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _keep_up(self) -> None:
        while not self._closed.wait(_SWEEP_SECONDS):
            self._trim()
            try:
                with suppress(LikewiseError):
                    self.store.sweep()
            except Exception as error:
                log.error("Expired runs could not be removed: %s", trace(error))

    def _trim(self) -> None:
        """The one that was used last stays whatever its size, unless it is idle."""
        taken = 0
        for id, memo in sorted(self._memos.copy().items(), key=lambda each: -each[1].used):
            if (taken and taken + memo.size > self._room) or memo.used < time.monotonic() - _IDLE_SECONDS:
                self._memos.pop(id, None)
            taken += memo.size

    def match(self, name: str, upload: Upload, new: NewMatchRun, owner: str) -> tuple[Run, Result]:
        entry, setup = self._catalog.get(name), MatchSetup(on=new.on, map=new.map, accept=new.accept)
        _, on = resolve_on(entry.index, FuzzyLookup.model_validate(setup.model_dump()), self._limits)
        rows = upload.read_frame([*on, *(new.map or ())])
        return self._add(self._new(owner, new.title, entry.record, setup, rows, upload), rows, new.queue)

    def group(self, upload: Upload, new: NewGroupRun, owner: str) -> tuple[Run, Result]:
        rows, setup = upload.read_frame(new.names), GroupSetup(**{n: getattr(new, n) for n in GroupSetup.model_fields})
        return self._add(self._new(owner, new.title, None, setup, rows, upload), rows)

    def _new(
        self, owner: str, title: str, of: Record | None, setup: MatchSetup | GroupSetup, rows: Frame, upload: Upload
    ) -> Run:
        self._limits.check("run_bytes", _size(rows), "The file is too large to be stored. ")
        if not len(rows) or not rows.names:
            raise InvalidInput("There is nothing to store. Send at least one row that has a column.")
        name, identity, now = of.name if of else None, of.identity if of else None, time.time()
        return Run(
            new_id(), owner, title, name, identity, setup, len(rows), upload.delimiter, upload.has_header, now, now
        )

    def _add(self, run: Run, rows: Frame, queue: bool = False) -> tuple[Run, Result]:
        """Nothing is stored of a file that cannot be worked on."""
        memo, doubtful = Memo(), []
        memo.size = _size(memo.get("rows", None, lambda: rows))
        result = self._result(run, rows, memo)
        if isinstance(result, Matched):
            matches = result.matches
            doubtful = [Doubtful.of(result.entry, result.queries, result.options, matches)] if queue else []
        self._reviews.check_room(doubtful)
        still_wanted(1, 1)
        with self._reviews.adding(doubtful) as put:
            self.store.add(run, rows, put)
        self._memos[run.id] = memo
        self._trim()
        return run, result

    def get(self, id: str) -> Run:
        run = self.store.get(id)
        if time.time() - run.opened > min(self._limits.run_days / 2, 1) * DAY:
            # A full disk must not keep it from opening.
            with suppress(LikewiseError):
                return self.store.change(id, lambda same: same)
        return run

    def rows(self, run: Run) -> Frame:
        return self._loaded(run)[0]

    def _loaded(self, run: Run) -> tuple[Frame, Memo]:
        memo = self._memos.setdefault(run.id, Memo())
        rows = memo.get("rows", None, lambda: self.store.rows(run))
        if not memo.size:
            memo.size = _size(rows)
            self._trim()
        return rows, memo

    def result(self, run: Run) -> Result:
        return self._result(run, *self._loaded(run))

    def _result(self, run: Run, rows: Frame, memo: Memo) -> Result:
        catalog = self._catalog
        if isinstance(run.options, GroupSetup):
            return GroupedFile(run, rows, self._limits, self._weights, memo)
        assert run.name
        if catalog.store.shared:
            catalog.catch_up(run.name)
        if (entry := catalog.get(run.name)).record.identity != run.identity:
            raise no_such_run()
        return Matched(run, rows, entry, catalog.decisions, self._limits, memo)

    def change(self, run: Run, change: RunChange) -> Run:
        """Options that cannot be worked with are not stored."""

        def changed(old: Run) -> Run:
            values = old.options.model_dump() | change.model_dump(exclude_unset=True)
            return replace(old, options=parse_options(type(old.options), values=values))

        if isinstance(result := self.result(changed(run)), Matched):
            _ = result.matches
        return self.store.change(run.id, changed)

    def decide(self, run: Run, new: Sequence[NewRunDecision]) -> tuple[list[RunDecision], int]:
        """Gives these as they are stored, and how many the run has."""
        if run.name:
            raise Conflict(f"This file is matched, not grouped. Send its decisions to the index {run.name!r}.")
        if (highest := max((row for each in new for row in each.rows), default=0)) > run.size:
            raise InvalidInput(f"There is no row {highest:,}. The file has {run.size:,}, numbered from 1.")
        made: list[RunDecision] = []

        def decided(old: Run) -> Run:
            decisions, last = list(old.decisions), old.last_decision
            known = {each.retry_key: each for each in decisions}
            for each in new:
                if not each.retry_key or not (decision := known.get(each.retry_key)):
                    decisions.append(decision := RunDecision(last := last + 1, **dict(each)))
                    known[each.retry_key] = decision
                made.append(decision)
            self._limits.check("option_values", sum(len(each.together or each.apart or ()) for each in decisions))
            return replace(old, decisions=tuple(decisions), last_decision=last)

        return made, len(self.store.change(run.id, decided).decisions)

    def take_back(self, run: Run, decision: int) -> None:
        def without(old: Run) -> Run:
            kept = tuple(each for each in old.decisions if each.id != decision)
            if len(kept) == len(old.decisions):
                raise NotFound("The run has no such decision. Its status lists their ids.")
            return replace(old, decisions=kept)

        self.store.change(run.id, without)

    def delete(self, run: Run) -> None:
        self.store.delete([run.id])
        self._memos.pop(run.id, None)


def _size(rows: Frame) -> int:
    return rows.text_bytes + CELL_OVERHEAD * len(rows) * len(rows.names)
