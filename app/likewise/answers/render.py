"""A result as the pieces of a file or of JSON."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from likewise.answers.flat import group_parts, lookup_parts
from likewise.answers.json import group_json, lookup_json
from likewise.formats.files import check_keys_fit, write_file
from likewise.formats.media import JSON, TYPED
from likewise.matching.results import Found, Grouped
from likewise.options import Grouping, Lookup
from likewise.tables.frame import Frame
from likewise_engine.lookup.matches import DECISIONS, NO_MATCH
from likewise_engine.tables.table import Table

Writer = Callable[[Iterable[Frame], str, bool], Iterable[bytes]]


def lookup_answer(found: Found, options: Lookup, form: str, write: Writer = write_file) -> Iterable[bytes]:
    if form == JSON:
        return lookup_json(found)
    check_keys_fit(_shown_keys(found, options), form, options.raw)
    return write(lookup_parts(found, options, form in TYPED), form, options.raw)


def _shown_keys(found: Found, options: Lookup) -> Iterator[Table]:
    matches, kept = found.matches, [DECISIONS.index(name) for name in options.only or DECISIONS]
    shown = np.isin(matches.decisions, kept) & (matches.decisions != NO_MATCH)
    yield found.index.take(matches.rows[np.repeat(shown, np.diff(matches.offsets))], found.index.definition.key)


def group_answer(grouped: Grouped, options: Grouping, form: str, write: Writer = write_file) -> Iterable[bytes]:
    if form == JSON:
        return group_json(grouped)
    check_keys_fit([grouped.keys], form, options.raw)
    return write(group_parts(grouped, options, form in TYPED), form, options.raw)
