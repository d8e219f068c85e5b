"""A result as the pieces of a file or of JSON."""

from collections.abc import Iterable

from app.formats.csv_writer import write_csv
from app.formats.flat_answers import group_table, lookup_table
from app.formats.json_answers import group_json, lookup_json
from app.options import FileOutput, Lookup
from app.results import Found, Grouped


def lookup_answer(found: Found, options: Lookup, flat: bool) -> Iterable[bytes]:
    return write_csv(lookup_table(found, options), options.raw) if flat else [lookup_json(found)]


def group_answer(grouped: Grouped, options: FileOutput, flat: bool) -> Iterable[bytes]:
    return write_csv(group_table(grouped, options), options.raw) if flat else [group_json(grouped)]
