"""A result as the pieces of a file or of JSON."""

from collections.abc import Iterable

from app.formats.files import write_file
from app.formats.flat_answers import group_parts, lookup_parts
from app.formats.json_answers import group_json, lookup_json
from app.formats.media import JSON, TYPED
from app.options import FileOutput, Lookup
from app.results import Found, Grouped


def lookup_answer(found: Found, options: Lookup, form: str) -> Iterable[bytes]:
    if form == JSON:
        return lookup_json(found)
    return write_file(lookup_parts(found, options, form in TYPED), form, options.raw)


def group_answer(grouped: Grouped, options: FileOutput, form: str) -> Iterable[bytes]:
    if form == JSON:
        return group_json(grouped)
    return write_file(group_parts(grouped, options, form in TYPED), form, options.raw)
