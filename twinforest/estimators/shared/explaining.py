"""The method that gives Shapley values of the effect."""

from typing import Any

import numpy as np

from twinforest.core import settings
from twinforest.core.decisions.scored import position_of
from twinforest.core.decisions.shapley import ShapleyValues, sampled_values, typical_rows
from twinforest.core.fits import PROPENSITY
from twinforest.core.propensities import check_propensities
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.native.forest.engine import NativeForest
from twinforest.native.forest.shapley import shapley_values


@documented
def shap_values(
    self: Any, X: Table, *, contrast: str | int | None = None, w_hat: Vector | None = None, background_size: int = 64
) -> ShapleyValues:
    """Divide each row's predicted effect among the covariates. A category counts as one covariate.

    grf's forests are explained through their trees. Other fits are asked for predictions at mixtures of the row with
    training rows, which is slower, and leaves some noise in the values but none in their sum.

    Parameters
    ----------
    X : table of rows × covariates
        The rows to explain, with the columns of the fit.
    w_hat : number or vector
        The rows' propensities, if `predict` needs them. They then count as one more covariate.
    background_size : int
        How many training rows those mixtures use. More take longer, and leave less noise.

    Returns
    -------
    ShapleyValues
        Its `values` and `base_values` add up to `predict(X)`.

    Examples
    --------
    $forest
    >>> forest.shap_values(X).importance[:2].round(1).to_dict()
    {'x0': 0.5, 'x1': 0.3}
    """
    fit, (points, index) = self._fitted, self._points(X)
    if not len(points):
        raise ValueError("X has no rows to explain.")
    if (needs_w_hat := self._needs_w_hat) != (w_hat is not None):
        raise ValueError(
            "The fit was given w_hat, so the rows need their propensities. Pass w_hat=."
            if needs_w_hat
            else "w_hat has no use for this fit's effects. Leave it out."
        )
    data = fit.sample.schema.decode(points).set_axis(index)
    if needs_w_hat:
        data[PROPENSITY] = check_propensities(self._aligned(w_hat, "w_hat", X), len(points), None)
        points = np.column_stack([points, data[PROPENSITY]])
    output = position_of(["effect"] if fit.labels is None else list(fit.labels), contrast)
    values, base_value = _explain(self, points, output, settings.whole_number("background_size", background_size))
    # A column of text with one level has no encoded column, and so no part.
    values = np.pad(values, ((0, 0), (0, data.shape[1] - values.shape[1])))
    return ShapleyValues(values, np.full(len(points), base_value), data)


def has_fast_values(model: Any) -> bool:
    return isinstance(getattr(model._fitted, "forest", None), NativeForest)


def _explain(model: Any, points: Array, output: int, background_size: int) -> tuple[Array, float]:
    fit, schema = model._fitted, model._sample.schema

    def effects_at(inputs: Array) -> Array:
        return model._effects_at(inputs).reshape(len(inputs), -1)[:, output]

    if has_fast_values(model):
        effects_at(points)  # This refuses a point that too few trees can estimate.
        weights = fit.forest.spec.weighted().weights
        values, bases = shapley_values(fit.forest.trained.forest, points, schema.sources, weights, model._threads)
        return values[:, :, output], bases[output]
    players = np.append(schema.sources, len(schema.columns))[: points.shape[1]]
    background = typical_rows(effects_at, model._inputs(), fit.sample.weighted.weights, background_size)
    return sampled_values(effects_at, points, background, players)
