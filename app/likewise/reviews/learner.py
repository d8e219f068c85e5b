"""Keeping what an index has learnt up with its decisions."""

from likewise.catalog.catalog import Catalog
from likewise.catalog.entry import Entry
from likewise.catalog.lesson import Lesson, stamp
from likewise.matching.learning import learn_from


def is_due(catalog: Catalog, entry: Entry) -> bool:
    return catalog.decisions.lesson(entry.record).basis != _basis(catalog, entry)


def learn(catalog: Catalog, name: str, anew: bool = False) -> None:
    """With `anew`, also if only rows have changed since the last time. Writes and lookups go on meanwhile."""
    # Or a slow fit could replace a later one.
    with catalog.store.locks.hold("learn", name):
        catalog.catch_up(name)
        entry = catalog.get(name)
        record, basis = entry.record, _basis(catalog, entry)
        if not (is_due(catalog, entry) or (anew and basis)):
            return
        lesson, verdicts = Lesson(), catalog.decisions.verdicts(record, entry.index)
        if basis and verdicts:
            decisions = catalog.decisions.listed(record)
            latest = (each for part in decisions.in_parts(decisions.ids[::-1]) for each in part.values())
            correction = learn_from(entry.index, verdicts, latest)
            of_inputs = len(decisions) - int(decisions.has(list(catalog.decisions.constraints(record))).sum())
            lesson = Lesson.of(catalog.decisions.fitting(record), basis, of_inputs, correction)
        with catalog.writing(name):
            if (now := catalog.get(name).record).identity == record.identity:
                catalog.decisions.teach(now, lesson)


def _basis(catalog: Catalog, entry: Entry) -> str:
    """Empty if there is nothing to learn from. Ids are never used again, so the count and the last tell any change."""
    record = entry.record
    decisions = catalog.decisions.listed(record)
    return stamp(record.snapshot, len(decisions), decisions.last) if decisions and record.definition.learn else ""
