"""The fuzzy lookup: search, judge, decide."""

from dataclasses import replace

import numpy as np

from likewise_engine.definition import FuzzyOptions
from likewise_engine.errors import UnknownColumn
from likewise_engine.index import Index
from likewise_engine.lookup.correction import Correction
from likewise_engine.lookup.decide import RIVAL, Answers, Holder, Rules, decide
from likewise_engine.lookup.explain import explain
from likewise_engine.lookup.filters import Filter
from likewise_engine.lookup.matches import Matches
from likewise_engine.lookup.shapes import Spread, joined_columns
from likewise_engine.model.network import NO_ENTITIES, Judge, load_weights
from likewise_engine.model.table_profile import Trait, measure
from likewise_engine.retrieval.budgets import effort_for
from likewise_engine.retrieval.search import NO_POINTS, NO_SEEDS, SEEDED_RIVALS, Request, Rivals, search
from likewise_engine.retrieval.shortlist import MOST_CHOSEN
from likewise_engine.runtime.arrays import Flags, Hashes, Ints
from likewise_engine.runtime.parallel import Progress, in_parts, scratch
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.similarity.rapidfuzz_scorers import best_items, rescore_items
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.read_rows import MISSING, Reader

_MOST_MEASURED = 5_000
"""In an index of up to so many rows, a textbook measure is computed for all of them."""
_LEAST_FURTHER = 24
_MOST_PREPARED = 16
_WORTH_TELLING = 0.02
_INT = np.dtype(np.int64)
_NO_FLAGS: Flags = np.empty(0, np.bool_)


class Lookup:
    """An index, prepared for comparing some of its columns."""

    def __init__(self, index: Index, on: tuple[str, ...] | None, spread: Spread, within: Filter | None = None) -> None:
        plan, main = index.plan, index.segments[0]
        for name in on or ():
            if name not in plan.names:
                raise UnknownColumn(name, plan.names, "For fuzzy lookups, the index")
        compared = np.array([not on or name in on for name in plan.names])
        fuzzy = np.flatnonzero(compared & ~plan.columns["exact"]).tolist()
        self.columns = tuple(name for name in plan.names if not on or name in on)
        self.textbook = any(column in plan.textbook for column in fuzzy)
        self.by_similarity = self.textbook and all(column in plan.textbook for column in fuzzy)
        self.settings, self.sources = joined_columns(
            plan, [[name for name in names if name in self.columns] for names in spread]
        )
        self.profile = index.profile
        if within and (filtered := within.profile(index, self.settings)):
            self.profile = filtered
        elif self.settings["joined"].any():
            key = "profile", self.settings.tobytes()
            self.profile = main.derived.get(key) or measure(plan, main.forms, self.settings)
            if len(main.derived) < _MOST_PREPARED:
                main.derived[key] = self.profile
        self.telling = self.profile.traits[:, Trait.REPEATED] < 0.5
        weights = load_weights("lookup") if index.weights is None else index.weights
        # A joined column counts for all its parts in the similarity, but it is one column to the network.
        self.judge = Judge.of(weights, self.profile, self.settings, competing=True)._replace(
            shares=plan.columns["weight"].astype(np.float32)
        )
        self.effort = effort_for(len(main.forms.alive), len(plan.names), self.textbook)
        self.forms = tuple(segment.forms for segment in index.segments)
        self.holders = tuple(
            Holder(segment.members, segment.bounds, segment.forms.alive, segment.live, base)
            for segment, base in zip(index.segments, index.bases, strict=False)
        )

    def reader(self, plan: Plan, queries: Table) -> Reader:
        reader = plan.reader(queries, self.columns)
        if self.settings is plan.columns:
            return reader
        return reader._replace(
            columns=self.settings, positions=np.where(self.settings["joined"], MISSING, reader.positions)
        )


