"""Reading and writing the user's own files."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from likewise.limits.caps import Limits
from likewise_engine.errors import InvalidInput


def read_whole(source: Path | BinaryIO, limits: Limits) -> bytearray:
    try:
        with source.open("rb") if isinstance(source, Path) else source as file:
            limits.check("file_bytes", os.fstat(file.fileno()).st_size)
            data = bytearray()
            while piece := file.read(1 << 24):
                limits.check("file_bytes", len(data) + len(piece))
                data += piece
            return data
    except (OSError, ValueError) as error:
        raise InvalidInput(f"It cannot be read: {getattr(error, 'strerror', 'it is used twice')}.") from None


@contextmanager
def whole_file(output: Path) -> Iterator[BinaryIO]:
    """A file appears by a rename, whole or not at all. A pipe or a device is written as it is."""
    if output.exists() and not output.is_file():
        with output.open("wb") as file:
            yield file
        return
    target = output.resolve()
    partial = target.with_name(f".likewise-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(output: Path, data: bytes) -> None:
    try:
        with whole_file(output) as file:
            file.write(data)
    except OSError as error:
        raise InvalidInput(f"{output} cannot be written: {error.strerror}.") from None
