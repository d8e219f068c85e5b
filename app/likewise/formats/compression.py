"""gzip, in and out."""

import io
from collections.abc import Iterable, Iterator

from isal import igzip, isal_zlib

from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise_engine.errors import InvalidInput

Buffer = bytes | bytearray

_PIECE = 1 << 20
_KEPT_UNCOUNTED = 64 << 20
"""Past this size the rest is counted before any more is kept, so that a bomb is refused in little memory."""


def is_gzip(data: Buffer) -> bool:
    return data.startswith(b"\x1f\x8b")


def expand(data: Buffer, limits: Limits, *also: str) -> Buffer:
    """The data itself, or what it holds if it is gzip. `also` names further limits on the result."""
    if not is_gzip(data):
        limits.check("decoded_bytes", len(data))
        return data
    expanded, size = bytearray(), 0
    for piece in _pieces(data):
        size += len(piece)
        for name in ("decoded_bytes", *also):
            limits.check(name, size)
        if size <= _KEPT_UNCOUNTED:
            need("expanded", size)
            expanded += piece
    if size > len(expanded):
        expanded.clear()
        need("expanded", size)
        for piece in _pieces(data):
            expanded += piece
    return expanded


def _pieces(data: Buffer) -> Iterator[bytes]:
    size = 0
    try:
        with igzip.IGzipFile(fileobj=io.BytesIO(data)) as file:  # type: ignore[no-untyped-call]
            while piece := file.read(_PIECE):
                size += len(piece)
                still_wanted()
                yield piece
    except EOFError:
        raise InvalidInput(f"The gzip data is cut off: it ends at byte {len(data):,}. Send the whole file.") from None
    except (OSError, isal_zlib.IsalError):  # type: ignore[misc]
        raise InvalidInput(f"The gzip data is damaged after {size:,} expanded bytes. Compress it again.") from None


def compress_pieces(pieces: Iterable[Buffer]) -> Iterator[bytes]:
    compressor = isal_zlib.compressobj(1, wbits=31)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
