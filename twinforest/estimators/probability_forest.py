"""`ProbabilityForest`."""

from dataclasses import field
from typing import Any, Self

import pandas as pd

from twinforest.core.data import check_classes, check_sample
from twinforest.core.fits import ForestFit
from twinforest.core.forest import tasks
from twinforest.core.typing import Table, Vector
from twinforest.estimators.shared import forest
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.growing import grow


@estimator
class ProbabilityForest(forest.Forest):
    """A forest for each class's probability given X, equal to `grf::probability_forest` for the same seed.

    Attributes
    ----------
    classes_ : list
        The classes, in the order of a prediction's columns. A categorical's unused levels are among them, as in grf.

    Examples
    --------
    $data
    >>> forest = twinforest.ProbabilityForest(num_trees=200, seed=1).fit(X, y > 0)
    >>> forest.predict(X[:2]).round(2).tolist()
    [[0.44, 0.56], [0.44, 0.56]]
    """

    _stored_as = "probability_forest"

    num_trees: int = 2000
    equalize_cluster_weights: bool = False
    sample_fraction: float = 0.5
    mtry: int | None = None
    min_node_size: int = 5
    honesty: bool = True
    honesty_fraction: float = 0.5
    honesty_prune_leaves: bool = True
    alpha: float = 0.05
    imbalance_penalty: float = 0.0
    ci_group_size: int = 2
    compute_oob_predictions: bool = True
    num_threads: int | None = None
    seed: Any = None
    legacy_seed_threads: int | None = None
    match_r: bool = False

    classes_: list[Any] = field(init=False)

    @documented
    def fit(
        self,
        X: Table,
        y: Vector,
        *,
        sample_weight: Vector | None = None,
        clusters: Vector | None = None,
        client: Any = None,
    ) -> Self:
        """Grow the forest.

        Parameters
        ----------
        y : vector
            Each row's class, as a number, text or a category. grf's `Y`.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> forest = twinforest.ProbabilityForest(num_trees=200, seed=1).fit(X, y > 0)
        >>> forest.classes_
        [False, True]
        """
        sample = check_sample(X, sample_weight, clusters, y=y)
        codes, classes = check_classes(y, "y", sample, keep_unused=True)
        task = tasks.Probability(codes, len(classes))
        return self._keep(grow(self, sample, task, client, labels=pd.Index(classes), levels=classes))

    predict = forest.predict
    estimate = forest.estimate

    def _keep(self, fit: ForestFit) -> Self:
        self.classes_ = list(fit.levels)
        return super()._keep(fit)
