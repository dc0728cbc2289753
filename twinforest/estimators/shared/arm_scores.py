"""policytree's two methods for grf's forests: each arm's mean outcome, and its doubly robust score."""

from typing import Any

import numpy as np

from twinforest.core import settings
from twinforest.core.data import Sample, check_fitted_matrix
from twinforest.core.decisions.arm_scores import arm_scores
from twinforest.core.decisions.scored import position_of
from twinforest.core.forest import tasks
from twinforest.core.forest.engine import ForestQuery, ForestSpec
from twinforest.core.forest.options import ForestOptions, default_mtry
from twinforest.core.machine import Resources
from twinforest.core.propensities import refuse_certain_arms, warn_of_poor_overlap
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.estimators.shared.growing import predictions

_TREES_FOR_COMPLIANCE = 2000


@documented
def conditional_means(
    self: Any, X: Table | None = None, *, y_hat: Table | None = None, w_hat: Table | None = None, outcome: str | int = 0
) -> Array:
    """Give each row's mean outcome in each arm, as `policytree::conditional_means` does; out of bag without X.

    Parameters
    ----------
    y_hat : number or vector
        For new rows, their mean outcome given X. The forest has it only for its training rows.
    w_hat : number, vector or table
        For new rows, their propensity, or with several arms the probability of each.

    Returns
    -------
    array
        Rows × arms: control and treated, or `arms_`.

    Examples
    --------
    $forest
    >>> forest.conditional_means()[:2].round(1).tolist()
    [[-2.5, 1.0], [-1.7, 1.5]]
    """
    fit, effects = self._fitted, predictions(self, X)
    place, arms = _outcome(fit, outcome), fit.levels or [1]
    effects = effects.reshape(len(effects), -1, max(1, len(arms) - 1))[:, place]
    means, chances = (each.reshape(len(each), -1) for each in map(fit.forest.nuisances.get, ("y_hat", "w_hat")))
    means = means[:, [place]]
    if X is None and not (y_hat is None and w_hat is None):
        raise ValueError("y_hat and w_hat have a use only for new rows. Leave them out.")
    if X is not None and not (fit.match_r and y_hat is None and w_hat is None and len(effects) == len(means)):
        if y_hat is None or w_hat is None:
            raise ValueError("New rows need their own y_hat= and w_hat=, since the fit's belong to its training rows.")
        rows = Sample(effects, fit.sample.schema, self._encode(X)[1], has_user_index=hasattr(X, "iloc"))
        means = check_fitted_matrix(y_hat, "y_hat", rows, [1], named=False)
        chances = check_fitted_matrix(w_hat, "w_hat", rows, arms, named=True)
    control = means - np.sum(chances[:, -effects.shape[1] :] * effects, axis=1, keepdims=True)
    return np.hstack([control, control + effects])


@documented
def double_robust_scores(self: Any, *, outcome: str | int = 0) -> Array:
    """Give each arm's doubly robust score, as `policytree::double_robust_scores` does: a `PolicyTree`'s rewards.

    A causal survival forest has only the effect's score, so its control's column is 0.

    Returns
    -------
    array
        Rows × arms: control and treated, or `arms_`. A column's mean estimates the mean outcome if all had that arm.

    Examples
    --------
    $forest
    >>> forest.double_robust_scores().mean(axis=0).round(1).tolist()
    [-1.3, 1.4]
    """
    fit, place = self._fitted, _outcome(self._fitted, outcome)
    task, w_hat = fit.forest.spec.task, fit.forest.nuisances["w_hat"]
    if isinstance(task, tasks.CausalSurvival):
        return _against_control(self.get_scores(), fit.match_r)
    chances = w_hat if w_hat.ndim == 2 else np.column_stack([1 - w_hat, w_hat])
    refuse_certain_arms(chances.min(axis=1))
    warn_of_poor_overlap(chances.min(axis=1))
    return arm_scores(task.y.reshape(len(w_hat), -1)[:, place], task.w, conditional_means(self, outcome=place), chances)


@documented
def instrumental_scores(self: Any, *, compliance_score: Vector | None = None, seed: Any = None) -> Array:
    """Give the rewards for a `PolicyTree`, as `policytree::double_robust_scores` does.

    Parameters
    ----------
    seed : int or RRandom
        Under `match_r=True`, for the forest of 2,000 trees by which policytree estimates the compliance. It draws that
        from R's stream. By default it is this forest's stream if it has one, and else its seed.

    Returns
    -------
    array
        Rows × (control, treated). The first column is 0, and the second is `get_scores`.

    Examples
    --------
    $data
    >>> forest = twinforest.InstrumentalForest(num_trees=200, seed=1).fit(X, y, w * (X[:, 1] > 0.2), z=w)
    >>> forest.double_robust_scores().shape
    (400, 2)
    """
    fit = self._fitted
    if not fit.match_r:
        _outcome(fit, 0)
    if seed is not None and (not fit.match_r or compliance_score is not None):
        raise ValueError("seed has a use only under match_r=True, and without compliance_score. Leave it out.")
    if fit.match_r and compliance_score is None:
        seed = (self.seed if isinstance(self.seed, RStream) else fit.seed) if seed is None else seed
        X, task, nuisances = fit.sample.X, fit.forest.spec.task, fit.forest.nuisances
        first_stage = tasks.Causal(task.w, task.z, nuisances["w_hat"], nuisances["z_hat"], stabilize_splits=True)
        options = ForestOptions(
            num_trees=_TREES_FOR_COMPLIANCE, mtry=default_mtry(X.shape[1]), seed=settings.forest_seed(seed)
        )
        unweighted = Sample(X, fit.sample.schema, fit.sample.index)
        spec = ForestSpec(unweighted, first_stage, options, True, None, True, frozenset({"seed"}))
        compliance_score = self._engine().fit(spec, Resources(self._threads)).predict(ForestQuery(None, self._threads))
    return _against_control(self.get_scores(compliance_score=compliance_score), fit.match_r)


def _against_control(scores: Array, match_r: bool) -> Array:
    """This is the departure "doubled_scores"."""
    return np.column_stack([-scores if match_r else np.zeros(len(scores)), scores])


def _outcome(fit: Any, outcome: str | int) -> int:
    task = fit.forest.spec.task
    if not isinstance(task, tasks.MultiArm) and fit.treated is None:
        raise ValueError("There is a mean and a score for each arm, but this fit's treatment is a dose.")
    if not isinstance(task, tasks.MultiArm) or task.y.shape[1] == 1:
        return position_of(["y"], outcome, "outcome")
    suffix = f": {fit.levels[1]} - {fit.levels[0]}"
    return position_of([label.removesuffix(suffix) for label in fit.labels[:: len(fit.levels) - 1]], outcome, "outcome")