def fuzzy_lookup(
    index: Index,
    queries: Table,
    options: FuzzyOptions,
    progress: Progress | None = None,
    spread: Spread = (),
    within: Filter | None = None,
    correction: Correction | None = None,
) -> Matches:
    """Each of `spread` names columns for which the input has one value, which `queries` holds whole in each of them."""
    key = (options.on, spread, within.sieves[0]) if within else (options.on, spread)
    lookup = index.derived.get(key)
    if lookup is None:
        lookup = Lookup(index, options.on, spread, within)
        if len(index.derived) < _MOST_PREPARED:
            index.derived[key] = lookup
    reader, accept, review = lookup.reader(index.plan, queries), options.accept, options.review
    limit = min(options.limit, max(index.bases[-1], 1))
    rules = Rules(
        limit,
        lookup.by_similarity,
        float(options.min_similarity),
        float(accept.similarity),
        float(accept.confidence),
        float(review.similarity),
        float(review.confidence),
    )
    # Nobody has decided about unfinished words.
    correction = None if options.prefix else correction
    further = 0 if limit == 1 else min(max(_LEAST_FURTHER, limit + limit // 8), MOST_CHOSEN)
    segments, forms, points = index.segments, lookup.forms, NO_POINTS
    if within:
        segments, points = tuple(within.for_search(index)), within.points
        forms = tuple(segment.forms for segment in segments)

    def answer(start: int, stop: int) -> Matches:
        seeds = NO_SEEDS
        if lookup.textbook and (options.exhaustive or index.bases[-1] <= _MOST_MEASURED):
            # Reading first refuses a long cell by its row in the whole input.
            index.plan.check_lengths(queries, start, stop)
            seeds = best_items(
                index.plan, segments, queries.slice(start, stop), options.on, max(SEEDED_RIVALS, further)
            )
        # Where the measures that decide have ranked every row, the tiers add nothing, unless aliases fill the list,
        # or rows whose ranges do not hold the input.
        ranked = seeds is not NO_SEEDS and lookup.by_similarity and not index.has_entities and not points.size
        request = Request(
            lookup.effort,
            lookup.profile.learnt,
            options.exhaustive,
            further,
            seeds,
            only_seeds=ranked,
            prefix=options.prefix,
            points=points,
        )
        out = Answers.for_inputs(stop - start, limit, len(lookup.columns))
        for first, found in search(index.plan, forms, reader, request, start, stop):
            _decide(index, lookup, queries, reader, rules, within, correction, first, found, out, first - start)
        matches = out.matches(lookup.columns)
        if options.explain:
            told = explain(index, lookup.judge.vetoes, queries, reader, request, matches, start, out.totals)
            return replace(matches, explanations=told)
        return matches

    most = max(400_000 // max(index.bases[-1], 1_000), 1) if options.exhaustive else max(2_000 // limit, 20)
    matches = Matches.concat(in_parts(answer, len(queries), min(100, most), most, progress))
    if correction and matches.explanations:
        plain = options.model_copy(update={"explain": False, "limit": max(limit, _LEAST_FURTHER)})
        _tell_of_learning(matches, fuzzy_lookup(index, queries, plain, None, spread, within))
    return matches


def _tell_of_learning(matches: Matches, unlearnt: Matches) -> None:
    """Say so where the correction has moved a confidence."""
    assert matches.explanations
    for at in range(len(matches.decisions)):
        span = slice(*unlearnt.offsets[at : at + 2])
        before = dict(zip(unlearnt.rows[span].tolist(), unlearnt.confidence[span].tolist(), strict=True))
        for candidate in range(*matches.offsets[at : at + 2]):
            told, old = matches.explanations[candidate], before.get(matches.rows[candidate], 0.0)
            if abs(change := matches.confidence[candidate] - old) >= _WORTH_TELLING:
                sentence = f"Learnt from decisions about other inputs. Without that, the confidence is {old:.0%}."
                (told.in_favour if change > 0 else told.against).append(sentence)


def _decide(
    index: Index,
    lookup: Lookup,
    queries: Table,
    reader: Reader,
    rules: Rules,
    within: Filter | None,
    correction: Correction | None,
    start: int,
    found: Rivals,
    out: Answers,
    done: int,
) -> None:
    found, items, holders = (
        within.narrow(index, found, start, rules.limit) if within else (found, found.items, lookup.holders)
    )
    size, entities, unequal = len(found.scored), entities_of(index, found.items), _NO_FLAGS
    odds = lookup.judge.log_odds(found, entities)
    if correction:
        correction.apply(found, odds, entities, lookup.forms, reader, start)
    if lookup.textbook:
        unequal = np.count_nonzero(found.similarities < 1, axis=1) > 0
        asked, inputs = queries.slice(start, start + size), np.repeat(np.arange(size), np.diff(found.offsets))
        rescore_items(index.plan, index.segments, asked, inputs, found.items, found.similarities)
    if lookup.sources is not None:
        found.similarities[:] = found.similarities[:, lookup.sources]
    rivals, ranks = scratch("rivals", RIVAL, len(found.items)), scratch("ranks", _INT, len(found.items))
    decide(
        found._replace(items=items) if within else found,
        odds,
        entities,
        unequal,
        holders,
        index.plan.columns,
        reader.positions,
        lookup.telling,
        rules,
        rivals,
        ranks,
        out,
        done,
    )


def entities_of(index: Index, items: Ints) -> Hashes:
    """Each item's entity or 0; empty if the index has none."""
    if not index.has_entities:
        return NO_ENTITIES
    # Most items are of the main segment, and for one input row each call of numpy counts.
    main, forms = index.segments[0].forms.entities, items >> LEVEL_BITS
    entities: Hashes = main.take(forms, mode="clip") if len(main) else np.zeros(len(items), np.uint64)
    for level, segment in enumerate(index.segments):
        if level and len(segment.table):
            own = items & LEVEL_MASK == level
            entities[own] = segment.forms.entities[forms[own]]
    return entities
