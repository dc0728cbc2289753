"""The kept draws of a Bayesian causal forest, and what they predict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from twinforest.core.bart.engine import ANY_CLUSTER, Query
from twinforest.core.bcf.options import Roles, levels_in
from twinforest.core.bcf.scaling import UnitScale
from twinforest.core.typing import Array
from twinforest.native.bcf.trees import KeptTrees, add_draws, new_bases, padded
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
    roles: Roles
    treated_share: float
    """The effect enters the outcome times the treatment less this."""
    probit: bool
    centre: float
    spread: float
    sigma: Array
    terms: Array
    """chains × draws × 3: the intercept, the common effect and the propensity's slope."""
    level_terms: Array
    """chains × draws × levels × 2: the own intercept and effect of each category's levels in turn."""
    prognostic: KeptTrees
    effect: KeptTrees
    clusters: ClusterDraws | None

    @property
    def tau(self) -> Array | None:
        return None if self.clusters is None else self.spread * self.clusters.spreads[..., 0]

    @property
    def intercepts(self) -> Array | None:
        return None if self.clusters is None else self.clusters.intercepts

    def _evaluator(self, query: Query) -> Callable[[Query], Array]:
        is_plain_effect, roles = query.quantity == "effect" and not self.probit, self.roles
        forests = (self.effect,) if is_plain_effect else (self.effect, self.prognostic)
        columns = np.flatnonzero(sum(np.bincount(each.columns, minlength=len(roles.covariates)) for each in forests))

        def evaluate(part: Query) -> Array:
            covariates = padded(self.scale.apply(part.X, columns))
            effects = self._sums(self.effect, covariates, part, 1)
            if is_plain_effect:
                return np.multiply(effects, self.spread, out=effects)
            means = self._sums(self.prognostic, covariates, part, 0)
            if roles.propensity is not None:
                means += self.terms[..., 2].reshape(-1, 1) * (part.X[:, roles.propensity] - 0.5)
            if part.quantity == "effect":
                return self._outcomes(means, effects, 1.0, part) - self._outcomes(means, effects, 0.0, part)
            return self._outcomes(means, effects, 0.0 if roles.treatment is None else part.X[:, roles.treatment], part)

        return evaluate

    def _sums(self, trees: KeptTrees, covariates: Array, part: Query, term: int) -> Array:
        """draws × rows: the forest with its common term, and those of each row's levels and cluster."""
        fits = np.zeros((self.sigma.size, covariates.shape[1]), np.float32)
        add_draws(trees, covariates, np.ones(covariates.shape[1], np.float32), new_bases(), fits)
        sums, first = fits[:, : len(part.X)] + self.terms[..., term].reshape(-1, 1), 0
        for columns in self.roles.categories:
            sums += self.level_terms[:, :, first + levels_in(part.X, columns), term].reshape(sums.shape)
            first += len(columns) + 1
        if self.clusters is not None and part.clusters is not None:
            sums += self.clusters[term].reshape(len(sums), -1)[:, part.clusters] * (part.clusters != ANY_CLUSTER)
        return sums

    def _outcomes(self, means: Array, effects: Array, w: float | Array, part: Query) -> Array:
        centred = w - self.treated_share
        fits = self.spread * (means + centred * effects) + (self.centre + part.offset)
        if not self.probit or part.quantity == "latent":
            return fits
        if self.clusters is not None and part.clusters is not None:
            # An unknown cluster's terms add to the latent noise.
            of_intercepts, of_effects = self.clusters.spreads.reshape(-1, 2, 1).swapaxes(0, 1) ** 2
            fits /= np.sqrt(1 + (of_intercepts + centred**2 * of_effects) * (part.clusters == ANY_CLUSTER))
        return special.ndtr(fits, out=fits)
