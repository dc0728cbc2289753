"""A forest's settings once checked, with the defaults that depend on the data filled in."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from twinforest.core import settings
from twinforest.core.data import Sample
from twinforest.core.forest.seeding import Seeding
from twinforest.core.messages import counted
from twinforest.core.typing import Array

# The bridge has R start this many threads.
_MOST_LEGACY_THREADS = 4096


def default_mtry(num_columns: int) -> int:
    return min(math.ceil(math.sqrt(num_columns) + 20), num_columns)


@dataclass(frozen=True, kw_only=True)
class ForestOptions:
    """grf's arguments under our names, with its defaults."""

    num_trees: int
    mtry: int
    seed: int
    legacy_seed_threads: int | None = None
    equalize_cluster_weights: bool = False
    sample_fraction: float = 0.5
    min_node_size: int = 5
    honesty: bool = True
    honesty_fraction: float = 0.5
    honesty_prune_leaves: bool = True
    alpha: float = 0.05
    imbalance_penalty: float = 0.0
    ci_group_size: int = 2

    @property
    def num_groups(self) -> int:
        return (self.num_trees + self.num_trees % self.ci_group_size) // self.ci_group_size

    @property
    def trees_grown(self) -> int:
        return self.num_groups * self.ci_group_size

    @property
    def seeding(self) -> Seeding:
        return Seeding(self.seed, self.num_groups, self.legacy_seed_threads)

    def units_per_tree(self, num_units: int) -> int:
        """A unit is what trees draw: a cluster, or else a row."""
        if self.ci_group_size == 1:
            return int(num_units * self.sample_fraction)
        return math.ceil(num_units // 2 * (2 * self.sample_fraction))

    def for_nuisance(self) -> Self:
        """The options of the forests that estimate `y_hat` and `w_hat`."""
        return replace(
            self,
            num_trees=max(50, self.num_trees // 4),
            ci_group_size=1,
            min_node_size=5,
            honesty=True,
            honesty_fraction=0.5,
        )


def check_options(given: dict[str, Any], sample: Sample) -> ForestOptions:
    mtry = given["mtry"]
    options = ForestOptions(
        num_trees=settings.whole_number("num_trees", given["num_trees"]),
        mtry=default_mtry(sample.X.shape[1]) if mtry is None else settings.whole_number("mtry", mtry),
        equalize_cluster_weights=settings.flag("equalize_cluster_weights", given["equalize_cluster_weights"]),
        sample_fraction=settings.number_in("sample_fraction", given["sample_fraction"], 0, 1, "(]"),
        min_node_size=settings.whole_number("min_node_size", given["min_node_size"]),
        honesty=settings.flag("honesty", given["honesty"]),
        honesty_fraction=settings.number_in("honesty_fraction", given["honesty_fraction"], 0, 1),
        honesty_prune_leaves=settings.flag("honesty_prune_leaves", given["honesty_prune_leaves"]),
        alpha=settings.number_in("alpha", given["alpha"], 0, 0.5, "[]"),
        imbalance_penalty=settings.number_in("imbalance_penalty", given.get("imbalance_penalty", 0), 0, math.inf, "[)"),
        ci_group_size=settings.whole_number("ci_group_size", given.get("ci_group_size", 1)),
        legacy_seed_threads=check_legacy_seed_threads(given["legacy_seed_threads"]),
        seed=settings.forest_seed(given["seed"]),
    )
    _check_combinations(options, sample)
    return options


def check_legacy_seed_threads(count: Any) -> int | None:
    return None if count is None else settings.whole_number("legacy_seed_threads", count, most=_MOST_LEGACY_THREADS)


def _check_combinations(options: ForestOptions, sample: Sample) -> None:
    if not options.num_groups:
        raise ValueError(
            f"num_trees={options.num_trees} is less than one group of ci_group_size={options.ci_group_size}."
        )
    if options.ci_group_size > 1 and options.sample_fraction > 0.5:
        raise ValueError(
            f"sample_fraction={options.sample_fraction} is above 0.5, which variances do not allow. "
            "Lower it, or set ci_group_size=1."
        )
    if options.equalize_cluster_weights and sample.clusters is not None and sample.weights is not None:
        raise ValueError("sample_weight cannot be combined with equalize_cluster_weights=True. Drop one.")


def check_sample_size(options: ForestOptions, sample: Sample, needs_out_of_bag: bool) -> None:
    """Refuse data too small for each tree to have rows to grow on, to estimate with, and to leave out."""
    share = min(options.honesty_fraction, 1 - options.honesty_fraction) if options.honesty else 1
    if sample.num_rows * options.sample_fraction * share < 1:
        raise ValueError(
            f"Too few rows: {counted(sample.num_rows, 'sample')} with sample_fraction="
            f"{options.sample_fraction} and honesty_fraction={options.honesty_fraction} leave a tree none "
            "to grow on or to estimate with. Use more rows, or change the fractions."
        )
    unit = "row" if sample.clusters is None else "cluster"
    drawn = options.units_per_tree(sample.num_units)
    if drawn < 1:
        raise ValueError(
            f"Too few {unit}s: with {counted(sample.num_units, unit)} and sample_fraction="
            f"{options.sample_fraction}, a tree cannot both use some and leave some out of bag. "
            f"Use more {unit}s."
        )
    if needs_out_of_bag and drawn >= sample.num_units:
        raise ValueError(
            f"sample_fraction={options.sample_fraction} leaves none of the {counted(sample.num_units, unit)} "
            "out of bag, which tuning, boosting and estimated nuisances need. Lower it."
        )


def require_estimates(values: Array, what: str, num_trees: int, out_of_bag: bool = True) -> Array:
    """Refuse values that are NaN because the forest has too few trees."""
    undefined = ~np.isfinite(values)
    if undefined.any():
        num_rows = undefined.reshape(len(values), -1).any(axis=1).sum()
        raise ValueError(
            f"There is no {'out-of-bag ' if out_of_bag else ''}{what} for {counted(num_rows)}: too few trees, "
            f"of {num_trees:,} in all, {'leave them out of bag and ' if out_of_bag else ''}have usable "
            "rows in their leaves. Use more trees (num_trees) or larger leaves (min_node_size)"
            f"{', or a smaller sample_fraction' if out_of_bag else ''}."
        )
    return values
