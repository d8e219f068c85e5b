"""gzip, in and out, and zip archives."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from isal import igzip, isal_zlib

from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise_engine.errors import InvalidInput

Buffer = bytes | bytearray

_PIECE = 1 << 20
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError)
_KEPT_UNCOUNTED = 64 << 20
"""Past this size the rest is counted before any more is kept, so that a bomb is refused in little memory."""


def is_gzip(data: Buffer) -> bool:
    return data.startswith(b"\x1f\x8b")


def is_zip(data: Buffer) -> bool:
    return data.startswith(b"PK\x03\x04")


def expand(data: Buffer, limits: Limits, *also: str) -> Buffer:
    """The data itself, or what it holds if it is gzip or one zipped file. `also` names further limits on that."""
    pieces = partial(_pieces, data) if is_gzip(data) else _zipped_file(data) if is_zip(data) else None
    if pieces is None:
        limits.check("decoded_bytes", len(data))
        return data
    expanded, size = bytearray(), 0
    for piece in pieces():
        size += len(piece)
        for name in ("decoded_bytes", *also):
            limits.check(name, size)
        if size <= _KEPT_UNCOUNTED:
            need("expanded", size)
            expanded += piece
    if size > len(expanded):
        expanded.clear()
        need("expanded", size)
        for piece in pieces():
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


def _zipped_file(data: Buffer) -> Callable[[], Iterator[bytes]] | None:
    """What reads an archive's only file. None for a workbook, which is an archive too."""
    try:
        archive, files = members(data)
    except InvalidInput:
        # The reader of its format says what is wrong with it.
        return None
    if any(file.filename.endswith(("[Content_Types].xml", "workbook.xml", "mimetype")) for file in files):
        return None
    # macOS adds a hidden twin of each file.
    files = [file for file in files if not file.filename.startswith("__MACOSX/") and ".DS_Store" not in file.filename]
    if len(files) != 1:
        names = ", ".join(repr(file.filename[:100]) for file in files[:5])
        raise InvalidInput(f"The zip archive holds {len(files):,} files, such as {names}. Send one at a time.")
    return partial(pieces_of, archive, files[0])


def members(data: Buffer) -> tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _ZIP_FAULTS:
        raise InvalidInput("The zip archive is cut off or damaged. Send the whole file.") from None
    files = [file for file in archive.infolist() if not file.filename.endswith("/")]
    if any(file.flag_bits & 1 for file in files):
        raise InvalidInput("The zip archive has a password. Save it without one.")
    # Only deflate is expanded bit by bit.
    if any(file.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for file in files):
        raise InvalidInput("The zip archive is compressed in another way than deflate. Use plain zip, or gzip.")
    return archive, files


def pieces_of(archive: zipfile.ZipFile, file: zipfile.ZipInfo) -> Iterator[bytes]:
    try:
        with archive.open(file) as stream:
            while piece := stream.read(_PIECE):
                still_wanted()
                yield piece
    except _ZIP_FAULTS:
        raise InvalidInput(f"The zip archive is damaged in {file.filename[:100]!r}. Save it again.") from None


def compress_pieces(pieces: Iterable[Buffer]) -> Iterator[bytes]:
    compressor = isal_zlib.compressobj(1, wbits=31)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
