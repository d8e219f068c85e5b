"""Learning from an index's decisions. The same rows and decisions always teach the same."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from likewise.matching.apply_decisions import verdicts_on
from likewise.matching.decision_inputs import Input
from likewise.matching.decisions import Decision, Verdicts
from likewise.tables.spellings import as_stored
from likewise_engine.definition import FuzzyOptions
from likewise_engine.index import Index
from likewise_engine.lookup.correction import Correction
from likewise_engine.lookup.decided_lists import Answer, Decided
from likewise_engine.lookup.fit_correction import learn
from likewise_engine.lookup.shapes import Spread
from likewise_engine.tables.table import Table

_MOST_DECISIONS, _MOST_CELLS = 1000, 4000
"""So many of the latest decisions are learnt from. More would teach little more, and take much time and memory."""


def learn_from(index: Index, verdicts: Verdicts, decisions: Iterable[Decision]) -> Correction | None:
    """`decisions` are those of the verdicts, the latest first."""
    names = index.definition.names
    # The others were made for exact lookups in further columns, or on values that are no longer compared.
    usable = (each for each in decisions if each.row and set(each.row) <= set(names))
    latest = list(islice(usable, min(_MOST_DECISIONS, _MOST_CELLS // len(names))))[::-1]
    return learn(index, list(_by_shape(index, verdicts, latest))) if latest and len(index) else None


def _by_shape(index: Index, verdicts: Verdicts, decisions: list[Decision]) -> Iterator[Decided]:
    names = index.definition.names
    exact = [column.name for column in index.definition.columns if column.match == "exact"]
    shapes: dict[tuple[tuple[str, ...], Spread], dict[Input, Decision]] = {}
    for decision, given in zip(decisions, verdicts.inputs([each.row for each in decisions]), strict=True):
        on = tuple(name for name in names if name in (decision.on or names))
        if set(on) - set(exact) and not any(name in exact for shared in decision.spread for name in shared):
            shapes.setdefault((on, decision.spread), {})[given] = decision
    for (on, spread), inputs in sorted(shapes.items()):
        queries = Table.from_rows([inputs[given].row for given in sorted(inputs, key=sorted)], on)
        # What has become doubtful again, as its row is gone or is somebody else, teaches nothing.
        found = [each for each in verdicts_on(verdicts, index, queries, on, FuzzyOptions()) if each.is_clear]
        if found:
            queries = queries.take(np.array([each.inputs[0] for each in found]))
            answers = [Answer(each.chosen, each.rejected, each.floor) for each in found]
            yield Decided(as_stored(index, queries, [name for name in exact if name in on]), spread, answers)
