"""Joining forests that were grown apart."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from twinforest.core.fits import ForestFit
from twinforest.core.forest.seeding import NUM_SEEDS, Seeding
from twinforest.core.forest.tasks import NUISANCES
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.forest import Forest

SomeForest = TypeVar("SomeForest", bound=Forest)


@documented
def merge_forests(forests: Sequence[SomeForest]) -> SomeForest:
    """Join forests that were grown apart, as `grf::merge_forests` does.

    Parameters
    ----------
    forests : list of fitted forests
        Of one class, and on the same data. A forest of T trees in groups of two uses the seeds from its own up to T/2
        above, so give them distant seeds.

    Returns
    -------
    forest
        One with the trees of all, and the nuisance estimates of the first.

    Examples
    --------
    $data
    >>> parts = [twinforest.RegressionForest(num_trees=100, seed=seed).fit(X, y) for seed in (1, 5000)]
    >>> twinforest.merge_forests(parts).num_trees
    200
    """
    forests = list(forests)
    if not forests or not all(isinstance(forest, Forest) and type(forest) is type(forests[0]) for forest in forests):
        raise ValueError("merge_forests takes a list of fitted forests of one class.")
    first, *others = fits = [forest._fitted for forest in forests]
    if len({(fit.forest.spec.options.ci_group_size, fit.sample.X.shape) for fit in fits}) > 1:
        raise ValueError("Forests can be merged only if they have the same ci_group_size and the same shape of X.")
    seedings = [seeding for fit in fits for seeding in fit.seedings]
    if not first.match_r:
        _refuse_different_data(fits)
        _refuse_shared_trees(seedings)
    joined = first.forest.merged_with([fit.forest for fit in others], forests[0]._threads)
    merged = copy.copy(forests[0])._keep(replace(first, forest=joined, seedings=seedings))
    return merged.set_params(num_trees=merged._fitted.num_trees)


def _refuse_different_data(fits: list[ForestFit]) -> None:
    def data(fit: ForestFit) -> dict[str, Any]:
        task, sample = fit.forest.spec.task, fit.sample
        columns = {name: values for name, values in task.columns.items() if name not in NUISANCES}
        targets = {name: getattr(task, name, None) for name in ("horizon", "target", "failure_times")}
        return {"X": sample.X, **columns, "sample_weight": sample.weights, "clusters": sample.clusters, **targets}

    for position, fit in enumerate(fits):
        for (name, ours), theirs in zip(data(fits[0]).items(), data(fit).values(), strict=True):
            if not np.array_equal(ours, theirs, equal_nan=name == "X"):
                raise ValueError(
                    f"Forest {position} was fitted with another {name} than forest 0, so they cannot be merged."
                )


def _refuse_shared_trees(seedings: list[Seeding]) -> None:
    for first, second in itertools.permutations(seedings, 2):
        if (second.seed - first.seed) % NUM_SEEDS < first.num_groups and first.shares_trees_with(second):
            raise ValueError(
                f"The forests with seeds {first.seed} and {second.seed} share trees, since the first uses seeds up to "
                f"{first.seed + first.batch_starts()[-1]}. Give them seeds that lie further apart."
            )
