"""Reading UTF-8 in a kernel."""

from likewise_engine.runtime.arrays import Bytes
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner

CODE_POINTS = 0x110000


@inner
def decode(data: Bytes, at: int) -> tuple[int, int]:
    """The code point that starts here in valid UTF-8, and where the next one starts."""
    point = i64(data[at])
    if point < 0x80:
        return point, at + 1
    length = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    point &= 0xFF >> (length + 1)
    for following in range(at + 1, min(at + length, len(data))):
        point = point << 6 | (data[following] & 0x3F)
    return min(point, CODE_POINTS - 1), at + length
