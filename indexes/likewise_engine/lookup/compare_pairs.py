"""The similarity of pairs of values, outside any table."""

import numpy as np

from likewise_engine.definition import Column, Comparison, Scorer
from likewise_engine.lookup.decide import rounded
from likewise_engine.runtime.arrays import Doubles
from likewise_engine.runtime.jit import kernel
from likewise_engine.runtime.parallel import Progress, in_parts
from likewise_engine.segments.terms import top_weight, word_weight
from likewise_engine.similarity.align import align_rows
from likewise_engine.similarity.rapidfuzz_scorers import pair_scores
from likewise_engine.similarity.word_runs import list_readings
from likewise_engine.similarity.workspace import Works, workspace
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import plan_for
from likewise_engine.text.lexicon import Lexicon, add_traits
from likewise_engine.text.read_rows import Reader, read_row
from likewise_engine.text.tokenise import Rows, length, two_rows


def compare(pairs: Table, scorer: Scorer, progress: Progress | None = None) -> Doubles:
    """How alike each row's two values are; NaN where one is blank. With no table to learn from, all words are rare."""
    plan = plan_for(Comparison(columns=(Column(name="value"),)))
    sides = pairs.renamed(["value", "other"]), pairs.renamed(["other", "value"])
    for side in sides:
        plan.check_lengths(side, 0, len(pairs))
    left, right = (plan.reader(side) for side in sides)
    scores = np.empty(len(pairs))

    def score(start: int, stop: int) -> None:
        if scorer == "auto":
            _align_pairs(left, right, plan.lexicon, start, stop, two_rows(), workspace(), scores)
        else:
            first, second = (plan.texts(side.slice(start, stop), 0) for side in sides)
            filled = np.array([bool(one and other) for one, other in zip(first, second, strict=True)], np.bool_)
            scores[start:stop] = np.where(filled, pair_scores(scorer, first, second), np.nan)

    in_parts(score, len(pairs), 2_000, 20_000, progress)
    _round_all(scores)
    return scores


@kernel
def _align_pairs(
    left: Reader, right: Reader, lexicon: Lexicon, start: int, stop: int, rows: Rows, works: Works, scores: Doubles
) -> None:
    works[0].prefix = False
    for at in range(start, stop):
        read_row(left, at, rows[0])
        read_row(right, at, rows[1])
        for side in range(2):
            row = rows[side]
            for word in range(row.first[1]):
                add_traits(lexicon, row, word)
                row.weight[word] = word_weight(top_weight(1), 1, row.traits[word], length(row, word))
        list_readings(rows[0], 1, lexicon, works[0])
        align_rows(rows[0], rows[1], left.columns, lexicon, works[0], scores[at:])
        if not rows[1].first[1]:
            scores[at] = np.nan


@kernel
def _round_all(scores: Doubles) -> None:
    for at in range(len(scores)):
        scores[at] = rounded(scores[at])
