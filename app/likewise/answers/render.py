"""A result as the pieces of a file or of JSON."""

from collections.abc import Iterable

from likewise.answers.flat import group_parts, lookup_parts
from likewise.answers.json import group_json, lookup_json
from likewise.formats.files import write_file
from likewise.formats.media import JSON, TYPED
from likewise.matching.results import Found, Grouped
from likewise.options import FileOutput, Lookup


def lookup_answer(found: Found, options: Lookup, form: str) -> Iterable[bytes]:
    if form == JSON:
        return lookup_json(found)
    return write_file(lookup_parts(found, options, form in TYPED), form, options.raw)


def group_answer(grouped: Grouped, options: FileOutput, form: str) -> Iterable[bytes]:
    if form == JSON:
        return group_json(grouped)
    return write_file(group_parts(grouped, options, form in TYPED), form, options.raw)
