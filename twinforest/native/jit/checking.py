"""The checked mode, in which an access outside an array raises an IndexError. `TWINFOREST_CHECKED=1` turns it on."""

import os
from typing import Any

from llvmlite import ir
from numba.core import cgutils

CHECKED = os.environ.get("TWINFOREST_CHECKED", "") not in ("", "0")
_MOST_DIMENSIONS = 8


def check_access(context: Any, builder: Any, array_type: Any, array: Any, pointer: Any, count: int) -> None:
    """In the checked mode, emit a test that `count` elements from `pointer` lie within an array.

    The limits are those of the whole array that Python passed to the kernel. A slice of it would be too narrow, since
    the last block of lanes runs past the end of a slice by design.
    """
    if not CHECKED:
        return
    part = context.make_array(array_type)(context, builder, array)
    whole = context.make_array(array_type.copy(ndim=_MOST_DIMENSIONS))(context, builder)
    whole.data, whole.nitems, whole.itemsize = part.data, part.nitems, part.itemsize
    # An array that is a constant of the code has no parent.
    with builder.if_then(cgutils.is_not_null(builder, part.parent)):
        describe_type = ir.FunctionType(ir.IntType(32), [cgutils.voidptr_t] * 2)
        describe = cgutils.get_or_insert_function(builder.module, describe_type, "numba_adapt_ndarray")
        builder.call(
            describe, [builder.bitcast(each, cgutils.voidptr_t) for each in (part.parent, whole._getpointer())]
        )

    start, first, end = (
        builder.ptrtoint(address, cgutils.intp_t)
        for address in (whole.data, pointer, builder.gep(pointer, [cgutils.intp_t(count)]))
    )
    limit = builder.add(start, builder.mul(whole.nitems, whole.itemsize))
    is_outside = builder.or_(builder.icmp_unsigned("<", first, start), builder.icmp_unsigned(">", end, limit))
    with builder.if_then(is_outside, likely=False):
        message = f"{builder.module.name.partition('$')[0]} reached outside an array of {array_type.dtype}."
        context.call_conv.return_user_exc(builder, IndexError, (message,))
