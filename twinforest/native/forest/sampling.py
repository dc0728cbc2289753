"""Which rows each tree grows on, estimates with, and leaves out of bag."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from twinforest.core.forest.options import ForestOptions
from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.random.mt64 import shuffle


class SamplingPlan(NamedTuple):
    """A unit is a cluster, or else a row. The two cluster arrays are empty without clusters."""

    num_units: int
    units_per_tree: int
    growing_units: int
    trees_per_group: int
    honest: bool
    cluster_rows: Array
    """All rows, cluster by cluster."""
    cluster_starts: Array
    rows_per_cluster: int
    """The most rows that a tree takes from one cluster."""
    most_rows: int
    most_growing_rows: int


class Subsample(NamedTuple):
    """Workspace. After `draw_tree_rows`, `rows` holds the growing rows, then the estimation rows."""

    group_units: Array
    tree_units: Array
    rows: Array


def plan_sampling(options: ForestOptions, num_rows: int, clusters: Array | None) -> SamplingPlan:
    cluster_rows: Array
    if clusters is None:
        sizes, cluster_rows, starts = np.ones(num_rows, np.int64), np.empty(0), np.empty(0)
    else:
        by_first_appearance = pd.factorize(clusters)[0]
        sizes = np.bincount(by_first_appearance)
        cluster_rows, starts = np.argsort(by_first_appearance, kind="stable"), np.r_[0, np.cumsum(sizes)]
    rows_per_cluster = int(sizes.min() if options.equalize_cluster_weights else sizes.max())
    per_tree = options.units_per_tree(len(sizes))
    growing = math.ceil(per_tree * options.honesty_fraction) if options.honesty else per_tree
    largest_first = np.minimum(np.sort(sizes)[::-1], rows_per_cluster)
    return SamplingPlan(
        num_units=len(sizes),
        units_per_tree=per_tree,
        growing_units=growing,
        trees_per_group=options.ci_group_size,
        honest=options.honesty,
        cluster_rows=cluster_rows.astype(np.uint32),
        cluster_starts=starts.astype(np.uint32),
        rows_per_cluster=rows_per_cluster,
        most_rows=int(largest_first[:per_tree].sum()),
        most_growing_rows=int(largest_first[:growing].sum()),
    )


def new_subsample(plan: SamplingPlan) -> Subsample:
    return Subsample(
        np.empty(plan.num_units, np.uint32),
        np.empty(plan.num_units, np.uint32),
        np.empty(max(plan.most_rows, len(plan.cluster_rows)), np.uint32),
    )


@helper
def draw_group_units(generator: Array, subsample: Subsample) -> None:
    units = subsample.group_units
    for unit in range(len(units)):
        units[unit] = unit
    shuffle(generator, units)


@helper
def draw_tree_rows(generator: Array, plan: SamplingPlan, subsample: Subsample) -> tuple[int, int]:
    """Return how many rows the tree grows on, and how many it has in all."""
    # The trees of a group all draw from the same half of the units.
    pool = subsample.tree_units[: plan.units_per_tree if plan.trees_per_group == 1 else plan.num_units // 2]
    _copy(subsample.group_units, pool)
    if plan.trees_per_group > 1:
        shuffle(generator, pool)
    units = pool[: plan.units_per_tree]
    if plan.honest:
        shuffle(generator, units)
    if not len(plan.cluster_rows):
        _copy(units, subsample.rows[: len(units)])
        return plan.growing_units, len(units)

    num_growing = num_rows = 0
    for place in range(len(units)):
        members = plan.cluster_rows[plan.cluster_starts[units[place]] : plan.cluster_starts[units[place] + 1]]
        taken = subsample.rows[num_rows : num_rows + len(members)]
        _copy(members, taken)
        if len(members) > plan.rows_per_cluster:
            shuffle(generator, taken)
        num_rows += min(len(members), plan.rows_per_cluster)
        if place < plan.growing_units:
            num_growing = num_rows
    return num_growing, num_rows


@helper
def mark_in_bag(plan: SamplingPlan, subsample: Subsample, in_bag: Array) -> None:
    """Set a bit for every row of the tree's units, even rows that equalising left unused."""
    for unit in subsample.tree_units[: plan.units_per_tree]:
        if len(plan.cluster_rows):
            for row in plan.cluster_rows[plan.cluster_starts[unit] : plan.cluster_starts[unit + 1]]:
                in_bag[row >> 3] |= 1 << (row & 7)
        else:
            in_bag[unit >> 3] |= 1 << (unit & 7)


@inlined
def _copy(source: Array, target: Array) -> None:
    for place in range(len(target)):
        target[place] = source[place]
