"""Reading and writing C-contiguous arrays by flat offsets, an element or eight lanes at a time.

Bounds are checked only in the checked mode. An array that is read in lanes needs room for a whole last block.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from twinforest.native.jit.checking import check_access
from twinforest.native.jit.lanes import LANES, LanesType, as_lanes, lanes_of, positions

FIELDS = 4
"""The numbers in a record."""


def element(
    context: Any, builder: Any, signature: Any, arguments: Any, count: int, array: int = 0, offset: int = 1
) -> Any:
    """A pointer to `count` elements. `array` and `offset` say which of the intrinsic's arguments locate them."""
    data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
    pointer = builder.gep(data, [context.cast(builder, arguments[offset], signature.args[offset], types.intp)])
    if count:
        check_access(context, builder, signature.args[array], arguments[array], pointer, count)
    return pointer


def as_vector(builder: Any, pointer: Any, length: int = LANES) -> Any:
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, length).as_pointer())


def _vector(context: Any, builder: Any, signature: Any, arguments: Any, length: int) -> Any:
    return as_vector(builder, element(context, builder, signature, arguments, length), length)


def _load_scattered(context: Any, builder: Any, signature: Any, arguments: Any, indices: list[Any]) -> Any:
    """Lane i is the element at `offset + stride * indices[i]`, for the arguments array, offset and stride."""
    first = element(context, builder, signature, arguments, 0)
    pointers = [builder.gep(first, [builder.mul(index, arguments[2])]) for index in indices]
    for pointer in pointers:
        check_access(context, builder, signature.args[0], arguments[0], pointer, 1)
    return lanes_of(builder, [builder.load(pointer) for pointer in pointers])


def _if_flat(signature: Any, generate: Any) -> Any:
    arrays = [kind for kind in signature.args if isinstance(kind, types.Array)]
    return (signature, generate) if all(array.layout == "C" for array in arrays) else None


@intrinsic
def get(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the strides and the test for a negative index. Integers widen."""
    result = types.int64 if isinstance(array.dtype, types.Integer) else array.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(
            builder, builder.load(element(context, builder, signature, arguments, 1)), array.dtype, result
        )

    return _if_flat(result(array, offset), generate)


@intrinsic
def put(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(
            context.cast(builder, arguments[2], value, array.dtype), element(context, builder, signature, arguments, 1)
        )
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset, value), generate)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_vector(context, builder, signature, arguments, LANES), align=1)

    return _if_flat(LanesType(array.dtype)(array, offset), generate)


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = as_lanes(context, builder, arguments[2], value, LanesType(array.dtype))
        builder.store(lanes, _vector(context, builder, signature, arguments, LANES), align=1)
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset, value), generate)


@intrinsic
def load_every(_: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Lane i is the element at `offset + stride * i`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load_scattered(context, builder, signature, arguments, [cgutils.intp_t(lane) for lane in range(LANES)])

    return _if_flat(LanesType(array.dtype)(array, offset, types.intp), generate)


@intrinsic
def gather(_: Any, array: Any, offset: Any, stride: Any, indices: Any, start: Any) -> Any:
    """Lane i is the element at `offset + stride * indices[start + i]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        listed = element(context, builder, signature, arguments, LANES, array=3, offset=4)
        found = [builder.load(builder.gep(listed, [cgutils.intp_t(lane)])) for lane in range(LANES)]
        widened = [context.cast(builder, index, indices.dtype, types.intp) for index in found]
        return _load_scattered(context, builder, signature, arguments, widened)

    return _if_flat(LanesType(array.dtype)(array, offset, types.intp, indices, start), generate)


@intrinsic
def load_records(_: Any, array: Any, offset: Any) -> Any:
    """Eight records that lie end to end, as lanes for each field."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _vector(context, builder, signature, arguments, FIELDS * LANES)
        records = builder.load(pointer, align=1)
        fields = [
            builder.shuffle_vector(records, records, positions(range(field, FIELDS * LANES, FIELDS)))
            for field in range(FIELDS)
        ]
        return context.make_tuple(builder, signature.return_type, fields)

    return _if_flat(types.UniTuple(LanesType(array.dtype), FIELDS)(array, offset), generate)


@intrinsic
def gather_records(_: Any, array: Any, numbers: Any) -> Any:
    """The records with these eight numbers, as lanes for each field."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, records = context.make_array(array)(context, builder, arguments[0]).data, []
        for lane in range(LANES):
            number = builder.zext(builder.extract_element(arguments[1], ir.IntType(32)(lane)), cgutils.intp_t)
            pointer = builder.gep(data, [builder.mul(number, cgutils.intp_t(FIELDS))])
            check_access(context, builder, array, arguments[0], pointer, FIELDS)
            records.append(builder.load(as_vector(builder, pointer, FIELDS), align=1))
        # Both halves of the lanes are transposed at once, by the shuffles that processors do within a half.
        rows = [
            builder.shuffle_vector(records[row], records[row + FIELDS], positions(range(LANES)))
            for row in range(FIELDS)
        ]

        def within_halves(two: list[Any], order: tuple[int, ...]) -> Any:
            return builder.shuffle_vector(*two, positions([*order, *(place + FIELDS for place in order)]))

        pairs = [
            [within_halves(two, order) for two in (rows[:2], rows[2:])] for order in ((0, 8, 1, 9), (2, 10, 3, 11))
        ]
        fields = [within_halves(two, order) for two in pairs for order in ((0, 1, 8, 9), (2, 3, 10, 11))]
        return context.make_tuple(builder, signature.return_type, fields)

    return _if_flat(types.UniTuple(LanesType(array.dtype), FIELDS)(array, numbers), generate)


@intrinsic
def store_records(_: Any, array: Any, offset: Any, fields: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = [builder.extract_value(arguments[2], field) for field in range(FIELDS)]
        halves = [builder.shuffle_vector(*pair, positions(range(2 * LANES))) for pair in (lanes[:2], lanes[2:])]
        order = positions(LANES * field + lane for lane in range(LANES) for field in range(FIELDS))
        pointer = _vector(context, builder, signature, arguments, FIELDS * LANES)
        builder.store(builder.shuffle_vector(*halves, order), pointer, align=1)
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset, fields), generate)


@intrinsic
def add_record(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Add the first lanes to one record of integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        record = _vector(context, builder, signature, arguments, FIELDS)
        terms = builder.shuffle_vector(arguments[2], arguments[2], positions(range(FIELDS)))
        builder.store(builder.add(builder.load(record, align=1), terms), record, align=1)
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset, lanes), generate)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring an element into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(element(context, builder, signature, arguments, 1), cgutils.voidptr_t)
        number = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])  # To read, into every level, as data.
        return context.get_dummy_value()

    return _if_flat(types.none(array, offset), generate)
