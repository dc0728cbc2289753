"""Hypothesis strategies for testing treatment-effect estimators. Their examples shrink to few rows and columns."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from twinforest.core.typing import Array

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

__all__ = ["Experiment", "experiments", "levels", "seeds"]

_TEST_POINTS = 12


@dataclass(frozen=True)
class Experiment:
    """A small randomised experiment with equal arms. Its repr rebuilds it, so a failing case can be pasted into a test.

    Parameters
    ----------
    rows, columns : int
        The shape of X.
    ties : bool
        Whether the covariates are rounded to one decimal, so that values repeat.
    seed : int
        It decides the data.

    Examples
    --------
    >>> from twinforest.validation import strategies
    >>> X, y, w = strategies.Experiment(rows=60, columns=2, ties=False, seed=0).data
    >>> X.shape, int(w.sum())
    ((60, 2), 30)
    """

    rows: int
    columns: int
    ties: bool
    seed: int

    @property
    def data(self) -> tuple[Array, Array, Array]:
        """X, y and w. The effect is 1 plus the first covariate."""
        rng = np.random.default_rng(self.seed)
        X = self._covariates(rng, self.rows)
        w = rng.permutation(self.rows) % 2 * 1.0
        return X, (1 + X[:, 0]) * w + X[:, -1] + rng.normal(size=self.rows), w

    @property
    def X_test(self) -> Array:
        """Twelve further rows of covariates, from the same distribution as X."""
        return self._covariates(np.random.default_rng([self.seed, 1]), _TEST_POINTS)

    def _covariates(self, rng: np.random.Generator, count: int) -> Array:
        X = rng.normal(size=(count, self.columns))
        return X.round(1) if self.ties else X


def load_hypothesis() -> ModuleType:
    """It is optional, so it is imported only by the calls that need it."""
    try:
        import hypothesis.strategies
    except ImportError:
        raise ImportError(
            'Property checks need Hypothesis. Install the project with its `checks` extra: pip install ".[checks]".'
        ) from None
    return hypothesis


def experiments(
    min_rows: int = 60, max_rows: int = 300, max_columns: int = 5, min_columns: int = 1
) -> "SearchStrategy[Experiment]":
    """Generate small randomised experiments, with and without tied covariates.

    Parameters
    ----------
    min_rows, max_rows : int, default 60 and 300
        The range of the number of rows, from which up to eight sizes are used.
    max_columns, min_columns : int, default 5 and 1
        The range of the number of covariates.

    Returns
    -------
    Hypothesis strategy
        Its values are instances of `Experiment`.

    Examples
    --------
    >>> from hypothesis import given
    >>> from twinforest.validation import strategies
    >>> @given(strategies.experiments(max_rows=100))
    ... def test_arms_are_equal(experiment):
    ...     X, y, w = experiment.data
    ...     assert w.sum() == len(w) // 2
    >>> test_arms_are_equal()
    """
    st = load_hypothesis().strategies
    rows = st.sampled_from(sorted(set(np.geomspace(min_rows, max_rows, 8).round().astype(int).tolist())))
    return st.builds(Experiment, rows, st.integers(min_columns, max_columns), st.booleans(), st.integers(0, 31))


def seeds() -> "SearchStrategy[int]":
    """Generate seeds that every estimator takes, and that lie too far apart to share trees.

    Returns
    -------
    Hypothesis strategy
        Its values are whole numbers from 0 to below 2³¹.

    Examples
    --------
    >>> from hypothesis import given
    >>> from twinforest.validation import strategies
    >>> @given(strategies.seeds())
    ... def test_r_takes_the_seed(seed):
    ...     assert 0 <= seed < 2**31
    >>> test_r_takes_the_seed()
    """
    return load_hypothesis().strategies.integers(0, 2**14 - 1).map(lambda step: step * 2**17)


def levels() -> "SearchStrategy[float]":
    """Generate confidence levels.

    Returns
    -------
    Hypothesis strategy
        Its values are numbers from 0.5 to 0.999.

    Examples
    --------
    >>> from hypothesis import given
    >>> from twinforest.validation import strategies
    >>> @given(strategies.levels())
    ... def test_the_level_is_a_share(level):
    ...     assert 0 < level < 1
    >>> test_the_level_is_a_share()
    """
    return load_hypothesis().strategies.floats(0.5, 0.999)
