"""The bytes of a text file as UTF-8."""

import codecs

from app.errors import UnsupportedFormat
from app.formats import media
from app.formats.compression import Buffer, expand
from app.limits import Limits
from indexes.errors import InvalidInput

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_OTHER_FORMATS = {b"PK\x03\x04": ".xlsx", b"PAR1\x15": ".parquet", b"ARROW1\0": ".arrow", b"\xff" * 4: ".arrows"}
OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def as_utf8(data: Buffer, encoding: str | None, limits: Limits) -> Buffer:
    """A byte-order mark wins over the stated encoding, which many clients state without knowing it."""
    data = expand(data, limits)
    if data.startswith(OLD_EXCEL):
        raise UnsupportedFormat("This is an xls file, or a workbook with a password. Save it as xlsx or CSV.")
    for start, suffix in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise UnsupportedFormat(
                f"This is no text file. If it is {suffix}, name it so, or set Content-Type to {media.SUFFIXES[suffix]}."
            )
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), encoding or "utf-8")
    try:
        if encoding != "utf-8" or not data.isascii():
            data = data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"Line {line} is not {encoding} text (byte {error.start + 1:,} of the file). "
            "Save it as UTF-8, or set `encoding`, for example to cp1252 or utf-16."
        ) from None
    except (LookupError, ValueError):
        raise InvalidInput(f"The encoding {encoding!r} cannot be used. Try utf-8, cp1252 or utf-16.") from None
    # Slicing copies, even when nothing is cut.
    if data.startswith(codecs.BOM_UTF8) or data.endswith(b"\x1a"):
        return data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    return data
