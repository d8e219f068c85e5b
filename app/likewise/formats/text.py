"""The bytes of a text file as UTF-8."""

import codecs

from likewise.errors import UnsupportedFormat
from likewise.formats import media
from likewise.formats.compression import Buffer, expand, is_zip, members
from likewise.formats.sheet_details import OLD_EXCEL
from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise_engine.errors import InvalidInput

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_OTHER_FORMATS = {
    OLD_EXCEL: ".xls",
    b"PK\x03\x04": ".xlsx",
    b"PAR1\x15": ".parquet",
    b"ARROW1\0": ".arrow",
    b"\xff" * 4: ".arrows",
}
_PIECE = 1 << 20


def as_utf8(data: Buffer, encoding: str | None, limits: Limits) -> Buffer:
    """A byte-order mark wins over the stated encoding, which many clients state without knowing it."""
    data = expand(data, limits)
    if is_zip(data):
        # This names the fault of an archive that could not be opened.
        members(data)
    for start, suffix in _OTHER_FORMATS.items():
        if data.startswith(start):
            form = media.format_of("a" + suffix)
            raise UnsupportedFormat(
                f"This is no text file. If it is {suffix}, name it so, or set Content-Type to {form}."
            )
    marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    encoding = marked or encoding or "utf-8"
    try:
        # This refuses the codecs that are not for text, such as zlib.
        "".encode(encoding)
        name = codecs.lookup(encoding).name
        if name in ("idna", "punycode"):
            raise ValueError("these are for host names, and their time grows with the square of the size")
        data = _recoded(
            data, f"{name}-le" if name in ("utf-16", "utf-32") and not marked else encoding, name == "utf-8"
        )
    except (LookupError, ValueError):
        raise InvalidInput(f"The encoding {encoding!r} cannot be used. Try utf-8, cp1252 or utf-16.") from None
    # Slicing copies, even when nothing is cut.
    if data.startswith(codecs.BOM_UTF8) or data.endswith(b"\x1a"):
        return data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    return data


def _recoded(data: Buffer, encoding: str, is_utf8: bool) -> Buffer:
    """In pieces: at once it would hold the GIL, and take up to four bytes for each character."""
    decoder, recoded = codecs.getincrementaldecoder(encoding)(), bytearray()
    for at in range(0, len(data), _PIECE):
        end = min(at + _PIECE, len(data))
        try:
            text = decoder.decode(data[at:end], end == len(data))
        except UnicodeDecodeError as error:
            fault = end - len(error.object) + error.start
            line = data.count(b"\n", 0, fault) + 1
            raise InvalidInput(
                f"Line {line} is not {encoding} text (byte {fault + 1:,} of the file). "
                "Save it as UTF-8, or set `encoding`, for example to cp1252 or utf-16."
            ) from None
        if not is_utf8:
            recoded += text.encode()
        need("decoding", len(recoded))
    return data if is_utf8 else recoded
