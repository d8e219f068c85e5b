"""An index as one memory-mapped file.

The file is a cache: it opens only for the code that wrote it, and when in doubt the caller builds the index again.
It holds the arrays, each aligned, then a JSON directory, the directory's length, and a CRC-32 of all before it.
"""

import json
import mmap
import os
import struct
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakSet

import numpy as np
from isal.isal_zlib import crc32
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from likewise_engine.definition import Definition
from likewise_engine.errors import UnusableIndexFile
from likewise_engine.index import Index
from likewise_engine.knowledge.facts import facts_stamp
from likewise_engine.model.table_profile import Profile
from likewise_engine.runtime.arrays import Records
from likewise_engine.runtime.jit import source_stamp
from likewise_engine.segments.crosswalk import Crosswalk
from likewise_engine.segments.forms import WORD, Forms
from likewise_engine.segments.segment import Segment
from likewise_engine.tables.table import Cells, Table
from likewise_engine.text.column_plan import plan_for
from likewise_engine.text.kinds import Reading

_ALIGNMENT = 64
_WORTH_MAPPING, _MOST_MAPS = 1 << 20, 256
"""A quarter of the 1,024 file descriptors that a process commonly has."""
_maps: WeakSet[mmap.mmap] = WeakSet()
_NUMBER = struct.Struct("<I")
_OWN_ARRAYS = ("keys", "row_entities", "members", "bounds", "form_of", "live")


def _writer() -> list[str]:
    """Everything that decides what an index of given rows looks like."""
    return [source_stamp(), unicodedata.unidata_version, version("nicknames"), version("ftfy"), facts_stamp()]


def _pieces(index: Index, stamp: dict[str, Any]) -> Iterator[bytes | memoryview]:
    main = index.segments[0]
    data, offsets, kinds, _ = main.table.cells
    # A slice of a table shares the bytes of the rows around it.
    data, offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0] if offsets[0] else offsets
    arrays = {"data": data, "offsets": offsets, "kinds": kinds, **main.forms._asdict(), **index.profile._asdict()}
    places, size = {}, 0
    for name, array in (arrays | {name: getattr(main, name) for name in _OWN_ARRAYS}).items():
        places[name] = [size, array.shape, None if array.dtype == WORD else dtype_to_descr(array.dtype)]
        padding = -array.nbytes % _ALIGNMENT
        yield array.reshape(-1).view(np.uint8).data
        yield bytes(padding)
        size += array.nbytes + padding
    directory = {
        "writer": _writer(),
        "stamp": stamp,
        "definition": index.definition.model_dump(mode="json", include=set(Definition.model_fields)),
        "readings": index.plan.readings,
        "has_crosswalk": index.crosswalk is not None,
        "names": main.table.names,
        "arrays": places,
    }
    text = json.dumps(directory).encode()
    yield text + _NUMBER.pack(len(text))


def save(index: Index, path: Path, stamp: dict[str, Any]) -> None:
    """Write an index that has no backlog. `stamp` is the caller's, and comes back from `load`."""
    if index.backlog:
        raise ValueError("Only a freshly built index can be saved.")
    handle, partial = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".partial")
    try:
        with os.fdopen(handle, "wb") as file:
            checksum = 0
            for piece in _pieces(index, stamp):
                file.write(piece)
                checksum = crc32(piece, checksum)
            file.write(_NUMBER.pack(checksum))
        # No fsync: after a power cut the checksum tells, and the rows are safe elsewhere.
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _checksum(file: BinaryIO, size: int) -> int:
    # Reading through the map would make every page count as this process's memory.
    checksum = 0
    for done in range(0, size, 1 << 20):
        checksum = crc32(file.read(min(1 << 20, size - done)), checksum)
    return checksum


def _contents(file: BinaryIO) -> mmap.mmap | bytearray:
    """A map keeps a file descriptor, so a small file is read instead, and so is any file past so many maps."""
    if os.fstat(file.fileno()).st_size < _WORTH_MAPPING or len(_maps) >= _MOST_MAPS:
        return bytearray(file.read())
    # A private map gives arrays that count as writable, so kernels are not compiled a second time for them.
    memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    _maps.add(memory)
    # A lookup reads a few bytes from each of many pages. Not every system or file system offers large ones.
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def load(path: Path, weights: Records | None = None) -> tuple[Index, dict[str, Any]]:
    try:
        with path.open("rb") as file:
            memory = _contents(file)
            file.seek(0)
            end = len(memory) - 2 * _NUMBER.size
            size, checksum = (_NUMBER.unpack_from(memory, at)[0] for at in (end, end + _NUMBER.size))
            if _checksum(file, end + _NUMBER.size) != checksum:
                raise UnusableIndexFile(f"The index file {path.name} is damaged.")
        directory = json.loads(memory[end - size : end])
        if directory["writer"] != _writer():
            raise UnusableIndexFile(f"The index file {path.name} was written by another version.")
    except (OSError, ValueError, KeyError, TypeError, struct.error) as error:
        raise UnusableIndexFile(f"The index file {path.name} cannot be read: {error}") from error
    arrays: dict[str, Records] = {
        name: np.ndarray(shape, WORD if kind is None else descr_to_dtype(kind), memory, start)
        for name, (start, shape, kind) in directory["arrays"].items()
    }
    names = tuple(directory["names"])
    table = Table(names, Cells(arrays["data"], arrays["offsets"], arrays["kinds"], len(names)), len(arrays["live"]))
    forms = Forms(*(arrays[name] for name in Forms._fields))
    main = Segment(table, forms=forms, **{name: arrays[name] for name in _OWN_ARRAYS}, derived={})
    profile = Profile(*(arrays[name] for name in Profile._fields))
    definition = Definition.model_validate(directory["definition"])
    plan = plan_for(definition, tuple(Reading(*reading) for reading in directory["readings"]))
    entities = main.row_entities.view(np.int64)
    crosswalk = Crosswalk(table, definition.key, main.keys, entities) if directory["has_crosswalk"] else None
    return Index.of(definition, plan, main, profile, weights, crosswalk), directory["stamp"]
