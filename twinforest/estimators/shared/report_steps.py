"""The steps of a report. Each adds its findings, tables and figures, and reporting/templates has the words."""

import inspect
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

import twinforest
from twinforest.core import settings
from twinforest.core.decisions.groups import holm, joint_p_value
from twinforest.core.decisions.heterogeneity import SIGNIFICANCE
from twinforest.core.decisions.scored import position_of
from twinforest.core.fits import PROPENSITY, ForestFit, SlopeFit
from twinforest.core.forest import tasks
from twinforest.core.forest.averages import TARGET_SAMPLES
from twinforest.core.messages import counted, recorded
from twinforest.core.propensities import POOR_OVERLAP
from twinforest.core.results import INTERVAL_COLUMNS
from twinforest.estimators.shared.explaining import has_fast_values
from twinforest.estimators.shared.heterogeneity import group_by
from twinforest.reporting import analysis_plots, commands, fit_plots
from twinforest.reporting.figures import panels
from twinforest.reporting.report import Report, assemble, number
from twinforest.reporting.summary import QUANTILES

_COVARIATES_SHOWN = 3
_MOST_GROUPS_SCREENED = 30
_ROWS_EXPLAINED = 500
_SMALL_BACKGROUND, _PREDICTIONS_FOR_SHAPLEY, _FEWEST_EXPLAINED = 8, 16_000, 10
_SMALL, _LARGE = (3.4, 2.6), (4.6, 3.4)
_PACKAGES = ("numpy", "numba", "scipy", "pandas")


@dataclass(frozen=True)
class Question:
    """The arguments of `report`."""

    outcome: str
    treatment: str
    average_options: dict[str, Any]
    groups: Any
    contrast: Any
    cost: Any
    minimize: bool
    policy_covariates: Any


