"""A stored file's groups, with the corrections that people have made."""

from dataclasses import dataclass

import numpy as np

from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise.matching.grouping import find_groups
from likewise.matching.reference import check_compared, key_table
from likewise.matching.results import Grouped
from likewise.matching.survival import rules_for, surviving
from likewise.options import GroupOptions, ranking_columns
from likewise.runs.memo import Memo
from likewise.runs.options import GroupSetup
from likewise.runs.store import Run
from likewise.tables.column_names import find_name, locate, pick
from likewise.tables.frame import Frame
from likewise_engine.errors import UnknownColumn
from likewise_engine.grouping.constraints import latest_holding
from likewise_engine.grouping.group import Groups
from likewise_engine.grouping.survivorship import surviving_rows
from likewise_engine.runtime.arrays import Doubles, Ints, Records


@dataclass(frozen=True)
class Members:
    """Each group's rows, the representative first. Groups are in the order of their representatives."""

    rows: Ints
    starts: Ints
    sizes: Ints
    confidence: Doubles
    """The least of each group's members."""

    @classmethod
    def of(cls, groups: Groups) -> "Members":
        is_member = groups.representative != np.arange(len(groups.representative))
        rows = np.argsort(2 * groups.representative + is_member, kind="stable")
        starts = np.flatnonzero(~is_member[rows])
        return cls(
            rows, starts, np.diff(starts, append=len(rows)), np.minimum.reduceat(groups.confidence[rows], starts)
        )

    @property
    def representatives(self) -> Ints:
        return self.rows[self.starts]


class GroupedFile:
    def __init__(self, run: Run, rows: Frame, limits: Limits, weights: Records | None, memo: Memo) -> None:
        setup, decisions = run.options, run.decisions
        assert isinstance(setup, GroupSetup)
        self.rows, self.setup, self._limits = rows, setup, limits
        self._rules, ranking = rules_for(setup.survive, rows.names), ranking_columns(setup.survive)
        self._survival_inputs: dict[str, tuple[str, ...]] = {}
        for name in (*self._rules, *ranking):
            if (own := find_name(name, rows.names)) is None:
                raise UnknownColumn(name, rows.names, "`survive` cannot be applied: the input")
            self._survival_inputs[name] = (own,)
        options = GroupOptions.model_validate(setup.model_dump(exclude={"survive"}))

        def group() -> tuple[Groups, Members]:
            found = locate(rows, options.names, options.names, None, run.has_header)
            compared = pick(rows, found).select(options.names)
            check_compared(compared, options.columns, limits)
            said = [(bool(each.together), [n - 1 for n in each.together or each.apart or ()]) for each in decisions]
            groups = find_groups(compared, options, still_wanted, weights, *latest_holding(said))
            return groups, Members.of(groups)

        def survive() -> dict[str, Ints]:
            need("work", 2 * rows.text_bytes, more=True)
            values = pick(rows, self._survival_inputs)
            return dict(surviving_rows(values, self._rules, self.groups, self.members.representatives))

        self.groups, self.members = memo.get("groups", (options, tuple(decisions)), group)
        self._survivors = memo.get("survivors", (setup, tuple(decisions)), survive)

    def clean(self, groups: Ints) -> Frame:
        """One row for each of these groups, with all of the file's columns."""
        own = self.members.representatives
        taken = zip(self.rows.names, self.rows.columns, strict=True)
        return Frame.of({name: each.take(self._survivors.get(name, own)[groups]) for name, each in taken}, len(groups))

    def result(self, shown: Ints) -> Grouped:
        """What grouping the file answers for these rows."""
        clean = surviving(pick(self.rows, self._survival_inputs), self._rules, self.groups, self._limits, shown)
        return Grouped(self.rows, key_table(np.arange(1, len(self.rows) + 1)), self.groups, shown, clean)
