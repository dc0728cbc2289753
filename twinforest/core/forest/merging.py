"""Joining forests that were grown apart."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from twinforest.core.forest.base import BaseForest

_SEEDS = 2**32
_ESTIMATED = ("y_hat", "w_hat", "z_hat", "psi")


def merge_forests(forests: Sequence[Any]) -> Any:
    """One forest with the trees of all, and the nuisance estimates of the first.

    A forest of T trees in groups of two uses the seeds from its own up to T/2 above, so give them distant seeds.
    """
    forests = list(forests)
    if not forests or not all(
        isinstance(forest, BaseForest) and type(forest) is type(forests[0]) for forest in forests
    ):
        raise ValueError("merge_forests takes a list of fitted forests of one class.")
    models, first = [forest._fitted for forest in forests], forests[0]
    if any(
        f._options.ci_group_size != first._options.ci_group_size or f._sample.X.shape != first._sample.X.shape
        for f in forests
    ):
        raise ValueError("Forests can be merged only if they have the same ci_group_size and the same shape of X.")
    seeds = [span for forest in forests for span in forest._seeds]
    if not first._matches_r:
        _refuse_different_data(forests)
        _refuse_shared_trees(seeds)
    merged = copy.copy(first)
    merged._model, merged._seeds = models[0].merged_with(models[1:]), seeds
    merged.num_trees = sum(groups for _, groups in seeds) * first._options.ci_group_size
    return merged


def _refuse_different_data(forests: list[Any]) -> None:
    def data(forest: Any) -> dict[str, Any]:
        columns = {name: values for name, values in forest._columns.items() if name not in _ESTIMATED}
        targets = {name: forest._settings.get(name) for name in ("horizon", "target", "failure_times")}
        return {
            "X": forest._sample.X,
            **columns,
            "sample_weight": forest._sample.weights,
            "clusters": forest._sample.clusters,
            **targets,
        }

    for position, forest in enumerate(forests):
        for (name, ours), theirs in zip(data(forests[0]).items(), data(forest).values(), strict=True):
            if not np.array_equal(ours, theirs, equal_nan=name == "X"):
                raise ValueError(
                    f"Forest {position} was fitted with another {name} than forest 0, so they cannot be merged."
                )


def _refuse_shared_trees(seeds: list[tuple[int, int]]) -> None:
    for (seed, groups), (other, _) in itertools.permutations(seeds, 2):
        if (other - seed) % _SEEDS < groups:
            raise ValueError(
                f"The forests with seeds {seed} and {other} share trees, since the first uses every seed up to "
                f"{seed + groups - 1}. Give them seeds that lie further apart."
            )
