"""The checked settings of a Bayesian causal forest, and the meaning of its sampler's columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from twinforest.core import settings
from twinforest.core.bart.layout import Layout
from twinforest.core.covariates import Schema
from twinforest.core.typing import Array

_MOST_SLOTS = 1000


@dataclass(frozen=True)
class BcfOptions:
    n_prognostic_trees: int
    n_effect_trees: int
    heteroskedastic: bool
    likelihood_power: float
    n_burn: int
    n_samples: int
    """The sweeps after the burn-in, of which every `n_thin`-th is kept."""
    n_thin: int
    n_chains: int

    @property
    def draws_per_chain(self) -> int:
        return self.n_samples // self.n_thin


class Roles(NamedTuple):
    covariates: Array
    """For each column, a number that it shares with the other columns of its covariate."""
    propensity: int | None = None
    treatment: int | None = None
    """Without one, the model has only the prognostic forest."""


def check_options(given: dict[str, Any]) -> BcfOptions:
    n_thin = settings.whole_number("n_thin", given["n_thin"])
    return BcfOptions(
        n_prognostic_trees=settings.whole_number("n_prognostic_trees", given["n_prognostic_trees"], most=_MOST_SLOTS),
        n_effect_trees=settings.whole_number("n_effect_trees", given["n_effect_trees"], most=_MOST_SLOTS),
        heteroskedastic=settings.flag("heteroskedastic", given["heteroskedastic"]),
        likelihood_power=settings.number_in("likelihood_power", given["likelihood_power"], 0, 1, "(]"),
        n_burn=settings.whole_number("n_burn", given["n_burn"], least=0),
        n_samples=settings.whole_number("n_samples", given["n_samples"], least=n_thin),
        n_thin=n_thin,
        n_chains=settings.whole_number("n_chains", given["n_chains"]),
    )


def covariates_behind(layout: Layout, schema: Schema) -> Array:
    """`Roles.covariates`. A category's indicators and a column's copies for its gaps each belong to one covariate."""
    widths = [len(column.encoded_names) for column in schema.columns]
    widths += [1] * (len(layout.names) - sum(widths))
    return np.repeat(np.arange(len(widths)), widths)[layout.sources]
