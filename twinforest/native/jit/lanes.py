"""Eight numbers that kernels treat as one value.

Operators work lane by lane, and a scalar on the right is used in every lane. Each lane rounds exactly as
scalar code would. These are LLVM's portable vectors, so any processor runs them, at its own width.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: LanesType) -> None:
        element = manager.lookup(lanes_type.dtype).get_value_type()
        super().__init__(manager, lanes_type, ir.VectorType(element, LANES))


def _as_lanes(context: Any, builder: Any, value: Any, value_type: Any, wanted: LanesType) -> Any:
    if isinstance(value_type, LanesType):
        return value
    blank = ir.Constant(context.get_value_type(wanted), None)
    first = builder.insert_element(blank, context.cast(builder, value, value_type, wanted.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, offset_type = signature.args[:2]
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    return builder.gep(data, [context.cast(builder, arguments[1], offset_type, types.intp)])


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = context.get_value_type(LanesType(signature.args[0].dtype))
    return builder.bitcast(_element(context, builder, signature, arguments), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The eight elements from a flat offset into a C-contiguous array. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return (LanesType(array.dtype)(array, offset), generate) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _as_lanes(context, builder, arguments[2], value, LanesType(array.dtype))
        builder.store(lanes, _address(context, builder, signature, arguments), align=1)
        return context.get_dummy_value()

    return (types.none(array, offset, value), generate) if array.layout == "C" else None


@intrinsic
def get(_: Any, array: Any, offset: Any) -> Any:
    """One element by its flat offset, which saves the strides and the test for a negative index. Integers widen."""
    result = types.int64 if isinstance(array.dtype, types.Integer) else array.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(
            builder, builder.load(_element(context, builder, signature, arguments)), array.dtype, result
        )

    return (result(array, offset), generate) if array.layout == "C" else None


@intrinsic
def put(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(
            context.cast(builder, arguments[2], value, array.dtype), _element(context, builder, signature, arguments)
        )
        return context.get_dummy_value()

    return (types.none(array, offset, value), generate) if array.layout == "C" else None


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """The scalar in every lane."""
    result = LanesType(types.unliteral(scalar))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[0], scalar, result)

    return result(scalar), generate


@intrinsic
def sum_lanes(_: Any, lanes: Any) -> Any:
    """By halves, so the result is the same at any processor's width."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = arguments[0]
        for half in (4, 2, 1):
            total = builder.fadd(
                total, builder.shuffle_vector(total, total, _positions(place ^ half for place in range(LANES)))
            )
        return builder.extract_element(total, ir.IntType(32)(0))

    return lanes.dtype(lanes), generate


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(arguments[0], arguments[1], _as_lanes(context, builder, arguments[2], otherwise, chosen))

    return chosen(mask, chosen, otherwise), generate


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.is_not_null(builder, builder.bitcast(arguments[0], ir.IntType(LANES)))

    return types.boolean(mask), generate


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """Fused where the processor can, so results are portable only if the product is exact."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        function_type = ir.FunctionType(vector, [vector] * 3)
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, "llvm.fmuladd.v8f64"), arguments
        )

    return first(first, second, addend), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def _conversion(instruction: str, dtype: Any) -> Any:
    def convert(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(arguments[0], context.get_value_type(signature.return_type))

        return LanesType(dtype)(lanes), generate

    return intrinsic(convert)


low_int32 = _conversion("trunc", types.int32)
int_to_float32 = _conversion("sitofp", types.float32)


@intrinsic
def high_int32(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = builder.bitcast(arguments[0], ir.VectorType(ir.IntType(32), 2 * LANES))
        return builder.shuffle_vector(halves, halves, _positions(range(1, 2 * LANES, 2)))

    return LanesType(types.int32)(lanes), generate


@intrinsic
def larger(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return first(first, second), generate


def _positions(positions: Iterable[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), LANES), list(positions))


def _rearrangement(*positions: int) -> Any:
    """Position 8 stands for a zero."""

    def rearrange(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.shuffle_vector(arguments[0], ir.Constant(arguments[0].type, None), _positions(positions))

        return lanes(lanes), generate

    return intrinsic(rearrange)


lower_half_twice = _rearrangement(0, 1, 2, 3, 0, 1, 2, 3)
upper_half_twice = _rearrangement(4, 5, 6, 7, 4, 5, 6, 7)
lower_half_moved_up = _rearrangement(8, 8, 8, 8, 0, 1, 2, 3)


def _define(operation: Callable[..., Any], emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, LanesType) and (right == left or isinstance(right, types.Number)):
            return LanesType(types.boolean) if gives_mask else left
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left_type, right_type = signature.args
        right = _as_lanes(context, builder, arguments[1], right_type, left_type)
        return emit(builder, isinstance(left_type.dtype, types.Float), arguments[0], right)

    type_callable(operation)(lambda _: typer)
    lower_builtin(operation, LanesType, types.Any)(generate)


def _arithmetic(on_integers: str, on_floats: str) -> Callable[..., Any]:
    return lambda builder, is_float, *operands: getattr(builder, on_floats if is_float else on_integers)(*operands)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, is_float, *operands: (builder.fcmp_ordered if is_float else builder.icmp_signed)(
        symbol, *operands
    )


for _operations, _on_integers, _on_floats in [
    ((operator.add, operator.iadd), "add", "fadd"),
    ((operator.sub, operator.isub), "sub", "fsub"),
    ((operator.mul,), "mul", "fmul"),
    ((operator.truediv,), "", "fdiv"),
    ((operator.and_, operator.iand), "and_", ""),
    ((operator.xor,), "xor", ""),
    ((operator.rshift,), "ashr", ""),
]:
    for _operation in _operations:
        _define(_operation, _arithmetic(_on_integers, _on_floats))

for _test, _symbol in [
    (operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.ge, ">="),
    (operator.eq, "=="), (operator.ne, "!="),
]:  # fmt: skip
    _define(_test, _comparison(_symbol), gives_mask=True)
