import numpy as np
import pytest
from scipy import special

from tests.validation.estimators import Difference, FaultyForest, Unreliable, intervals
from twinforest import CausalBart, CausalForest, bridge, validation
from twinforest.validation import Margins, Study, check_equivalence, check_identical, check_seed_noise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_identical_means_the_same_numbers_from_the_same_seed(data):
    reference = bridge.CausalForest(num_trees=60)
    assert check_identical(CausalForest(num_trees=60), reference, data.X, data.y, data.w).verdict == "agree"
    assert check_identical(CausalForest(num_trees=62), reference, data.X, data.y, data.w).verdict == "disagree"


def test_seed_noise_tells_a_new_seed_from_a_new_setting(data):
    def verdict(**settings):
        ours = CausalForest(num_trees=100, **settings)
        return check_seed_noise(ours, CausalForest(num_trees=100), data.X, data.y, data.w).verdict

    assert (verdict(), verdict(min_node_size=20)) == ("agree", "disagree")


def test_a_reference_without_seed_noise_demands_equality(data):
    def verdict(candidate):
        return check_seed_noise(candidate, Difference(), data.X, data.y, data.w, X_new=data.X, replications=5).verdict

    assert (verdict(Difference()), verdict(Difference(bias=1e-4))) == ("agree", "disagree")


def test_too_few_replications_are_undecided_and_say_how_many_would_do():
    def check(replications):
        return check_equivalence(
            Difference(jitter=0.1), Difference(jitter=0.1), "confounding", replications=replications, workers=1
        )

    few = check(10)
    assert (few.verdict, few.agrees, bool(few)) == ("undecided", False, False)
    assert f"About {few.replications_needed:,} replications" in few.headline
    assert check(few.replications_needed).verdict == "agree"


def test_even_equal_results_need_enough_replications():
    assert check_equivalence(Difference(), Difference(), replications=8, workers=1).verdict == "undecided"


def test_failures_and_missing_features_never_pass_as_agreement():
    assert check_equivalence(Unreliable(), Difference(), workers=1).verdict == "disagree"
    unavailable = check_equivalence(Difference(), Difference(), "clustered", replications=3, workers=1)
    assert unavailable.verdict == "undecided"
    assert "not available" in unavailable.headline


def test_margins_decide_what_matters():
    results = Study("smooth", {"a": Difference(scale=1.15), "b": Difference()}, replications=300).run(workers=1)
    assert results.agreement("a", "b").verdict == "disagree"
    assert results.agreement("a", "b", Margins(variance_ratio=(0.5, 2), coverage=0.1)).verdict == "agree"
    with pytest.raises(ValueError, match="variance_ratio must"):
        Margins(variance_ratio=(1.1, 1.2))


def test_each_seeded_fault_is_caught_where_it_lies():
    estimators = {fault: FaultyForest(fault) for fault in FaultyForest.FAULTS}
    results = Study("clustered", {**estimators, "sound": FaultyForest()}, replications=60).run()
    cells = ["rows, variance ratio", "average, estimates", "rows, variance ratio", "average, variance ratio"]
    for fault, cell in zip(FaultyForest.FAULTS, cells, strict=True):
        agreement = results.agreement(fault, "sound")
        assert agreement.verdict == "disagree"
        assert cell in agreement.headline


@pytest.mark.parametrize(
    "ours", [CausalForest(num_trees=200), CausalBart.classic(n_trees=10, n_samples=300)], ids=["forest", "bart"]
)
def test_native_and_r_are_equivalent_with_distant_seeds(ours):
    small = validation.design("confounding", n=150, p=2, test_points=20)
    agreement = check_equivalence(ours, validation.r_twin(ours), small, replications=250)
    assert agreement.verdict == "agree", agreement
    assert len(agreement.table) == 13


class Shifted(Difference):
    """Off by `size`, in a direction that follows the first covariate, or else the first row's treatment."""

    def __init__(self, size, by_point, seed=0):
        super().__init__(seed)
        self.size, self.by_point = size, by_point

    def fit(self, X, y, w):
        super().fit(X, y, w)
        self.sign = 2 * w[0] - 1

    def predict(self, X):
        return super().predict(X) + self.size * (np.sign(X[:, 0] - np.median(X[:, 0])) if self.by_point else self.sign)


@pytest.mark.parametrize(
    ("size", "by_point", "fresh", "cell"),
    [
        (5, True, False, "point by point"),
        (0.05, True, False, "point by point"),
        (5, True, True, "distance"),
        (5, False, False, "distance"),
    ],
)
def test_estimators_that_err_in_opposite_directions_are_not_equivalent(size, by_point, fresh, cell):
    design = validation.design("confounding", fresh_points=fresh)
    agreement = check_equivalence(Shifted(size, by_point), Shifted(-size, by_point), design, workers=1)
    assert agreement.verdict == "disagree"
    assert cell in agreement.headline


def test_intervals_far_too_wide_are_not_equivalent_even_where_both_cover():
    class Wide(Difference):
        def estimate(self, X, level=0.95):
            return intervals(self.predict(X), 100 * self.scale * self.error, level).assign(
                std_error=self.scale * self.error
            )

    agreement = check_equivalence(Wide(scale=9), Difference(scale=9), "confounding", workers=1)
    assert "They differ in: confounding n=500 p=5, rows, width ratio." in agreement.headline


def test_a_target_that_only_the_reference_gives_is_a_disagreement():
    class RowsOnly(Difference):
        average_treatment_effect = property()

    results = Study("confounding", {"rows": RowsOnly(), "both": Difference()}).run(workers=1)
    assert "average (the candidate lacks it)" in results.agreement("rows", "both").headline
    assert results.agreement("both", "rows").agrees
    assert results.agreement("rows", "both", targets=["rows"]).agrees


def test_an_undecided_check_goes_on_by_default():
    def check(**options):
        return check_equivalence(
            Difference(jitter=0.5), Difference(jitter=0.5), "confounding", seed=2, workers=1, **options
        )

    assert (check(replications=200).verdict, check().verdict) == ("undecided", "agree")


def test_methods_are_compared_on_their_p_values_too():
    def normal(rng):
        return {"z": rng.normal(1), "truth": {"mean": 1}}

    def method(sides):
        return validation.Method(
            lambda data, seed: {"estimate": data["z"], "p_value": min(1, sides * special.ndtr(-data["z"]))}
        )

    assert check_equivalence(method(2), method(2), normal).agrees
    assert "They differ in: normal, mean, rejection rate." in check_equivalence(method(1), method(2), normal).headline
