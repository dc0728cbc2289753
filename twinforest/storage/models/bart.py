"""How a model file holds the fit of each BART estimator, apart from what its engine computed."""

from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import fits
from twinforest.core.bart.data import ModelMatrix
from twinforest.core.bart.layout import Layout
from twinforest.core.bart.logistic import LogisticModel
from twinforest.core.bart.options import BartOptions, Chi, MoveChances, check_options
from twinforest.core.bart.short_fits import BartCrossFitting
from twinforest.core.formulas import Formula
from twinforest.core.streams import RStream
from twinforest.storage.models.fits import DEPARTURES, SAMPLE, fit_record, per_row
from twinforest.storage.models.schema import (
    ANY,
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Apart,
    ArrayOf,
    ByEngine,
    Context,
    Derived,
    Each,
    Field,
    Maybe,
    OneOf,
    Record,
    Value,
    earlier,
    require,
    require_within,
)
from twinforest.storage.models.values import stream_from

SAMPLER_COLUMNS = "sampler columns"


class StreamState(Field):
    def read(self, stored: Any, context: Context) -> Any:
        return stream_from(context.convert(stored)).state


def _check_layout(layout: Layout, context: Context) -> None:
    require_within(layout.sources, 0, len(layout.names) - 1, "the columns")


def _check_matrix(matrix: ModelMatrix, context: Context) -> None:
    require(len(matrix.offset) in (1, len(matrix.X)), "the offset does not fit the rows")
    require(matrix.used is None or matrix.used.any(), "no row was fitted")


def _check_fit(fit: fits.SampledFit, context: Context) -> None:
    names, labels, posterior = fit.matrix.layout.names, fit.cluster_labels, fit.posterior
    added = [name for name in names[fit.sample.X.shape[1] :] if labels is None or not name.startswith("(cluster).")]
    require(len(names) >= fit.sample.X.shape[1], "the sampler's columns do not fit X")
    require((labels is None) == (fit.sample.clusters is None), "the clusters lack their labels")
    require(labels is None or len(labels) == fit.sample.num_units, "the labels do not fit the clusters")
    require((posterior.tau is None) == (posterior.intercepts is None), "the intercepts lack their spread")
    if posterior.intercepts is not None:
        require(
            labels is not None and posterior.intercepts.shape[2] == len(fit.fitted_clusters),
            "the intercepts do not fit",
        )
    if not isinstance(fit, fits.CausalFit):
        return require(not added, "the sampler's columns do not fit X")
    with_propensity = [fits.PROPENSITY] * (fit.w_hat is not None) + [fits.TREATMENT]
    require(added in ([fits.TREATMENT], with_propensity), "the sampler's columns do not fit X")
    require(len(names) - 1 in fit.matrix.layout.sources, "the sampler lacks the treatment")
    if (model := fit.propensity_model) is not None:
        layout = model.layout if isinstance(model, LogisticModel) else model.matrix.layout
        require(len(layout.names) == len(names) - len(added), "the propensity's columns do not fit X")


def _check_options(options: BartOptions, context: Context) -> None:
    given = vars(options) | {"n_cuts": 1, "split_probs": None, "proposal_probs": options.proposal_probs._asdict()}
    given["n_samples"] = options.n_samples * options.n_thin
    check_options(given | {"prior": options.tau_prior}, [""], np.zeros(1, np.int64), 2.0, frozenset())
    require((options.n_cuts > 0).all(), "a column has no cuts")
    require(options.split_probs is None or (options.split_probs >= 0).all(), "a probability is negative")


def _check_sampler(fit: fits.SamplerFit, context: Context) -> None:
    require(len(fit.layout.names) == fit.sample.X.shape[1], "the sampler's columns do not fit X")
    wanted = (1, len(fit.test)) if fit.test is not None else ()
    require(fit.offset_test is None or len(fit.offset_test) in wanted, "the offset does not fit the test rows")


