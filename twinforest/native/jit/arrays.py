"""The arrays that kernels read and work in."""

import math
from typing import Any

import numpy as np

from twinforest.core.typing import Array

_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Zeros that start on a cache line, so that no load of eight lanes straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def read_only(values: Any) -> Array:
    """Contiguous doubles that cannot be written to, so that one compiled version serves whatever a user passes."""
    view = np.ascontiguousarray(values, np.float64).view()
    view.flags.writeable = False
    return view
