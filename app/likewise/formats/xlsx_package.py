"""A workbook's zip archive, which counts what openpyxl takes from it.

openpyxl makes a tree of each part, or of each row of a sheet, before it shows any of it.
"""

import io
import zipfile
from typing import IO, Any

from openpyxl.reader.excel import ExcelReader

from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise_engine.errors import InvalidInput

_TAG_BYTES = 100
"""What an element takes in memory, for each `<`."""
_ENTITY = b"<!ENTITY"


class Package(zipfile.ZipFile):
    def __init__(self, data: bytes, limits: Limits) -> None:
        super().__init__(io.BytesIO(data))
        self._limits = limits
        self._kept = self._size = self._tags = 0
        self._in_rows = False
        # Python's zipfile never gives more than a member's stated size, but only deflate is expanded bit by bit.
        limits.check("decoded_bytes", sum(member.file_size for member in self.infolist()))
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in self.infolist()):
            raise InvalidInput("The workbook is compressed in a way that xlsx does not allow. Save it again as xlsx.")

    def load(self, values: bool) -> Any:
        self._in_rows = False
        reader = ExcelReader(self.fp, read_only=True, data_only=values, keep_links=False)
        reader.archive = self
        reader.read()
        self._kept, self._in_rows = self._kept + self._pending, True
        self.row_ended()
        return reader.wb

    def row_ended(self) -> None:
        self._size = self._tags = 0

    @property
    def _pending(self) -> int:
        return 2 * self._size + _TAG_BYTES * self._tags

    def open(self, name: Any, *others: Any, **named: Any) -> IO[bytes]:
        return io.BufferedReader(_Counted(super().open(name), self))

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        """Such a part is parsed at once, with the GIL held."""
        place = "A part of the workbook, such as its styles, is too large. "
        self._limits.check("row_bytes", self.getinfo(name).file_size, place)
        with self.open(name) as part:
            data = part.read()
        self._limits.check("row_values", data.count(b"<"), place)
        return data

    def count(self, piece: bytes) -> None:
        self._size, self._tags = self._size + len(piece), self._tags + piece.count(b"<") + piece.count(b"=") // 2
        if self._in_rows:
            self._limits.check("row_bytes", self._size, "A row is too long. ")
            self._limits.check("row_values", self._tags, "A row is too long. ")
        need("decoding", self._kept + self._pending)


class _Counted(io.RawIOBase):
    def __init__(self, part: IO[bytes], package: Package) -> None:
        self._part, self._package, self._end = part, package, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._part.read(len(buffer))
        # Entities would expand once more, uncounted. The zeros are those of UTF-16.
        text = self._end + piece.replace(b"\0", b"")
        if _ENTITY in text:
            raise InvalidInput("The workbook defines XML entities, which xlsx does not allow. Save it again as xlsx.")
        self._package.count(piece)
        buffer[: len(piece)], self._end = piece, text[-len(_ENTITY) :]
        return len(piece)
