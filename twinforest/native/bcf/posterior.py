"""The kept draws of a Bayesian causal forest, and what they predict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from twinforest.core.bart.engine import ANY_CLUSTER, Query
from twinforest.core.bcf.scaling import UnitScale
from twinforest.core.typing import Array
from twinforest.native.bcf.trees import KeptTrees, add_draws, new_bases, padded, split_counts
from twinforest.native.blockwise import BlockwiseDraws


class ClusterDraws(NamedTuple):
    intercepts: Array
    """chains × draws × clusters, as are `effects`."""
    effects: Array
    spreads: Array
    """chains × draws × 2: the standard deviations of those two."""


@dataclass(kw_only=True)
class SoftPosterior(BlockwiseDraws):
    """A `Draws`. Only `sigma` is in the outcome's units: the rest is for (y - centre) / spread."""

    scale: UnitScale
    propensity: int | None
    """The position of its column, as is `treatment`."""
    treatment: int | None
    probit: bool
    centre: float
    spread: float
    sigma: Array
    terms: Array
    """chains × draws × 3: the intercept, the common effect and the propensity's slope."""
    prognostic: KeptTrees
    effect: KeptTrees
    clusters: ClusterDraws | None

    @property
    def tau(self) -> Array | None:
        return None if self.clusters is None else self.spread * self.clusters.spreads[..., 0]

    @property
    def intercepts(self) -> Array | None:
        return None if self.clusters is None else self.clusters.intercepts

    def total_splits(self, trees: KeptTrees) -> Array:
        """On each column, over all draws."""
        return split_counts(trees.trees, len(self.scale.knots))

    def _evaluator(self, query: Query) -> Callable[[Query], Array]:
        is_plain_effect = query.quantity == "effect" and not self.probit
        forests = (self.effect,) if is_plain_effect else (self.effect, self.prognostic)
        columns = np.flatnonzero(sum(map(self.total_splits, forests)))

        def evaluate(part: Query) -> Array:
            covariates = padded(self.scale.apply(part.X, columns))
            effects = self._sums(self.effect, covariates, part, 1)
            if is_plain_effect:
                return np.multiply(effects, self.spread, out=effects)
            middles = self._sums(self.prognostic, covariates, part, 0)
            if self.propensity is not None:
                middles += self.terms[..., 2].reshape(-1, 1) * (part.X[:, self.propensity] - 0.5)
            if part.quantity == "effect":
                return self._outcomes(middles + effects / 2, part) - self._outcomes(middles - effects / 2, part)
            if self.treatment is not None:
                middles += effects * (part.X[:, self.treatment] - 0.5)
            return self._outcomes(middles, part)

        return evaluate

    def _sums(self, trees: KeptTrees, covariates: Array, part: Query, term: int) -> Array:
        """draws × rows: the forest with its common term, and that of each row's cluster."""
        fits = np.zeros((self.sigma.size, covariates.shape[1]), np.float32)
        add_draws(trees, covariates, np.ones(covariates.shape[1], np.float32), new_bases(), fits)
        sums = fits[:, : len(part.X)] + self.terms[..., term].reshape(-1, 1)
        if self.clusters is not None and part.clusters is not None:
            sums += self.clusters[term].reshape(len(sums), -1)[:, part.clusters] * (part.clusters != ANY_CLUSTER)
        return sums

    def _outcomes(self, fits: Array, part: Query) -> Array:
        fits = self.spread * fits + (self.centre + part.offset)
        if not self.probit or part.quantity == "latent":
            return fits
        if self.clusters is not None and part.clusters is not None:
            # In either arm, an unknown cluster adds its intercept and half its effect to the latent noise.
            variances = 1 + self.clusters.spreads.reshape(-1, 2) ** 2 @ [1, 0.25]
            fits[:, part.clusters == ANY_CLUSTER] /= np.sqrt(variances)[:, None]
        return special.ndtr(fits, out=fits)