@dataclass
class ReportSteps:
    model: Any
    question: Question
    known: dict[str, Any] = field(default_factory=dict)
    """What the command knows better than the fit does, by its name in the template."""

    def __post_init__(self) -> None:
        self.fit, self.sample = self.model._fitted, self.model._sample
        self.task = self.fit.forest.spec.task if isinstance(self.fit, ForestFit) else None
        self.tables, self.figures = dict[str, pd.DataFrame](), dict[str, Any]()
        self.found: dict[str, Any] = {
            "failures": {},
            "subjects": {},
            "groups": [],
            "departures": [*self.fit.departures],
        }
        labels = ["effect"] if self.fit.labels is None else list(self.fit.labels)
        self.contrast = position_of(labels, 0 if self.question.contrast is None else self.question.contrast)
        self.found["contrast"] = labels[self.contrast] if len(labels) > 1 else None
        check_question(self.model, self.question)
        for name in _listed(self.question.groups) + _listed(self.question.policy_covariates):
            self.sample.schema.find(name)

    def run(self) -> Report:
        with recorded() as warnings:
            self._describe()
            self._attempt("balance", "covariate_balance", self._balance)
            self._attempt("average", "average_treatment_effect", self._average)
            self._attempt("test", "test_heterogeneity", self._test)
            self._attempt("groups", "group_effects", self._groups)
            self._attempt("shapley", "shap_values", self._explain)
            if self.question.cost is not None:
                self._attempt("policy", "learn_policy", self._policy)
            self._attempt("mixing", "traces", self._mixing)
            self._provenance()
        self.found["warnings"] = list(dict.fromkeys([*self.model.warnings_, *warnings]))
        return assemble(self.found | self.known, self.tables, self.figures)

    def _attempt(self, name: str, method: str, step: Callable[[], None]) -> None:
        if hasattr(self.model, method):
            with self._noting_failure(name):
                step()

    @contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        """Data that are too few for one step still get the others. The page gives the reason in its place."""
        try:
            yield
        except ValueError as error:
            self.found["failures"].setdefault(name, str(error))

    def _draw(self, name: str, draw: Callable[..., Any], size: tuple[float, float], subject: str = "") -> None:
        figure, (ax,) = panels(1, size=size)
        draw(ax=ax)
        self.figures[name], self.found["subjects"][name] = figure, subject

    def _describe(self) -> None:
        fit, sample, question, arms = self.fit, self.sample, self.question, getattr(self.model, "arms_", None)
        outcome, w = question.outcome, getattr(fit, "w", None)
        if getattr(fit, "event", None) is not None:
            outcome = f"the probability that {outcome} is {fit.event!r}"
        if isinstance(self.task, tasks.CausalSurvival):
            measure = "mean survival up to" if self.task.target == "RMST" else "chance of surviving past"
            outcome = f"the {measure} {outcome} = {self.task.horizon:g}"
        described = ""
        if arms:
            described = ", ".join(f"{arm!r} in {counted(np.sum(w == code))}" for code, arm in enumerate(arms))
            described += ". The first is the reference"
        elif fit.treated is not None:
            described = f"{fit.treated!r} counts as treated" + ("" if w is None else f", in {counted(np.sum(w == 1))}")
        gaps = sample.schema.decode(sample.X).isna().sum() if np.isnan(sample.X).any() else {}
        roles = {"Clusters": f"{sample.num_units:,}"} if sample.clusters is not None else {}
        if sample.weights is not None:
            roles["Weights"] = f"from {number(sample.weights.min())} to {number(sample.weights.max())}"
        self.found |= {
            "title": f"The effect of {question.treatment} on {outcome}",
            "source": None,
            "rows": f"{np.count_nonzero(sample.weighted.weights):,}",
            "dropped": "",
            "outcome": outcome,
            "treatment": question.treatment,
            "arms": described,
            "roles": roles,
            "covariates": [
                f"{name} ({gaps[name]:,} missing)" if gaps.get(name) else name for name in sample.schema.names
            ],
            "unit": "row" if sample.clusters is None else "cluster",
            "is_dose": fit.treated is None and not arms,
            "has_several_arms": bool(arms),
            "has_instrument": isinstance(self.task, tasks.Instrumental),
            "is_constant": isinstance(fit, SlopeFit),
            "target": question.average_options.get("target_sample", "overlap" if isinstance(fit, SlopeFit) else "all"),
        }

    def _balance(self) -> None:
        w, chances, weights = self.model._assignment()
        if chances.ndim > 1 or np.isin(w, (0, 1)).all():
            chances = chances[weights > 0].reshape(np.count_nonzero(weights), -1)
            extreme = np.count_nonzero(np.minimum(chances, 1 - chances).min(axis=1) <= POOR_OVERLAP)
            self.found["propensities"] = {"low": chances.min(), "high": chances.max(), "extreme": extreme}
            self._draw("overlap", partial(fit_plots.overlap, self.model), _LARGE)
        table = self.model.covariate_balance(self.found["target"])
        sizes, names = table[["before", "after"]].abs(), table.index.get_level_values("covariate")
        unbalanced = names[sizes["after"] > analysis_plots.BALANCED].unique().tolist()
        self.found["balance"] = {**sizes.max(), "unbalanced": unbalanced}
        self.tables["balance"] = _with_labels(table)
        self._draw("balance", partial(analysis_plots.balance, table, most=14), _LARGE)

    def _average(self) -> None:
        average = self.model.average_treatment_effect(**self.question.average_options)
        table = average.to_frame().rename(index={"overlap": "overlap-weighted"})
        self.found |= {"average": table, "average_method": getattr(average, "method", "AIPW")}
        self.found["departures"] += average.departures
        self.tables["average-effect"] = _with_labels(table.rename_axis("contrast" if len(table) > 1 else "rows"))

    def _test(self) -> None:
        test = self.model.test_heterogeneity()
        self.found |= {"test": test, "varies": test.p_value < SIGNIFICANCE}
        self.tables["heterogeneity-test"] = _with_labels(test.table)

    def _groups(self) -> None:
        chosen, results = _listed(self.question.groups) or self._screen_covariates(), self.found["groups"]
        for by in [None, *chosen]:
            with self._noting_failure("groups"):
                results.append(result := self.model.group_effects(by, contrast=self.contrast))
                size = _LARGE[0], max(_SMALL[1], 0.2 * len(result.table))
                draw = partial(analysis_plots.group_effects, result)
                self._draw(f"groups-{len(results)}", draw, size, result.groups.name)
                if by is None:
                    self.tables["group-covariates"] = _with_labels(result.covariate_means.T.rename_axis("covariate"))
        if not results:
            return
        names = [result.groups.name for result in results]

        def stacked(tables: list[pd.DataFrame], labels: list[str]) -> pd.DataFrame:
            parts = [_with_labels(table.rename_axis(labels)) for table in tables]
            return _with_labels(pd.concat(parts, keys=names, names=["by", None]).droplevel(1))

        self.tables |= {
            "group-effects": stacked([result.table[["n", *INTERVAL_COLUMNS]] for result in results], ["group"]),
            "group-tests": pd.DataFrame({"by": names, "p_value": [result.joint_p_value for result in results]}),
            "group-differences": stacked([result.differences for result in results], ["group", "less"]),
        }

    def _screen_covariates(self) -> list[str]:
        """The names of those whose groups differ most. All are tested, so the p-values can allow for the choice."""
        scored, p_values = self.model._scored(np.arange(self.sample.num_rows)), {}
        for name in self.sample.schema.names:
            if len((grouping := group_by(name, self.sample, scored)).labels) <= _MOST_GROUPS_SCREENED:
                p_values[name] = joint_p_value(scored, self.contrast, grouping)
        table = pd.Series(p_values, dtype=float).dropna().sort_values(kind="stable").to_frame("p_value")
        if len(table):
            table["p_adjusted"] = holm(table["p_value"].to_numpy())
            self.tables["covariate-tests"] = _with_labels(table.rename_axis("covariate"))
            self.found["differing"] = table.index[table["p_adjusted"] < SIGNIFICANCE].tolist()
        return table.index[:_COVARIATES_SHOWN].tolist()

    def _explain(self) -> None:
        model, schema = self.model, self.sample.schema
        estimates = pd.DataFrame(model.predict()).iloc[:, self.contrast]
        self.tables["estimates"] = pd.DataFrame(
            [estimates.quantile(list(QUANTILES.values())).set_axis(list(QUANTILES))]
        )
        self._draw("estimates", partial(fit_plots.draw_histogram, estimates.dropna().to_numpy()), _LARGE)
        affordable = _PREDICTIONS_FOR_SHAPLEY // (2 * _SMALL_BACKGROUND * len(schema.columns))
        count = _ROWS_EXPLAINED if has_fast_values(model) else max(_FEWEST_EXPLAINED, min(affordable, _ROWS_EXPLAINED))
        shares = np.cumsum(self.sample.weighted.weights[order := np.random.default_rng(0).permutation(len(estimates))])
        rows = order[np.unique(np.searchsorted(shares, shares[-1] * (np.arange(count) + 0.5) / count))]
        known = {"w_hat": self.fit.w_hat[rows]} if model._needs_w_hat else {}
        X = schema.decode(self.sample.X[rows])
        values = model.shap_values(X, contrast=self.contrast, background_size=_SMALL_BACKGROUND, **known)
        self.tables["shapley-values"] = _with_labels(values.importance.rename_axis("covariate").to_frame())
        self._draw("shapley-values", partial(analysis_plots.shap_values, values), _LARGE, counted(len(rows)))
        names = [name for name in values.importance.index if name != PROPENSITY and X[name].nunique() > 1]
        held = {name: np.median(each) for name, each in known.items()}
        for place, name in enumerate(names[:_COVARIATES_SHOWN], 1):
            self._draw(f"effect-along-{place}", partial(fit_plots.effects, model, name, **held), _SMALL, name)
        along = [figure.axes[0] for name, figure in self.figures.items() if name.startswith("effect-along")]
        for ax in along:  # On its own scale, noise would look as steep as a real trend.
            ax.set_ylim(min(each.get_ylim()[0] for each in along), max(each.get_ylim()[1] for each in along))

    def _policy(self) -> None:
        question = self.question
        policy = self.model.learn_policy(
            question.cost, covariates=question.policy_covariates, minimize=question.minimize
        )
        cost = (
            f"{question.cost:,.10g}" if isinstance(question.cost, int | float) else "what was given for each arm or row"
        )
        self.found |= {
            "policy": policy,
            "policy_wins": (policy.lower > 0).all(),
            "cost": cost,
            "minimize": question.minimize,
        }
        self.found["departures"] += policy.departures
        self.tables["policy-rules"] = policy.tree.summary().tables["Rules"]
        self.tables["policy-value"] = _with_labels(policy.table.rename_axis("comparison"))
        self._draw("policy", policy.tree.plot, (6.4, 2.8))

    def _mixing(self) -> None:
        self.tables["mixing"] = _with_labels(self.model.diagnostics().rename_axis("quantity"))
        self._draw("traces", partial(fit_plots.traces, self.model), _LARGE)

    def _provenance(self) -> None:
        model, question = self.model, self.question
        given = {each.name: getattr(question, each.name) for each in fields(question)}
        given = {name: value for name, value in given.items() if value is not None and value is not False}
        given |= given.pop("average_options")
        arguments = (f"{name}={repr(value) if len(repr(value)) < 200 else name}" for name, value in given.items())
        side = "twinforest.bridge" if hasattr(model, "r") else "twinforest"
        code = {"In twinforest": commands.python_code(model, side, f'report("report.html", {", ".join(arguments)})')}
        has_twin = model._stored_as not in commands.WITHOUT_TWINS
        if self.task is not None:
            code["In R"] = commands.ENCODED_DATA + commands.grf_code(model, question.average_options)
        elif has_twin:
            code["In R, through the bridge"] = commands.python_code(model, "twinforest.bridge", "summary()")
        packages = (f"{name} {metadata.version(name)}" for name in _PACKAGES)
        self.found |= {
            "estimator": type(model).__name__,
            "seed": model.seed_,
            "settings": [f"{name}={value!r}" for name, value in model._settings().items() if name != "seed"],
            "tuning": getattr(model, "tuning_output_", None),
            "versions": [f"twinforest {twinforest.__version__}", f"Python {platform.python_version()}", *packages],
            "departures": list(dict.fromkeys(self.found["departures"])),
            "commands": code,
            "has_twin": has_twin,
        }


