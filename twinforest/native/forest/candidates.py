"""Drawing the covariates that a node may split on."""

from typing import NamedTuple

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper
from twinforest.native.random.mt64 import integer_below, skip_words, uniform
from twinforest.native.random.poisson import Poisson, draw_poisson, poisson_with_mean


class CandidatePlan(NamedTuple):
    how_many: Poisson
    fewest_to_shuffle: int
    """Below this many candidates, grf draws them one at a time and discards repeats."""


ALL_CANDIDATES = CandidatePlan(poisson_with_mean(0), 0)
"""Every covariate, in order, with no random numbers spent."""


def plan_candidates(mtry: int, num_columns: int, num_other_columns: int) -> CandidatePlan:
    """`num_other_columns` counts what grf's training matrix holds besides covariates; it enters its choice."""
    return CandidatePlan(poisson_with_mean(mtry), (num_columns + num_other_columns) // 10)


@helper
def draw_candidates(generator: Array, plan: CandidatePlan, columns: Array, needed: bool) -> int:
    """Put the drawn covariates at the front of `columns`, which has a place for each, and return how many.

    A node that cannot split has no need of them, but must move the generator on just as far.
    """
    num_columns = len(columns)
    if not plan.how_many.mean:
        for column in range(num_columns):
            columns[column] = column
        return num_columns
    count = max(1, min(draw_poisson(generator, plan.how_many), num_columns))
    if count < plan.fewest_to_shuffle:
        drawn = 0
        while drawn < count:
            column = integer_below(generator, num_columns)
            repeats = 0
            for earlier in range(drawn):
                repeats += columns[earlier] == column
            columns[drawn] = column
            drawn += repeats == 0
    elif needed:
        for column in range(num_columns):
            columns[column] = column
        for place in range(count):
            other = np.uint32(min(int(place + uniform(generator) * (num_columns - place)), num_columns - 1))
            columns[place], columns[other] = columns[other], columns[place]
    else:
        skip_words(generator, count)
    return count
