"""Labelled sets, run through the engine's own search and turned into lists of candidates to learn from."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from likewise_engine.definition import Comparison, Definition
from likewise_engine.grouping.find_pairs import find_pairs
from likewise_engine.grouping.self_join import Batch
from likewise_engine.index import Index
from likewise_engine.model.candidate_features import LEADS, STANDING, Standing, fill_standing
from likewise_engine.model.network import settings_of
from likewise_engine.retrieval.budgets import effort_for
from likewise_engine.retrieval.search import Request, Rivals, search
from likewise_engine.runtime.arrays import Flags, Floats, Ints, Records
from likewise_engine.runtime.jit import for_python
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.similarity.pair_features import Cell
from likewise_engine.tables.table import Table
from training.labelled import Clusters, Lookups

STEPS = 100
"""Evidence is kept in hundredths, so that all of it fits in memory."""

_fill_standing = for_python(fill_standing)
_KEPT_RIVALS, _KEPT_CELLS = 9, 24
"""Weaker wrong candidates teach little and would take most of the time."""
_MOST_FORMS, _MOST_PAIRS = 2_500, 9_000


class Examples(NamedTuple):
    """Lists of candidates, of which at most one is right, one after the other.

    List `i` has sizes[i] candidates, and candidate `j` has widths[j] cells: one for each column that its input fills.
    """

    sizes: Ints
    widths: Ints
    standing: Floats
    copies: Floats
    targets: Floats
    evidence: NDArray[np.int8]
    columns: Ints
    """For each cell, its row in `settings`."""
    settings: Floats


def _standing(found: Rivals) -> Floats:
    standing, shares = np.empty((len(found.items), STANDING), np.float32), np.ones(found.evidence.shape[1], np.float32)
    _fill_standing(found.offsets, found.scored, found.evidence, shares, np.empty(0, np.uint64), standing)
    return standing


def _part(sizes: Ints, evidence: Floats, *others: NDArray[np.generic]) -> tuple[NDArray[np.generic], ...]:
    filled = evidence[:, :, Cell.INPUT_BLANK] == 0
    cells = np.round(evidence[filled] * STEPS).clip(-127, 127).astype(np.int8)
    return (
        sizes[sizes > 0],
        filled.sum(axis=1),
        *(each.astype(np.float32) for each in others),
        cells,
        np.nonzero(filled)[1],
    )


def _join(parts: Sequence[Sequence[NDArray[np.generic]]], settings: Floats) -> Examples:
    return Examples._make([*map(np.concatenate, zip(*parts, strict=True)), settings])


def lookup_examples(labelled: Lookups) -> Examples:
    definition = Definition.model_validate({"key": ["id"], "columns": labelled.reference.column_names[1:]})
    index, queries = Index.build(definition, Table.from_arrow(labelled.reference)), Table.from_arrow(labelled.queries)
    main, plan, parts = index.segments[0], index.plan, []
    truth = labelled.asked << 32 | main.form_of[labelled.found]
    request = Request(effort_for(len(main.forms.alive), len(plan.names), False), index.profile.learnt)
    segments, most = (
        tuple(segment.forms for segment in index.segments),
        min(_KEPT_RIVALS, max(_KEPT_CELLS // len(plan.names), 4)),
    )
    for start, found in search(plan, segments, plan.reader(queries), request, 0, len(queries)):
        inputs, forms = np.repeat(np.arange(len(found.scored)), found.scored), found.items >> LEVEL_BITS
        right, standing = np.isin((start + inputs) << 32 | forms, truth), _standing(found)
        order = np.lexsort((-standing[:, :LEADS].sum(axis=1), inputs))
        ranks = np.arange(len(order)) - found.offsets[inputs]
        kept = order[(ranks < most) | right[order]]
        targets = right / np.maximum(np.bincount(inputs, right, len(found.scored)), 1)[inputs]
        copies = main.forms.alive[forms[kept]]
        parts.append(_part(np.bincount(inputs[kept]), found.evidence[kept], standing[kept], copies, targets[kept]))
    return _join(parts, settings_of(index.profile, plan.columns))


def group_examples(labelled: Clusters, weights: Records | None, rng: np.random.Generator) -> Iterator[Examples]:
    """The pairs as they are first judged and then, if there are `weights` for that, as they are judged again.

    Rows of a negative entity are there only to surround the others.
    """
    rows, entities = labelled
    batch = Batch(Table.from_arrow(rows), Comparison.model_validate({"columns": rows.column_names[1:]}), weights)
    # Forms are in no order, so the first ones are a fair sample.
    own = (entities[batch.firsts] >= 0) & (np.cumsum(entities[batch.firsts] >= 0) <= _MOST_FORMS)
    repeated = np.flatnonzero(own & (batch.forms.alive > 1))
    if weights is None:
        searched = batch.rivals((np.flatnonzero(own), np.full(np.count_nonzero(own), -1)), searched=True)
        yield _pair_examples(batch, entities, own, chain(searched, batch.rivals((repeated, repeated))), False, rng)
        return
    pairs, agreement = find_pairs(batch, None)
    batch.learn(pairs, agreement)
    partners = pairs.left[own[pairs.left]], pairs.right[own[pairs.left]]
    for learnt in (False, True):
        runs = chain(batch.rivals(partners, learnt=learnt), batch.rivals((repeated, repeated), learnt=learnt))
        yield _pair_examples(batch, entities, own, runs, learnt, rng)


def _pair_examples(
    batch: Batch,
    entities: Ints,
    own: Flags,
    runs: Iterator[tuple[Ints, Rivals]],
    learnt: bool,
    rng: np.random.Generator,
) -> Examples:
    """Each pair is a list of its own. Its target is the share of its rows' pairs that are one entity."""
    copies, parts = batch.forms.alive, []
    for forms, found in runs:
        left, right = np.repeat(forms, found.scored), found.items >> LEVEL_BITS
        standing, targets = _standing(found), np.zeros(len(left))
        for _ in range(8):
            mine = rng.integers(copies[left])
            theirs = (mine + 1 + rng.integers(np.maximum(copies[right] - (left == right), 1))) % copies[right]
            pair = batch.members[batch.bounds[left] + mine], batch.members[batch.bounds[right] + theirs]
            targets += (entities[pair[0]] == entities[pair[1]]) / 8
        # Most pairs are plainly unlike. Thinning them by their looks, and not by their label, keeps the odds true.
        alike = np.maximum(standing[:, Standing.SIMILARITY], standing[:, Standing.COSINE])
        share = np.clip(2 * alike, 0.3, 1) ** 3 * min(_MOST_PAIRS / (6 * np.count_nonzero(own)), 1)
        kept = rng.random(len(left)) < share
        ones = np.ones(np.count_nonzero(kept), np.int64)
        parts.append(_part(ones, found.evidence[kept], standing[kept], ones, targets[kept]))
    view = batch.learnt if learnt else batch.plain
    return _join(parts, settings_of(view.profile, view.columns))