def check_question(model: Any, question: Question) -> None:
    """Refuse what the estimator could not answer on any data. It need not be fitted yet."""
    needs = {"groups": "group_effects", "cost": "learn_policy"}
    for name in (name for name, method in needs.items() if getattr(question, name) is not None):
        if not hasattr(model, needs[name]):
            raise ValueError(
                f"{name}= needs doubly robust scores, which {type(model).__name__} lacks. Use a causal forest."
            )
    if question.cost is None and (question.minimize or question.policy_covariates is not None):
        raise ValueError("There is a policy only if cost= is given. It is 0 for a treatment that is free.")
    if np.isscalar(question.cost):
        settings.number_in("cost", question.cost, -np.inf, np.inf)
    offered = inspect.signature(getattr(model, "average_treatment_effect", lambda: None)).parameters
    for name in question.average_options.keys() - offered:
        raise ValueError(f"{type(model).__name__} has no use for {name}=.")
    settings.one_of("target_sample", question.average_options.get("target_sample", "all"), TARGET_SAMPLES)


def _listed(names: Any) -> list[Any]:
    return [] if names is None else [names] if np.isscalar(names) else list(names)


def _with_labels(table: pd.DataFrame) -> pd.DataFrame:
    """The index becomes the first columns, as text."""
    labels = table.index.to_frame(index=False).map(str)
    return pd.concat([labels, table.reset_index(drop=True)], axis=1)
