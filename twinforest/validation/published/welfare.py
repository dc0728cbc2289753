"""Figures 5 and 6: the General Social Survey's experiment on the word "welfare" (Green & Kern 2012)."""

import hashlib
import urllib.request
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core.cache import cache_folder
from twinforest.core.export import replacing
from twinforest.estimators.bayesian_causal_forest import BayesianCausalForest
from twinforest.estimators.double_sample_forest import DoubleSampleForest
from twinforest.estimators.propensity_forest import PropensityForest
from twinforest.reporting.figures import panels
from twinforest.validation.published.parts import Part, Run, published_bart
from twinforest.validation.subjects import as_factory, distant_seed

# NORC's survey of 1986 to 2010, as the R package experimentdatar publishes it under CC0.
_COMMIT = "69fe37fe410f36ffb12742b09108f337aa7addf4"
SOURCE = f"https://raw.githubusercontent.com/itamarcaspi/experimentdatar/{_COMMIT}/data/welfare.rda"
SHA256 = "565b73b7965731f07431f89ac00b1029f07661d505a92bdaefe574bc6baff192"
COVARIATES = ["year", "age", "educ", "party", "ideology", "racial_attitude"]
_MISSING = -999
_OTHER_PARTY = 7
_ITEMS = ["racdif1", "racdif2", "racdif3", "racdif4"]
_REVERSED_ITEMS = ["racdif1", "racdif3"]
_BIN_WIDTH = 0.01


def download(url: str, sha256: str) -> Path:
    """Into the cache, once."""
    path = cache_folder() / "data" / "welfare.rda"
    if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    advice = "Get welfare.rda yourself and pass it with --data."
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            contents = response.read()
    except OSError as error:
        raise ValueError(f"Could not download {url}: {error}. {advice}") from None
    if hashlib.sha256(contents).hexdigest() != sha256:
        raise ValueError(f"The file at {url} is not the expected one: its SHA-256 differs. {advice}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_bytes(contents)
    return path


def read_survey(path: Path) -> pd.DataFrame:
    import rdata

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About the tibble class.
            (raw,) = rdata.read_rda(path).values()
        return recode(raw)
    except Exception as error:  # rdata has no exception of its own for a foreign file.
        raise ValueError(
            f"{path} is not the welfare.rda of experimentdatar ({type(error).__name__}: {error})."
        ) from None


def recode(raw: pd.DataFrame) -> pd.DataFrame:
    """The source's w is 1 for "assistance to the poor", and its own racial index leaves two items unreversed."""
    items = raw[_ITEMS].apply(lambda answers: pd.to_numeric(answers.astype(str), errors="coerce"))
    items = items.where(items.isin([0, 1])).astype(float)
    items[_REVERSED_ITEMS] = 1 - items[_REVERSED_ITEMS]
    survey = pd.DataFrame(
        {
            **{name: raw[name] for name in ("year", "age", "educ")},
            "party": (raw["partyid"] + 1).where(raw["partyid"] != _OTHER_PARTY, 0),
            "ideology": raw["polviews"],
            "racial_attitude": items.mean(axis=1).round(6),
            "w": 1 - raw["w"],
            "y": raw["y"],
        }
    ).astype(float)
    # Some values of polviews are imputed, and are not whole numbers.
    answered = (raw[["age", "educ", "partyid"]] != _MISSING).all(axis=1) & raw["polviews"].isin(range(1, 8))
    return survey[answered].dropna().reset_index(drop=True)


def reproduce_welfare(run: Run) -> Part:
    survey = read_survey(run.welfare_file or download(SOURCE, SHA256))
    if run.quick:
        survey = survey.sample(min(len(survey), 5000), random_state=run.seed)
    num_trees = 500 if run.quick else 2000
    estimators = {
        "BART": published_bart(100),
        "double-sample forest": DoubleSampleForest(num_trees=num_trees, sample_size=len(survey) // 20),
        "propensity forest": PropensityForest(num_trees=num_trees, sample_size=len(survey) // 10),
        # With so many rows, the default chains are too short to mix.
        "BCF": BayesianCausalForest() if run.quick else BayesianCausalForest(n_burn=1000, n_samples=1500, n_thin=10),
    }
    fits = {
        name: as_factory(estimator)(distant_seed(run.seed, 0, side)).fit(survey[COVARIATES], survey["y"], survey["w"])
        for side, (name, estimator) in enumerate(estimators.items())
    }
    groups = {name: {column: _by_value(fit, survey[column]) for column in COVARIATES} for name, fit in fits.items()}
    effects = {name: fit.predict() for name, fit in fits.items()}

    def ends(means: pd.DataFrame) -> str:
        return f"{means['estimate'].iloc[0]:.3f} to {means['estimate'].iloc[-1]:.3f}"

    rows = []
    for name, fit in fits.items():
        average, trends = _own_average(fit), [ends(groups[name][column]) for column in COVARIATES[-2:]]
        rows.append([name, average.estimate, average.std_error, effects[name].std(), *trends])
    columns = ["method", "average effect", "standard error", "SD of effects", "ideology 1 to 7", "racial index 0 to 1"]
    figures = {
        "figure5": (
            _subgroup_figure(groups),
            "Figure 5: the mean effect among the respondents with each value, with 95% bands.",
        ),
        "figure6": (_histograms(effects), "Figure 6: the respondents' estimated effects, in sample."),
    }
    summary = f'The effect of the word "welfare" on answering "too much", among {len(survey):,} respondents.'
    return Part("The welfare wording experiment", summary, pd.DataFrame(rows, columns=columns), figures)


def _own_average(fit: Any, subset: pd.Series | None = None) -> Any:
    """The study compares the methods' own estimates, so it averages those and not doubly robust scores."""
    return fit.average_treatment_effect(method="posterior" if hasattr(fit, "draws") else "jackknife", subset=subset)


def _by_value(fit: Any, column: pd.Series) -> pd.DataFrame:
    values = np.unique(column)
    return pd.concat([_own_average(fit, column == value).to_frame() for value in values]).set_axis(values)


def _subgroup_figure(groups: dict[str, dict[str, pd.DataFrame]]) -> Any:
    figure, axes = panels(len(COVARIATES), sharey=True)
    for ax, column in zip(axes, COVARIATES, strict=True):
        for name, by_column in groups.items():
            means = by_column[column]
            (line,) = ax.plot(means.index, means["estimate"], label=name if ax is axes[0] else None)
            ax.fill_between(
                means.index, means["lower"], means["upper"], color=line.get_color(), alpha=0.18, linewidth=0
            )
        ax.set_xlabel(column.replace("_", " "))
    figure.supylabel("mean effect")
    figure.legend(loc="outside upper center", ncols=len(groups), frameon=False)
    return figure


def _histograms(effects: dict[str, Any]) -> Any:
    figure, axes = panels(len(effects), columns=2, sharex=True)
    for place, (ax, (name, values)) in enumerate(zip(axes, effects.items(), strict=True)):
        edges = np.arange(np.floor(values.min() / _BIN_WIDTH), values.max() / _BIN_WIDTH + 1) * _BIN_WIDTH
        ax.hist(values, edges, color=f"C{place}")
        ax.set(title=name, xlabel="effect", ylabel="respondents")
    return figure
