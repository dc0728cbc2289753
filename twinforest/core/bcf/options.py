"""The checked settings of a Bayesian causal forest, and the meaning of its sampler's columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from twinforest.core import settings
from twinforest.core.bart.layout import Layout
from twinforest.core.covariates import Schema
from twinforest.core.typing import Array

_MOST_SLOTS = 1000
# Trees single out one level at a time, which serves only for a few.
_FEWEST_LEVELS = 5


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
    categories: list[Array]
    """The indicator columns of each category whose levels get terms of their own."""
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


def roles_of(layout: Layout, schema: Schema, covariates_alone: bool = False) -> Roles:
    """After the covariates, the layout has either no column or the propensity and the treatment."""
    widths = [len(column.encoded_names) for column in schema.columns]
    has_arms = len(layout.names) > sum(widths) and not covariates_alone
    kept = layout.sources < (len(layout.names) if has_arms else sum(widths))
    sources, is_mark = layout.sources[kept], layout.marks_gaps[kept]
    covariates = np.repeat(np.arange(len(widths) + 2), [*widths, 1, 1])[sources]
    # An indicator's first copy is the one in which a gap counts as 0.
    firsts = np.unique(sources, return_index=True)[1]
    firsts = firsts[~is_mark[firsts]]
    categories = [firsts[covariates[firsts] == each] for each in np.flatnonzero(np.array(widths) >= _FEWEST_LEVELS)]
    arms = map(layout.position, layout.names[-2:]) if has_arms else ()
    return Roles(covariates, [columns for columns in categories if len(columns)], *arms)


def levels_in(X: Array, columns: Array) -> Array:
    """Each row's level of a category. A gap is one more level, the last."""
    return np.column_stack([X[:, columns], np.full(len(X), 0.5)]).argmax(axis=1)
