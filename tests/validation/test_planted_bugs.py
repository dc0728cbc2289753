"""No check says "agree" of an estimator with a planted bug."""

import numpy as np
import pytest

from tests.validation.planted import BUGS, BaggedLeastSquares
from twinforest.validation import check_equivalence, check_estimator, check_identical, check_seed_noise, design

DATA = design("observational", n=200).generate(0)
ARRAYS = DATA.X, DATA.y, DATA.w


@pytest.mark.parametrize("bug", [None, *BUGS])
def test_check_identical_catches_every_planted_bug(bug):
    assert check_identical(BaggedLeastSquares(bug), BaggedLeastSquares(), *ARRAYS).agrees == (bug is None)


@pytest.mark.parametrize("bug", [None, *BUGS])
def test_properties_or_equivalence_catch_every_planted_bug(bug):
    try:
        check_estimator(BaggedLeastSquares(bug))
    except AssertionError:
        verdict = "disagree"
    else:
        verdict = check_equivalence(BaggedLeastSquares(bug), BaggedLeastSquares(), workers=1).verdict
    assert verdict == ("disagree" if bug else "agree")


class Altered(BaggedLeastSquares):
    """Its predictions are right, and only the table of `estimate` is changed."""

    def __init__(self, change, seed=0):
        super().__init__(seed=seed)
        self.change = change

    def predict(self, X):
        return super().estimate(X)["estimate"].to_numpy()

    def estimate(self, X, level=0.95):
        return self.change(super().estimate(X, level), X)


class WithoutIntervals:
    def __init__(self, seed=0):
        self.inner = BaggedLeastSquares(seed=seed)

    def __getattr__(self, name):
        if name in ("fit", "predict", "average_treatment_effect"):
            return getattr(self.inner, name)
        raise AttributeError(name)


ALTERED = {
    "swapped": Altered(lambda t, X: t.assign(lower=t["upper"], upper=t["lower"])),
    "one-sided": Altered(lambda t, X: t.assign(upper=np.inf)),
    "wider": Altered(lambda t, X: t.assign(lower=t["estimate"] - 19.6 * t["std_error"])),
    "negative": Altered(lambda t, X: t.assign(std_error=-t["std_error"])),
    "moved": Altered(lambda t, X: t.assign(estimate=t["estimate"] + 100)),
    "no limits": Altered(lambda t, X: t[["estimate", "std_error"]]),
    "only at new points": Altered(lambda t, X: t + (len(X) != 200)),
    "no estimate": WithoutIntervals,
    "level ignored": BaggedLeastSquares("level ignored"),
    "the average raises": BaggedLeastSquares("the average raises"),
}


@pytest.mark.parametrize("name", ALTERED)
@pytest.mark.parametrize("check", [check_identical, check_seed_noise])
def test_all_that_a_user_reports_is_compared(check, name):
    assert check(ALTERED[name], BaggedLeastSquares(), *ARRAYS).verdict == "disagree"


@pytest.mark.parametrize("check", [check_identical, check_seed_noise])
def test_only_the_candidate_must_offer_everything_and_the_verdict_says_what_was_left_out(check):
    fuller = check(BaggedLeastSquares(), WithoutIntervals, *ARRAYS)
    assert fuller.agrees
    assert "effects, new points, average effect" in fuller.headline
    assert "Not compared, variances" in fuller.headline
    skipped = check(WithoutIntervals, BaggedLeastSquares(), *ARRAYS, skip=["variances", "intervals"])
    assert skipped.agrees
    assert "It was skipped" in skipped.headline
