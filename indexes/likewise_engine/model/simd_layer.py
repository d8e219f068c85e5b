"""One layer of a network, in the processor's vector registers.

numba's own vectoriser cannot tell that the output and the weights do not overlap, and is twenty times slower here.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from likewise_engine.runtime.arrays import Floats
from likewise_engine.runtime.jit import instruction

WIDTH = 32
"""The outputs of every layer."""
_CHAINS = 4
"""Separate sums, so that each multiplication need not wait for the one before."""
_MOST_DENSE = 128
"""More inputs than this are evidence, of which most are 0."""


def _add_filled(builder: Any, values: Any, rows: int, add: Any, start: Any) -> Any:
    """`add` for each input that is not 0."""
    word, total = cgutils.intp_t, cgutils.alloca_once_value(builder, start)
    for first in range(0, rows, word.width):
        block = ir.VectorType(ir.FloatType(), min(word.width, rows - first))
        inputs = builder.load(builder.bitcast(builder.gep(values, [word(first)]), block.as_pointer()), align=4)
        filled = builder.bitcast(builder.fcmp_ordered("!=", inputs, ir.Constant(block, None)), ir.IntType(block.count))
        bits = cgutils.alloca_once_value(builder, builder.zext(filled, word))
        with cgutils.for_range(builder, builder.ctpop(builder.load(bits))):
            left = builder.load(bits)
            row = builder.add(builder.cttz(left, cgutils.true_bit), word(first))
            builder.store(add(builder.load(total), row), total)
            builder.store(builder.and_(left, builder.sub(left, word(1))), bits)
    return builder.load(total)


def _layer(_: Any, inputs: Any, matrix: Any, bias: Any, out: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, weights, start, target = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        vector = ir.VectorType(ir.FloatType(), WIDTH)
        zero, first_lane = ir.Constant(vector, None), ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None)

        def at(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        def add(total: Any, row: Any) -> Any:
            value = builder.load(builder.gep(values, [row]))
            spread = builder.shuffle_vector(builder.insert_element(zero, value, cgutils.int32_t(0)), zero, first_lane)
            line = builder.load(builder.gep(at(weights), [row]), align=4)
            return builder.fadd(total, builder.fmul(spread, line, flags=["contract"]), flags=["contract"])

        total, rows = builder.load(at(start), align=4), matrix.shape[0]
        if rows > _MOST_DENSE:
            total = _add_filled(builder, values, rows, add, total)
        else:
            sums = [total, *[zero] * (_CHAINS - 1)]
            for row in range(rows):
                sums[row % _CHAINS] = add(sums[row % _CHAINS], cgutils.intp_t(row))
            total = reduce(builder.fadd, sums)
        builder.store(builder.select(builder.fcmp_ordered(">", total, zero), total, zero), at(target), align=4)
        return context.get_dummy_value()

    return types.void(inputs, matrix, bias, out), emit


@instruction(_layer)
def layer(inputs: Floats, matrix: Floats, bias: Floats, out: Floats) -> None:
    """The matrix is a field of a record."""
    out[:] = np.maximum(inputs @ matrix + bias, 0)
