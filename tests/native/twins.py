"""Asking a native fit and R's the same question."""

import numpy as np

import twinforest
from tests.data import assert_close
from twinforest import bridge


def fit_both(name, settings, *columns, **arguments):
    return [getattr(side, name)(**settings).fit(*columns, **arguments) for side in (twinforest, bridge)]


def assert_same(fits, question, tolerance=0):
    """Both answer alike, or both refuse with the same words. Return whether they answered."""
    answers = []
    for fit in fits:
        try:
            answers.append(np.asarray(question(fit), dtype=float))
        except ValueError as error:
            answers.append(str(error))
    ours, theirs = answers
    if isinstance(ours, str) or isinstance(theirs, str):
        assert str(ours) == str(theirs)
        return False
    if tolerance:
        np.testing.assert_array_equal(np.isnan(ours), np.isnan(theirs))
        assert_close(ours[~np.isnan(ours)], theirs[~np.isnan(ours)], tolerance)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)
    return True


def assert_same_forest(fits, X_new):
    assert_same(fits, lambda fit: fit.split_frequencies(12))
    assert_same(fits, lambda fit: fit.variable_importance(1.5, 3), 1e-12)
    for points in (None, X_new):
        assert_same(fits, lambda fit, points=points: fit.predict(points))
        assert_same(fits, lambda fit, points=points: fit.estimate(points)["std_error"] ** 2, 1e-9)
    assert_same(fits, lambda fit: fit.oob_errors(), 1e-9)


def average(**options):
    return lambda fit: fit.average_treatment_effect(**options).to_frame()
