"""When two values are the same: the rules that keys, exact columns and the exact join share."""

from likewise_engine.runtime.arrays import Bytes, Hash
from likewise_engine.runtime.intrinsics import i64, mix, u64
from likewise_engine.runtime.jit import inner
from likewise_engine.tables.table import NUMBER, Cells
from likewise_engine.tables.utf8 import decode

_MINUS, _POINT, _ZERO, _NINE = b"-.09"


@inner
def _is_space(point: int) -> bool:
    if point < 0x80:
        return 0x1C <= point <= 0x20 or 0x09 <= point <= 0x0D
    return 0x2000 <= point <= 0x200B or point in (0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000, 0xFEFF)


@inner
def without_final_zeros(data: Bytes, start: int, end: int) -> int:
    """Where a plain decimal such as 12.50 ends once its needless zeros and point are gone. Other text stays whole."""
    point = -1
    for at in range(start, end):
        if data[at] == _POINT and point < 0 and start < at < end - 1:
            point = at
        elif not (_ZERO <= data[at] <= _NINE or (at == start and data[at] == _MINUS)):
            return end
    while point >= 0 and data[end - 1] == _ZERO:
        end -= 1
    return point if end == point + 1 and point >= 0 else end


@inner
def span(cells: Cells, cell: int) -> tuple[int, int]:
    """The bytes that count: text without its surrounding spaces, a number without needless zeros. Blank is empty."""
    data, start, end = cells.data, i64(cells.offsets[cell]), i64(cells.offsets[cell + 1])
    if cells.kinds[cell] == NUMBER:
        return start, without_final_zeros(data, start, end)
    while start < end:
        point, following = decode(data, start)
        if not _is_space(point):
            break
        start = following
    while start < end:
        last = end - 1
        while last > start and data[last] & 0xC0 == 0x80:
            last -= 1
        if not _is_space(decode(data, last)[0]):
            break
        end = last
    return min(start, end), end


@inner
def hash_bytes(seed: Hash, data: Bytes, start: int, end: int) -> Hash:
    for first in range(start, end, 8):
        eight = u64(0)
        for at in range(first, min(first + 8, end)):
            eight = eight << u64(8) | u64(data[at])
        seed = mix(seed ^ eight) + u64(1)
    return mix(seed + u64(end - start))


@inner
def same_bytes(left: Bytes, start: int, end: int, right: Bytes, right_start: int, right_end: int) -> bool:
    if end - start != right_end - right_start:
        return False
    at = 0
    while start + at < end and left[start + at] == right[right_start + at]:
        at += 1
    return start + at == end
