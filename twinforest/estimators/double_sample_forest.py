"""`DoubleSampleForest`."""

from typing import Any, Self

from twinforest.core.data import check_sample
from twinforest.core.typing import Table, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.estimator import estimator
from twinforest.estimators.shared.wager_athey import WagerAtheyForest
from twinforest.native.forest.wager_athey.trainers import train_double_sample


@estimator
class DoubleSampleForest(WagerAtheyForest):
    """The double-sample forest of Wager & Athey (2018), for a treatment with two arms.

    Each tree splits on one half of its subsample, and estimates the effects with the other.

    Parameters
    ----------
    num_trees : int
        The number of trees.
    sample_size : int
        How many rows each tree draws, by default half the rows.
    match_r : bool
        This forest has no twin in R. This accepts the input that R would, and applies to the average's causal forest.

    Examples
    --------
    $data
    >>> forest = twinforest.DoubleSampleForest(num_trees=500, seed=1).fit(X, y, w)
    >>> forest.predict(X[:3]).round(2).tolist()
    [3.44, 2.9, 3.49]
    """

    _stored_as = "double_sample_forest"

    num_trees: int = 2000
    sample_size: int | None = None
    min_arm_size: int | None = None
    num_threads: int | None = None
    seed: Any = None
    match_r: bool = False

    @documented
    def fit(self, X: Table, y: Vector, w: Vector, *, treated: Any = None) -> Self:
        """Grow the forest.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        $data
        >>> twinforest.DoubleSampleForest(num_trees=100, seed=1).fit(X, y, w).sample_size_
        200
        """
        sample = check_sample(X, y=y, w=w)
        default_size = sample.num_rows // 2
        return self._keep(self._grow(train_double_sample, default_size, sample, y, w, treated))
