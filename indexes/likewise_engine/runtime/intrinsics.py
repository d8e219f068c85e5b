"""Hashes, and the processor's instructions that numba has no word for."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe.numbers import trailing_zeros

from likewise_engine.runtime.arrays import Hash, Ids, Records
from likewise_engine.runtime.jit import INTERPRETED, inner, instruction

u64: Callable[[Any], Hash] = np.uint64
i64 = cast(Callable[[Any], int], np.int64)
lowest_bit = cast(Callable[[Hash], int], trailing_zeros)
if INTERPRETED:
    u64, i64 = (lambda value: np.uint64(int(value) % 2**64)), (lambda value: int(np.asarray(value).astype(np.int64)))
    lowest_bit = lambda value: (int(value) & -int(value)).bit_length() - 1  # noqa: E731

ZERO, ONE = u64(0), u64(1)
BASE = u64(0x9E3779B97F4A7C15)
"""Text is hashed as a polynomial, so the hash of two words joined, or of one less a letter, follows from theirs."""
INVERSE_BASE = u64(pow(int(BASE), -1, 2**64))


@inner
def extend(text: Hash, character: int) -> Hash:
    return text * BASE + u64(character + 1)


def hash_text(text: str) -> Hash:
    """What `extend` makes of a normalised word."""
    return u64(sum((ord(letter) + 1) * int(BASE) ** at for at, letter in enumerate(reversed(text))) % 2**64)


@inner
def join(left: Hash, right: Hash, right_length: int) -> Hash:
    power = BASE
    while right_length:
        if right_length & 1:
            left *= power
        power *= power
        right_length >>= 1
    return left + right


@inner
def mix(value: Hash) -> Hash:
    """Spread every bit over all others (SplitMix64's finaliser)."""
    value = (value ^ (value >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> u64(27))) * u64(0x94D049BB133111EB)
    return value ^ (value >> u64(31))


@inner
def slot_of(key: Hash, size: int) -> int:
    """Where to start looking in a table whose size is a power of two."""
    return i64((key * BASE) >> u64(40)) & (size - 1)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


@instruction(_prefetch)
def prefetch(array: Records, index: int) -> None:
    """Ask for an element ahead of its use, so that the waits for many of them overlap."""


def _count_bits(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@instruction(_count_bits)
def count_bits(value: int) -> int:
    return value.bit_count()


LANES = 16


def _copy_lanes(_: Any, source: Any, start: Any, target: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def lanes(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            vector = ir.VectorType(context.get_data_type(source.dtype), LANES)
            return builder.bitcast(builder.gep(data, [arguments[array + 1]]), vector.as_pointer())

        builder.store(builder.load(lanes(0), align=1), lanes(2), align=1)
        return context.get_dummy_value()

    return types.void(source, types.int64, target, types.int64), emit


@instruction(_copy_lanes)
def copy_lanes(source: Records, start: int, target: Records, at: int) -> None:
    """The end of a loop costs more than copying a few too many."""
    target[at : at + LANES] = source[start : start + LANES]


def _count_below(_: Any, array: Any, start: Any, count: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        narrow, wide, mask = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.IntType(64), LANES), ir.IntType(64)
        values = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), narrow.as_pointer()), align=4)
        limit = builder.insert_element(ir.Constant(wide, None), arguments[3], cgutils.int32_t(0))
        limit = builder.shuffle_vector(limit, limit, ir.Constant(narrow, None))
        below = builder.bitcast(builder.icmp_signed("<", builder.zext(values, wide), limit), ir.IntType(LANES))
        wanted = builder.sub(builder.shl(mask(1), arguments[2]), mask(1))
        return builder.ctpop(builder.and_(builder.zext(below, mask), wanted))

    return types.int64(array, types.int64, types.int64, types.int64), emit


@instruction(_count_below)
def count_below(array: Ids, start: int, count: int, value: int) -> int:
    """For a count of up to LANES, without a branch. It reads LANES elements."""
    return sum(each < value for each in array[start : start + count])
