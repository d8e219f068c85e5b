"""One layer of a network, in the processor's vector registers.

numba's own vectoriser cannot tell that the output and the weights do not overlap, and is twenty times slower here.
"""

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


def _layer(_: Any, inputs: Any, matrix: Any, bias: Any, out: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, weights, start, target = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        vector = ir.VectorType(ir.FloatType(), WIDTH)
        zero, first_lane = ir.Constant(vector, None), ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None)

        def at(pointer: Any, offset: int) -> Any:
            return builder.bitcast(builder.gep(pointer, [cgutils.intp_t(offset)]), vector.as_pointer())

        sums = [builder.load(at(start, 0), align=4), *[zero] * (_CHAINS - 1)]
        for row in range(matrix.shape[0]):
            value = builder.load(builder.gep(values, [cgutils.intp_t(row)]))
            spread = builder.shuffle_vector(builder.insert_element(zero, value, cgutils.int32_t(0)), zero, first_lane)
            product = builder.fmul(spread, builder.load(at(weights, row * WIDTH), align=4), flags=["contract"])
            sums[row % _CHAINS] = builder.fadd(sums[row % _CHAINS], product, flags=["contract"])
        total = sums[0]
        for part in sums[1:]:
            total = builder.fadd(total, part)
        builder.store(builder.select(builder.fcmp_ordered(">", total, zero), total, zero), at(target, 0), align=4)
        return context.get_dummy_value()

    return types.void(inputs, matrix, bias, out), emit


@instruction(_layer)
def layer(inputs: Floats, matrix: Floats, bias: Floats, out: Floats) -> None:
    """The matrix is a field of a record."""
    out[:] = np.maximum(inputs @ matrix + bias, 0)
