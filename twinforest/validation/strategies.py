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
    """A small randomised experiment with equal arms. Its repr rebuilds it."""

    rows: int
    columns: int
    ties: bool
    seed: int

    @property
    def data(self) -> tuple[Array, Array, Array]:
        """X, y and w."""
        rng = np.random.default_rng(self.seed)
        X = self._covariates(rng, self.rows)
        w = rng.permutation(self.rows) % 2 * 1.0
        return X, (1 + X[:, 0]) * w + X[:, -1] + rng.normal(size=self.rows), w

    @property
    def X_test(self) -> Array:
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
    """Small randomised experiments, with and without tied covariates."""
    st = load_hypothesis().strategies
    rows = st.sampled_from(sorted(set(np.geomspace(min_rows, max_rows, 8).round().astype(int).tolist())))
    return st.builds(Experiment, rows, st.integers(min_columns, max_columns), st.booleans(), st.integers(0, 31))


def seeds() -> "SearchStrategy[int]":
    """Seeds that every estimator takes, and that lie too far apart to share trees."""
    return load_hypothesis().strategies.integers(0, 2**14 - 1).map(lambda step: step * 2**17)


def levels() -> "SearchStrategy[float]":
    return load_hypothesis().strategies.floats(0.5, 0.999)
