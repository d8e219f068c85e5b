"""Sixteen numbers that a kernel holds in vector registers, and works on with Python's operators.

As plain Python they are a numpy array. The other operand has the same type, or is a single number.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from likewise_engine.runtime.intrinsics import LANES
from likewise_engine.runtime.jit import instruction

Lanes = NDArray[Any]


class _Type(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"lanes({element})")


@register_model(_Type)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Type) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), LANES))


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: _Type) -> Any:
    if given == kind:
        return value
    empty, number = ir.Constant(context.get_value_type(kind), None), context.cast(builder, value, given, kind.element)
    first = builder.insert_element(empty, number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None))


def _define(operation: Any, unsigned: Callable[..., Any] | None, real: Callable[..., Any] | None = None) -> None:
    def typer(left: Any, right: Any) -> _Type | None:
        kind, other = (left, right) if isinstance(left, _Type) else (right, left)
        if not isinstance(kind, _Type) or not (other == kind or isinstance(other, types.Number)):
            return None
        return _Type(types.boolean) if operation is operator.gt else kind

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = next(each for each in signature.args if isinstance(each, _Type))
        operands = (_spread(context, builder, *each, kind) for each in zip(arguments, signature.args, strict=True))
        chosen = real if isinstance(kind.element, types.Float) else unsigned
        assert chosen
        return chosen(builder, *operands)

    type_callable(operation)(lambda _: typer)
    for kinds in ((_Type, _Type), (_Type, types.Number), (types.Number, _Type)):
        lower_builtin(operation, *kinds)(emit)


def _shift(builder: Any, value: Any, by: Any) -> Any:
    """As in numpy, a shift by the whole width or more gives 0."""
    within = builder.icmp_unsigned("<", by, ir.Constant(by.type, [by.type.element.width] * LANES))
    return builder.select(within, builder.shl(value, by), ir.Constant(value.type, None))


_define(operator.add, ir.IRBuilder.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.mul, ir.IRBuilder.fmul)
_define(operator.truediv, None, ir.IRBuilder.fdiv)
_define(operator.floordiv, ir.IRBuilder.udiv)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.lshift, _shift)
_define(
    operator.gt,
    lambda builder, *both: builder.icmp_unsigned(">", *both),
    lambda builder, *both: builder.fcmp_ordered(">", *both),
)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), context.get_value_type(_Type(array.dtype)).as_pointer())


def _load(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return _Type(array.dtype)(array, types.int64), emit


@instruction(_load)
def load(array: Lanes, start: int) -> Lanes:
    return np.array(array[start : start + LANES])


def _store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        narrowed = lanes.element != array.dtype
        builder.store(builder.fptrunc(arguments[2], address.type.pointee) if narrowed else arguments[2], address, 1)
        return context.get_dummy_value()

    return types.void(array, types.int64, lanes), emit


@instruction(_store)
def store(array: Lanes, start: int, lanes: Lanes) -> None:
    """The array has the lanes' type, or floats for their doubles."""
    array[start : start + LANES] = lanes


def _where(_: Any, condition: Any, lanes: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments[:2], _spread(context, builder, arguments[2], otherwise, lanes))

    return lanes(condition, lanes, otherwise), emit


@instruction(_where)
def where(condition: Lanes, lanes: Lanes, otherwise: Lanes | int) -> Lanes:
    return np.where(condition, lanes, otherwise)


def _bits_in(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        name = f"llvm.ctpop.v{LANES}i{kind.element.width}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name), arguments
        )

    return lanes(lanes), emit


@instruction(_bits_in)
def bits_in(lanes: Lanes) -> Lanes:
    """How many bits are set in each."""
    return np.array([each.bit_count() for each in lanes.tolist()], lanes.dtype)


def _as_doubles(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.uitofp(arguments[0], context.get_value_type(signature.return_type))

    return _Type(types.float64)(lanes), emit


@instruction(_as_doubles)
def as_doubles(lanes: Lanes) -> Lanes:
    return lanes.astype(np.float64)
