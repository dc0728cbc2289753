"""The forests' settings, in the groups in which they share them. docs/forests.md describes each."""

from dataclasses import dataclass
from typing import Any

from twinforest.core.estimator import Estimator


@dataclass(kw_only=True, eq=False, repr=False)
class TreeSettings(Estimator):
    _accepts_missing = True

    num_trees: int = 2000
    equalize_cluster_weights: bool = False
    sample_fraction: float = 0.5
    mtry: int | None = None
    min_node_size: int = 5
    honesty: bool = True
    honesty_fraction: float = 0.5
    honesty_prune_leaves: bool = True
    alpha: float = 0.05
    num_threads: int | None = None
    seed: Any = None
    match_r: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class Penalised:
    imbalance_penalty: float = 0.0


@dataclass(kw_only=True, eq=False, repr=False)
class Grouped(Penalised):
    ci_group_size: int = 2


@dataclass(kw_only=True, eq=False, repr=False)
class OutOfBag:
    compute_oob_predictions: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class Tunable:
    tune_parameters: Any = "none"
    tune_num_trees: int = 50
    tune_num_reps: int = 100
    tune_num_draws: int = 1000