def _options(**own: Field) -> Record:
    return Record(
        BartOptions,
        _check_options,
        None,
        **dict.fromkeys(("n_trees", "n_burn", "n_samples", "n_chains", "n_thin"), WHOLE),
        **dict.fromkeys(("power", "base", "sigdf", "sigquant"), REAL),
        **dict.fromkeys(("exact_change", "match_r", "fixed_sigma", "precise_latents"), FLAG),
        use_quantiles=Maybe(FLAG),
        k=Value(float, Chi),
        proposal_probs=Record(MoveChances, birth_death=REAL, swap=REAL, change=REAL, birth=REAL),
        start=TEXT,
        tau_prior=TEXT,
        at_defaults=Derived(lambda _: frozenset()),
        **own,
    )


DRAWS, _NUMBERS = ArrayOf(np.float64, "chains", "draws", finite=True), ArrayOf(np.float64, None, finite=True)
POSTERIOR_DRAWS: dict[str, Any] = {
    "sigma": DRAWS,
    "k": DRAWS,
    "tau": Maybe(DRAWS),
    "intercepts": Maybe(ArrayOf(np.float64, "chains", "draws", None, finite=True)),
    "sigest": REAL,
    "stream_state": Maybe(StreamState()),
}
"""What the posteriors of both engines have."""

_LAYOUT = Record(
    Layout,
    _check_layout,
    names=Each(TEXT, list),
    sources=ArrayOf(np.int64, SAMPLER_COLUMNS),
    fills=ArrayOf(np.float64, SAMPLER_COLUMNS),
    marks_gaps=ArrayOf(bool, SAMPLER_COLUMNS),
)
_FORMULA = Maybe(Record(Formula, terms=Each(TEXT), offsets=Each(TEXT), state=Value(dict)))
SAMPLED_FIT: dict[str, Any] = {
    "check": _check_fit,
    "event": ANY,
    "formula": _FORMULA,
    "cluster_labels": Maybe(Value(pd.Index)),
    "matrix": Record(
        ModelMatrix,
        _check_matrix,
        X=per_row(SAMPLER_COLUMNS),
        offset=_NUMBERS,
        layout=_LAYOUT,
        used=Maybe(ArrayOf(bool, "rows")),
    ),
}
_BART = SAMPLED_FIT | {"posterior": ByEngine("bart")}
# Each short fit sets these for itself, or has no use for them.
_SHORT_OPTIONS = _options(
    n_cuts=Derived(lambda _: np.empty(0, np.int64)),
    seed=Derived(lambda _: 0),
    sigest=Derived(lambda _: None),
    split_probs=Derived(lambda _: None),
)
_CROSS_FITTING = Record(
    BartCrossFitting,
    y=ArrayOf(np.float64, "rows"),
    options=_SHORT_OPTIONS,
    seed=WHOLE,
    held_out=Derived(lambda _: None),
)
_PER_COLUMN = ArrayOf(np.float64, SAMPLER_COLUMNS, finite=True)
_LOGISTIC = Record(LogisticModel, layout=_LAYOUT, centres=_PER_COLUMN, intercept=REAL, slopes=_PER_COLUMN)
_BART_FIT = fit_record(fits.BartFit, **_BART)

BART_FITS: dict[str, Field] = {
    "bart": _BART_FIT,
    "random_effects_bart": _BART_FIT,
    "causal_bart": fit_record(
        fits.CausalBartFit,
        **_BART,
        w_hat=Maybe(per_row()),
        propensity_model=Maybe(Apart(OneOf(bart=_BART_FIT, logistic=_LOGISTIC))),
        cross_fitting=Maybe(_CROSS_FITTING),
        has_raw_weights=FLAG,
    ),
    "bart_sampler": Record(
        fits.SamplerFit,
        _check_sampler,
        sample=SAMPLE,
        seed=Value(int, RStream),
        departures=DEPARTURES,
        event=ANY,
        formula=_FORMULA,
        layout=_LAYOUT,
        options=_options(
            n_cuts=ArrayOf(np.int64, SAMPLER_COLUMNS),
            seed=earlier("seed"),
            sigest=Maybe(REAL),
            split_probs=Maybe(_PER_COLUMN),
        ),
        chains=ByEngine("bart_sampler"),
        test=Maybe(ArrayOf(np.float64, None, "columns")),
        offset_test=Maybe(_NUMBERS),
        inherits_offset=FLAG,
    ),
}
