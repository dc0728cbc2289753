import pytest

from tests.validation.estimators import Difference, FaultyForest, Unreliable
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
    assert len(agreement.table) == 8
