"""Everything that depends on numba's private features: options, the cache, strategies and vector types."""
