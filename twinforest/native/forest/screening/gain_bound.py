"""The steps that a gain bound supplies. A gain bound states a splitting rule's gain, for one node, in integers.

It packs what it needs of each row into one integer, the row's payload. Screening sums the unpacked payloads of each
possible left child, and the bound turns those sums into the cut's score. Every bound has the fields `size`, the node's
number of rows, `fewest_rows`, the fewest that a child may have, and `scale`, a Scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twinforest.native.jit.compiler import inlined, strategy
from twinforest.native.jit.lanes import larger, smaller, spread, where

NO_SPLIT = -1.0
"""The score or gain of a cut that is not allowed. All real ones are 0 or more."""


class Scale(NamedTuple):
    """How scores become gains. A cut's exact gain is within `slack` of `base + step² × (√score ± rounding)²`."""

    base: float
    step: float
    rounding: float
    """How far rounding the labels to whole steps can move the root of a score."""
    slack: float
    """How far floating point can move the exact search's gain."""
    precision: float
    """By what share rounded weights can move the root of a score."""


class Sums(NamedTuple):
    """Sums over eight sets of rows, as lanes of int32. Each gain bound says what the last three add up."""

    rows: Any
    first: Any
    second: Any
    third: Any


class BestCuts(NamedTuple):
    """The best cut seen so far on each of eight covariates, as lanes."""

    best: Any
    """Its score, or NO_SPLIT if there is none."""
    rank: Any
    """The highest rank that it sends left, as it does missing values.

    This is valid only if `best` is above `others`.
    """
    others: Any
    """At least the score of every other cut."""


@strategy
def unpack(bound: Any, payloads: Any) -> Sums:
    """What each of the rows with these payloads adds to the sums of a child."""
    raise NotImplementedError


@strategy
def score_cuts(bound: Any, left: Sums) -> Any:
    """The scores of these left children in float32, or NO_SPLIT if not allowed.

    The caller checks the numbers of rows.
    """
    raise NotImplementedError


@strategy
def bound_between(bound: Any, before: Sums, after: Sums) -> Any:
    """At least the score of any left child that holds the first set of rows and lies within the second."""
    return spread(np.float32(math.inf))


@strategy
def at_step(bound: Any, step: int, missing_right: int) -> Any:
    """The bound for the cut after this row in order, or after this bin. Most are the same for all cuts."""
    return bound


@inlined
def no_sums() -> Sums:
    zeros = spread(np.int32(0))
    return Sums(zeros, zeros, zeros, zeros)


@inlined
def added(sums: Sums, terms: Sums) -> Sums:
    return Sums(sums.rows + terms.rows, sums.first + terms.first, sums.second + terms.second, sums.third + terms.third)


@inlined
def only_where(mask: Any, terms: Sums) -> Sums:
    return Sums(
        where(mask, terms.rows, 0),
        where(mask, terms.first, 0),
        where(mask, terms.second, 0),
        where(mask, terms.third, 0),
    )


@inlined
def has_enough_rows(bound: Any, left: Sums) -> Any:
    """Whether both children of the cut have the fewest rows that they need."""
    return (left.rows >= bound.fewest_rows) & (left.rows <= bound.size - bound.fewest_rows)


@inlined
def no_cuts() -> BestCuts:
    return BestCuts(spread(np.float32(NO_SPLIT)), spread(np.uint32(0)), spread(np.float32(NO_SPLIT)))


@inlined
def with_cuts(best_cuts: BestCuts, scores: Any, ranks: Any) -> BestCuts:
    """The best cuts once one more on each covariate has been seen."""
    others = larger(best_cuts.others, smaller(best_cuts.best, scores))
    return BestCuts(larger(best_cuts.best, scores), where(scores > best_cuts.best, ranks, best_cuts.rank), others)
