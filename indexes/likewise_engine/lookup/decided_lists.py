"""Inputs that people have decided, run through the search again and turned into lists of rivals to learn from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from likewise_engine.index import Index
from likewise_engine.lookup.correction import doubts_among
from likewise_engine.lookup.decide import pass_all
from likewise_engine.lookup.fuzzy import Lookup, entities_of
from likewise_engine.lookup.shapes import Spread
from likewise_engine.retrieval.search import Request, Rivals, search
from likewise_engine.runtime.arrays import Doubles, Flags, Floats, Hashes, Ints
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.tables.table import Table
from likewise_engine.text.read_rows import Reader

_MOST_RIVALS = 6
"""Weaker ones teach little, and would take most of the time."""


class Answer(NamedTuple):
    """What people have said of an input, in rows of the index."""

    chosen: int
    """-1 if they have only rejected some."""
    rejected: Sequence[int]
    floor: float
    """Every less similar row is rejected too."""


class Decided(NamedTuple):
    """Inputs of one shape, each with its answer."""

    queries: Table
    spread: Spread
    answers: Sequence[Answer]


class DecidedList(NamedTuple):
    """An input's doubtful rivals. One of those that are `possible` is right or, if `may_be_none`, none is."""

    input: tuple[int, int]
    is_confirmed: bool
    is_imagined: bool
    """It is how a confirmed input would fare if the index lacked its row."""
    may_be_none: bool
    possible: Flags
    odds: Doubles
    """Of each form's rows together."""
    general: Doubles
    evidence: Floats
    words: list[Hashes]
    filled: Flags
    """In which columns the input has a value."""


class _Run(NamedTuple):
    lookup: Lookup
    reader: Reader
    shape: int
    start: int
    answers: Sequence[Answer]


def decided_lists(index: Index, decided: Sequence[Decided]) -> Iterator[DecidedList]:
    """Inputs of which the network is sure have none, and nor have those that a row equals."""
    for shape, (queries, spread, answers) in enumerate(decided):
        lookup = Lookup(index, queries.names, spread)
        reader, request = lookup.reader(index.plan, queries), Request(lookup.effort, lookup.profile.learnt)
        for start, found in search(index.plan, lookup.forms, reader, request, 0, len(queries)):
            run = _Run(lookup, reader, shape, start, answers[start : start + len(found.scored)])
            chosen = _named(index, found, [[each.chosen] * (each.chosen >= 0) for each in run.answers])
            rejected = _named(index, found, [each.rejected for each in run.answers])
            doubtful = {each.input: each for each in _lists(index, run, found, chosen, rejected, is_imagined=False)}
            yield from doubtful.values()
            rest, nothing = _without(found, chosen), np.zeros(np.count_nonzero(~chosen), np.bool_)
            for imagined in _lists(index, run, rest, nothing, nothing, is_imagined=True):
                if (real := doubtful.get(imagined.input)) and not real.may_be_none:
                    yield imagined


def _named(index: Index, found: Rivals, named: Sequence[Sequence[int]]) -> Flags:
    """Which rivals have one of their input's named rows, or an alias of one."""
    rows = np.array([row for own in named for row in own], np.int64)
    levels, items = np.searchsorted(index.bases[1:-1], rows, side="right"), np.empty(len(rows), np.int64)
    for level, segment in enumerate(index.segments):
        forms = segment.form_of[rows[levels == level] - index.bases[level]].astype(np.int64)
        items[levels == level] = forms << LEVEL_BITS | level
    things, rivals = _things(index, items), _things(index, found.items)
    own = np.split(things, np.cumsum([len(each) for each in named[:-1]], dtype=np.int64))
    return np.concatenate(list(map(np.isin, np.split(rivals, found.offsets[1:-1]), own)))


def _things(index: Index, items: Ints) -> Hashes:
    """The same for aliases, and otherwise each form's own."""
    entities, own = entities_of(index, items), ~items.astype(np.uint64)
    return np.where(entities != 0, entities, own) if len(entities) else own


def _without(found: Rivals, gone: Flags) -> Rivals:
    offsets = np.concatenate([[0], np.cumsum(~gone)])[found.offsets]
    return Rivals(offsets, np.diff(offsets), found.items[~gone], found.similarities[~gone], found.evidence[~gone])


def _lists(
    index: Index, run: _Run, found: Rivals, chosen: Flags, rejected: Flags, is_imagined: bool
) -> Iterator[DecidedList]:
    lookup, entities, things = run.lookup, entities_of(index, found.items), _things(index, found.items)
    odds = lookup.judge.log_odds(found, entities)
    doubts = doubts_among(found, odds, entities, lookup.forms, run.reader, run.start)
    by_column = found.similarities.copy() if lookup.sources is None else found.similarities.take(lookup.sources, axis=1)
    similarity = np.empty(len(odds))
    pass_all(index.plan.columns, by_column, 0.0, similarity, np.empty(len(odds), np.bool_))
    bounds = np.searchsorted(doubts.places, found.offsets).tolist()
    for number, answer in enumerate(run.answers):
        own = np.arange(bounds[number], bounds[number + 1])
        if not len(own) or similarity[found.offsets[number] : found.offsets[number + 1]].max() == 1:
            continue
        # As in a lookup, the best of an entity's aliases stands for it.
        own = own[np.argsort(-odds[doubts.places[own]], kind="stable")]
        own = own[np.sort(np.unique(things[doubts.places[own]], return_index=True)[1])]
        own = own[(np.arange(len(own)) < _MOST_RIVALS) | chosen[doubts.places[own]]]
        places, is_confirmed = doubts.places[own], answer.chosen >= 0
        possible = chosen[places] if is_confirmed else ~rejected[places] & (similarity[places] >= answer.floor)
        copies = [
            1 if len(entities) and entities[at] else lookup.forms[item & LEVEL_MASK].alive[item >> LEVEL_BITS]
            for at, item in zip(places, found.items[places], strict=True)
        ]
        yield DecidedList(
            (run.shape, run.start + number),
            is_confirmed and not is_imagined,
            is_imagined,
            not (is_confirmed and possible.any()),
            possible,
            odds[places] + np.log(copies),
            doubts.general[own],
            found.evidence[places],
            [doubts.words[doubts.bounds[at] : doubts.bounds[at + 1]] for at in own],
            ~np.isnan(found.similarities[places[0]]),
        )
