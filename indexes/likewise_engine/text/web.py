"""Reading e-mail and web addresses. Each has two parts, and the second starts AFTER_BREAK."""

from likewise_engine.knowledge.traits import NUMERIC
from likewise_engine.runtime.arrays import Record
from likewise_engine.runtime.intrinsics import hash_text, i64
from likewise_engine.runtime.jit import inner
from likewise_engine.text.tokenise import AFTER_BREAK, AFTER_POINT, AFTER_SPACE, AFTER_SYMBOL, PARSED, drop_words

_MAILTO = hash_text("mailto")
_SCHEMES = tuple(hash_text(text) for text in ("http", "https", "ftp"))
_WWW = hash_text("www")
_INDEX = hash_text("index")


@inner
def _gap(row: Record, word: int) -> int:
    return AFTER_POINT if row.symbol[word] == ord(".") else min(i64(row.gap[word]), AFTER_SYMBOL)


@inner
def read_email(row: Record, first: int, stop: int) -> tuple[int, int]:
    """The mailbox and the domain. A tag after a plus starts AFTER_SPACE. Gives the cell's new end and its state."""
    kept, ats, domain = first + (row.hash[first] == _MAILTO), 0, stop
    for word in range(first + 1, stop):
        if row.symbol[word] == ord("@"):
            ats, domain = ats + 1, word
        elif row.symbol[word] == ord("<") and not ats:
            kept = word
    if ats != 1 or kept >= domain:
        return stop, 0
    stop, domain = drop_words(row, first, kept, stop), domain - kept + first
    for word in range(first + 1, stop):
        tagged = word < domain and row.symbol[word] == ord("+")
        row.gap[word] = AFTER_BREAK if word == domain else AFTER_SPACE if tagged else _gap(row, word)
    row.gap[first] = AFTER_SPACE
    return stop, PARSED


@inner
def read_url(row: Record, first: int, stop: int) -> tuple[int, int]:
    """The host without its scheme and www, and the path. Gives the cell's new end and its state."""
    kept = first + (first + 1 < stop and row.hash[first] in _SCHEMES and row.symbol[first + 1] == ord("/"))
    kept += kept + 2 < stop and row.hash[kept] == _WWW and row.symbol[kept + 1] == ord(".")
    path, dots = kept + 1, 0
    while path < stop and row.symbol[path] not in (ord("/"), ord("?"), ord("#")):
        if row.gap[path] >= AFTER_SPACE or row.symbol[path] == ord("@"):
            return stop, 0
        path, dots = path + 1, dots + (row.symbol[path] == ord("."))
    if not dots or row.traits[path - 1] & NUMERIC:
        return stop, 0
    if (
        stop - 2 >= path
        and row.hash[stop - 2] == _INDEX
        and row.symbol[stop - 2] == ord("/")
        and row.symbol[stop - 1] == ord(".")
    ):
        stop -= 2
    stop, path = drop_words(row, first, kept, stop), path - kept + first
    for word in range(first + 1, stop):
        row.gap[word] = AFTER_BREAK if word == path else _gap(row, word)
    row.gap[first] = AFTER_SPACE
    return stop, PARSED
