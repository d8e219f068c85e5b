"""What sqlcmd and Management Studio write around the rows of a result, when they save it as text."""

import re

import pyarrow.compute as pc

from likewise.formats.compression import Buffer
from likewise.tables.frame import Series
from likewise_engine.errors import InvalidInput

_RULE = re.compile(rb"(?m)(--+(?:([,;\t| ])-+(?:\2-+)*)?|-([,;\t| ])-+(?:\3-+)*)\r?$\n?")
_FOOTER = rb"\n\r?\n(?:\(%b\)\s*(?:\nCompletion time: [^\n]*)?|Completion time: [^\n]*)\s*\Z"
_IN_ENGLISH, _IN_ANY_LANGUAGE = re.compile(_FOOTER % rb"\d+ rows? affected"), re.compile(_FOOTER % rb"\d+ [^\n,;]+")
_FENCE = re.compile(rb"\n```\s*\Z")
_MOST_FOOTER_BYTES = 200


def rule_below(data: Buffer, end: int, names: list[str], delimiter: str) -> tuple[int, bool] | None:
    """If dashes underline the header that ends at `end`: where they end, and whether the cells are padded to them."""
    if not (rule := _RULE.match(data, end)):
        return None
    if b" " in rule[1] and delimiter != " ":
        raise InvalidInput(
            "The columns have fixed widths, as sqlcmd writes them by default. Run it with -s, -W, or save as CSV."
        )
    spare = [len(dashes) - len(name) for dashes, name in zip(rule[1].split(delimiter.encode()), names, strict=False)]
    return (rule.end(), max(spare) > 0) if len(spare) == len(names) and min(spare) >= 0 else None


def without_footer(data: Buffer, is_report: bool) -> int:
    """Where the rows end: before a count such as `(3 rows affected)`, or the fence of a table pasted from Markdown."""
    start = max(len(data) - _MOST_FOOTER_BYTES, 0)
    footer = (_IN_ANY_LANGUAGE if is_report else _IN_ENGLISH).search(data, start) or _FENCE.search(data, start)
    return footer.start() + 1 if footer else len(data)


def unpadded(column: Series) -> Series:
    return Series.of(pc.utf8_trim(column.text, " "))
