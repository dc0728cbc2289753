"""The steps that a gauge supplies. A gauge is a rule's gain in the survey's terms, for one node.

It packs what it needs of each row into an integer, the payload. Its fields `size` and `fewest_rows` are the
node's rows and the fewest that a child may have, and `scale` is a Scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.native.jit.compiler import inlined, strategy
from twinforest.native.jit.lanes import larger, smaller, spread, where

NO_SPLIT = -1.0


class Scale(NamedTuple):
    """A cut's gain is `base + unit² × score`, but for two errors."""

    base: float
    unit: float
    rounding: float
    """How far rounding the labels to whole units can move the root of a score."""
    slack: float
    """How far rounding can move the exact search's gain."""


class Sums(NamedTuple):
    """Lanes of int32, for eight sets of rows. The gauge says what the last three count."""

    rows: Any
    first: Any
    second: Any
    third: Any


class Leaders(NamedTuple):
    """Lanes, for eight covariates."""

    best: Any
    """The score of some cut, or NO_SPLIT."""
    rank: Any
    """That cut's, which sends missing values left. It is known only if `best` is above `others`."""
    others: Any
    """At least the score of every other cut."""


@strategy
def unpack(gauge: Any, payloads: Any) -> Sums:
    """What each of these rows adds."""
    raise NotImplementedError


@strategy
def score_cuts(gauge: Any, left: Sums) -> Any:
    """In float32, with NO_SPLIT beyond a limit. The caller applies the limit on rows."""
    raise NotImplementedError


@strategy
def bound_between(gauge: Any, before: Sums, after: Sums) -> Any:
    """At least the score of any left child that holds the first set of rows and lies within the second."""
    return spread(np.float32(math.inf))


@inlined
def no_sums() -> Sums:
    zeros = spread(np.int32(0))
    return Sums(zeros, zeros, zeros, zeros)


@inlined
def added(sums: Sums, terms: Sums) -> Sums:
    return Sums(sums.rows + terms.rows, sums.first + terms.first, sums.second + terms.second, sums.third + terms.third)


@inlined
def has_enough_rows(gauge: Any, left: Sums) -> Any:
    """On both sides of the cut."""
    return (left.rows >= gauge.fewest_rows) & (left.rows <= gauge.size - gauge.fewest_rows)


@inlined
def no_leaders() -> Leaders:
    return Leaders(spread(np.float32(NO_SPLIT)), spread(np.uint32(0)), spread(np.float32(NO_SPLIT)))


@inlined
def with_cuts(leaders: Leaders, scores: Any, ranks: Any) -> Leaders:
    others = larger(leaders.others, smaller(leaders.best, scores))
    return Leaders(larger(leaders.best, scores), where(scores > leaders.best, ranks, leaders.rank), others)
