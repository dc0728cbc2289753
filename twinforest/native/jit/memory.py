"""Reading and writing C-contiguous arrays by flat offsets, an element or eight lanes at a time.

Bounds are not checked. An array that is read in lanes needs room for a whole last block.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from twinforest.native.jit.lanes import LANES, LanesType, as_lanes, lanes_of, positions

FIELDS = 4
"""In a record of `load_records`, `store_records` and `add_record`."""


def element(context: Any, builder: Any, signature: Any, arguments: Any, array: int = 0, offset: int = 1) -> Any:
    """A pointer, from the arguments in these two places."""
    data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
    return builder.gep(data, [context.cast(builder, arguments[offset], signature.args[offset], types.intp)])


def as_vector(builder: Any, pointer: Any, length: int = LANES) -> Any:
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, length).as_pointer())


def _if_flat(signature: Any, generate: Any) -> Any:
    arrays = [kind for kind in signature.args if isinstance(kind, types.Array)]
    return (signature, generate) if all(array.layout == "C" for array in arrays) else None


@intrinsic
def get(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the strides and the test for a negative index. Integers widen."""
    result = types.int64 if isinstance(array.dtype, types.Integer) else array.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, builder.load(element(context, builder, signature, arguments)), array.dtype, result)

    return _if_flat(result(array, offset), generate)


@intrinsic
def put(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(
            context.cast(builder, arguments[2], value, array.dtype), element(context, builder, signature, arguments)
        )
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset, value), generate)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(as_vector(builder, element(context, builder, signature, arguments)), align=1)

    return _if_flat(LanesType(array.dtype)(array, offset), generate)


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = as_lanes(context, builder, arguments[2], value, LanesType(array.dtype))
        builder.store(lanes, as_vector(builder, element(context, builder, signature, arguments)), align=1)
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset, value), generate)


@intrinsic
def load_every(_: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Lane i is the element at `offset + stride * i`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, step = element(context, builder, signature, arguments), arguments[2]
        return lanes_of(
            builder, [builder.load(builder.gep(first, [builder.mul(step, step.type(lane))])) for lane in range(LANES)]
        )

    return _if_flat(LanesType(array.dtype)(array, offset, types.intp), generate)


@intrinsic
def gather(_: Any, array: Any, offset: Any, stride: Any, indices: Any, start: Any) -> Any:
    """Lane i is the element at `offset + stride * indices[start + i]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, listed = (
            element(context, builder, signature, arguments),
            element(context, builder, signature, arguments, 3, 4),
        )
        elements = []
        for lane in range(LANES):
            index = builder.load(builder.gep(listed, [ir.IntType(64)(lane)]))
            distance = builder.mul(context.cast(builder, index, indices.dtype, types.intp), arguments[2])
            elements.append(builder.load(builder.gep(first, [distance])))
        return lanes_of(builder, elements)

    return _if_flat(LanesType(array.dtype)(array, offset, types.intp, indices, start), generate)


@intrinsic
def load_records(_: Any, array: Any, offset: Any) -> Any:
    """Eight records that lie end to end, as lanes for each field."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = as_vector(builder, element(context, builder, signature, arguments), FIELDS * LANES)
        records = builder.load(pointer, align=1)
        fields = [
            builder.shuffle_vector(records, records, positions(range(field, FIELDS * LANES, FIELDS)))
            for field in range(FIELDS)
        ]
        return context.make_tuple(builder, signature.return_type, fields)

    return _if_flat(types.UniTuple(LanesType(array.dtype), FIELDS)(array, offset), generate)


@intrinsic
def store_records(_: Any, array: Any, offset: Any, fields: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = [builder.extract_value(arguments[2], field) for field in range(FIELDS)]
        halves = [builder.shuffle_vector(*pair, positions(range(2 * LANES))) for pair in (lanes[:2], lanes[2:])]
        order = positions(LANES * field + lane for lane in range(LANES) for field in range(FIELDS))
        pointer = as_vector(builder, element(context, builder, signature, arguments), FIELDS * LANES)
        builder.store(builder.shuffle_vector(*halves, order), pointer, align=1)
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset, fields), generate)


@intrinsic
def add_record(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Add the first lanes to one record of integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        record = as_vector(builder, element(context, builder, signature, arguments), FIELDS)
        terms = builder.shuffle_vector(arguments[2], arguments[2], positions(range(FIELDS)))
        builder.store(builder.add(builder.load(record, align=1), terms), record, align=1)
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset, lanes), generate)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring an element into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, number = (
            builder.bitcast(element(context, builder, signature, arguments), cgutils.voidptr_t),
            ir.IntType(32),
        )
        function_type = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])  # To read, into every level, as data.
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset), generate)
