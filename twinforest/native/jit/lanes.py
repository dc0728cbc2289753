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


def positions(numbers: Iterable[int]) -> Any:
    listed = list(numbers)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(listed)), listed)


def as_lanes(context: Any, builder: Any, value: Any, value_type: Any, wanted: LanesType) -> Any:
    if isinstance(value_type, LanesType):
        return value
    return lanes_of(builder, [context.cast(builder, value, value_type, wanted.dtype)] * LANES)


def lanes_of(builder: Any, scalars: list[Any]) -> Any:
    lanes = ir.Constant(ir.VectorType(scalars[0].type, LANES), None)
    for lane, scalar in enumerate(scalars):
        lanes = builder.insert_element(lanes, scalar, ir.IntType(32)(lane))
    return lanes


def _compare(builder: Any, dtype: Any, symbol: str, *operands: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, *operands)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, *operands)


def _call(builder: Any, name: str, *operands: Any) -> Any:
    vector = operands[0].type
    function_type = ir.FunctionType(vector, [vector] * len(operands))
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """The scalar in every lane."""
    result = LanesType(types.unliteral(scalar))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return as_lanes(context, builder, arguments[0], scalar, result)

    return result(scalar), generate


@intrinsic
def lane_numbers(_: Any) -> Any:
    return LanesType(types.int32)(), lambda *_: positions(range(LANES))


@intrinsic
def converted(_: Any, lanes: Any, kind: Any) -> Any:
    """To a numpy type. A mask gives 0 or 1, and floats are truncated. Integers must fit in an int32."""
    source, target = lanes.dtype, kind.instance_type
    if isinstance(source, types.Float):
        instruction = "fpext" if isinstance(target, types.Float) else "fptosi"
    else:
        instruction = "sitofp" if isinstance(target, types.Float) else "zext"

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], context.get_value_type(signature.return_type))

    return LanesType(target)(lanes, kind), generate


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(arguments[0], arguments[1], as_lanes(context, builder, arguments[2], otherwise, chosen))

    return chosen(mask, chosen, otherwise), generate


@intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with the first lane in its lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def bits_as_mask(_: Any, bits: Any) -> Any:
    """The reverse of `lane_bits`. It is quick only where `has_mask_registers`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte = context.cast(builder, arguments[0], bits, types.uint8)
        return builder.bitcast(byte, ir.VectorType(ir.IntType(1), LANES))

    return LanesType(types.boolean)(bits), generate


@intrinsic
def has_mask_registers(_: Any) -> Any:
    """Whether the code is compiled for AVX-512. It is a constant, so that the other branch costs nothing."""

    def generate(context: Any, *_: Any) -> Any:
        return context.get_constant(types.boolean, "+avx512dq" in context.codegen().magic_tuple()[2].split(","))

    return types.boolean(), generate


@intrinsic
def permuted(_: Any, lanes: Any, order: Any) -> Any:
    """Lane i is `lanes[order[i]]`, for lanes of 32 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if "+avx2" in context.codegen().magic_tuple()[2].split(","):
            # LLVM does not find this instruction by itself.
            return _call(builder, "llvm.x86.avx2.permd", arguments[0], builder.zext(arguments[1], arguments[0].type))
        sources = [builder.extract_element(arguments[1], ir.IntType(32)(lane)) for lane in range(LANES)]
        return lanes_of(builder, [builder.extract_element(arguments[0], source) for source in sources])

    return lanes(lanes, order), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def leading_zeros(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctlz(arguments[0], cgutils.false_bit)


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """Fused where the processor can, so results are portable only if the product is exact."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "llvm.fmuladd.v8f64", *arguments)

    return first(first, second, addend), generate


def _float_function(name: str) -> Any:
    def apply(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _call(builder, f"llvm.{name}.v8f{lanes.dtype.bitwidth}", *arguments)

        return lanes(lanes), generate

    return intrinsic(apply)


rounded, square_root = map(_float_function, ("rint", "sqrt"))

Emitter = Callable[..., Any]
"""From a builder, a dtype and two vectors to their result."""


def _choice(symbol: str) -> Emitter:
    return lambda builder, dtype, *operands: builder.select(_compare(builder, dtype, symbol, *operands), *operands)


def _arithmetic(on_signed: str, on_floats: str = "", on_unsigned: str = "") -> Emitter:
    def emit(builder: Any, dtype: Any, *operands: Any) -> Any:
        on_integers = on_signed if getattr(dtype, "signed", True) else on_unsigned or on_signed
        return getattr(builder, on_floats if isinstance(dtype, types.Float) else on_integers)(*operands)

    return emit


def _comparison(symbol: str) -> Emitter:
    return lambda builder, dtype, *operands: _compare(builder, dtype, symbol, *operands)


emit_larger, emit_smaller = _choice(">"), _choice("<")


@intrinsic
def absolute(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(lanes.dtype, types.Float):
            return _call(builder, f"llvm.fabs.v8f{lanes.dtype.bitwidth}", *arguments)
        return emit_larger(builder, lanes.dtype, arguments[0], builder.sub(arguments[0].type(None), arguments[0]))

    return lanes(lanes), generate


def _reduction(emit: Emitter) -> Any:
    """By halves, so the result is the same at any processor's width."""

    def reduce(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            total = arguments[0]
            for half in (4, 2, 1):
                others = builder.shuffle_vector(total, total, positions(lane ^ half for lane in range(LANES)))
                total = emit(builder, lanes.dtype, total, others)
            return builder.extract_element(total, ir.IntType(32)(0))

        return lanes.dtype(lanes), generate

    return intrinsic(reduce)


sum_lanes, largest_lane = _reduction(_arithmetic("add", "fadd")), _reduction(emit_larger)


def _define(operation: Callable[..., Any], emit: Emitter, gives_mask: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, LanesType) and (right == left or isinstance(right, types.Number)):
            return LanesType(types.boolean) if gives_mask else left
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left_type, right_type = signature.args
        right = as_lanes(context, builder, arguments[1], right_type, left_type)
        return emit(builder, left_type.dtype, arguments[0], right)

    type_callable(operation)(lambda _: typer)
    lower_builtin(operation, LanesType, types.Any)(generate)


def larger(left: Any, right: Any) -> Any:
    """`right` where either is NaN."""


def smaller(left: Any, right: Any) -> Any:
    """`right` where either is NaN."""


for _operations, _emit in [
    ((operator.add, operator.iadd), _arithmetic("add", "fadd")),
    ((operator.sub, operator.isub), _arithmetic("sub", "fsub")),
    ((operator.mul,), _arithmetic("mul", "fmul")),
    ((operator.truediv,), _arithmetic("", "fdiv")),
    ((operator.and_, operator.iand), _arithmetic("and_")),
    ((operator.or_,), _arithmetic("or_")),
    ((operator.xor,), _arithmetic("xor")),
    ((operator.lshift,), _arithmetic("shl")),
    ((operator.rshift,), _arithmetic("ashr", on_unsigned="lshr")),
    ((larger,), emit_larger),
    ((smaller,), emit_smaller),
]:
    for _operation in _operations:
        _define(_operation, _emit)

for _test, _symbol in [
    (operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.ge, ">="),
    (operator.eq, "=="), (operator.ne, "!="),
]:  # fmt: skip
    _define(_test, _comparison(_symbol), gives_mask=True)
