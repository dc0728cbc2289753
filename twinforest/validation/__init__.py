"""Checks that two implementations agree."""

from twinforest.validation.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
