"""Everything that depends on numba's private features: options, the cache, checks, strategies and vector types."""
