"""Allocating the arrays that kernels work in."""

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
