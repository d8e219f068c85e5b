"""Thrift's compact protocol, as far as Parquet uses it."""

from dataclasses import dataclass
from typing import Any

from likewise.limits.claims import still_wanted

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)

Fields = dict[tuple[int, int], Any]
"""By their number and type."""

_SKIPPED = {TRUE: 0, FALSE: 0, BYTE: 1, DOUBLE: 8}


@dataclass(slots=True)
class Thrift:
    """Damaged data raises a `LookupError`, or a `RecursionError`."""

    data: memoryview
    at: int = 0

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            number |= ((byte := self.byte()) & 127) << shift
            if byte < 128:
                return number
        raise LookupError

    def signed(self, bits: int = 32) -> int:
        number = self.unsigned() & (1 << bits) - 1
        return number >> 1 ^ -(number & 1)

    def struct(self) -> Fields:
        fields: Fields = {}
        number = 0
        still_wanted()
        while kind := (byte := self.byte()) & 15:
            number = number + (byte >> 4) if byte >> 4 else self.signed()
            # Another reader might take such a field for a different one, or merge the two.
            if not 0 < number < 1 << 15 or (number, kind) in fields:
                raise LookupError
            fields[number, kind] = self._value(kind)
        return fields

    def _value(self, kind: int) -> Any:
        """Only numbers, structures and lists of them are kept."""
        if kind in (I16, I32, I64):
            return self.signed(64 if kind == I64 else 32)
        if kind == STRUCT:
            return self.struct()
        if kind == LIST:
            size, inner = divmod(self.byte(), 16)
            size = self.unsigned() if size == 15 else size
            if size > len(self.data) - self.at:
                raise LookupError
            return [self._value(BYTE if inner in (TRUE, FALSE) else inner) for _ in range(size)]
        skipped = self.unsigned() if kind == BINARY else _SKIPPED[kind]
        self.at += skipped
        return None
