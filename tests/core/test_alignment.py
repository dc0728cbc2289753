"""Labelled input gives the same result in any order, in every method."""

import inspect

import numpy as np
import pandas as pd
import pytest

import twinforest
from tests.data import experiment
from tests.storage.kinds import KINDS
from tests.storage.kinds import X as SMALL_X
from twinforest import Bart, CausalBart, CausalForest, bridge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = experiment()
TABLE = D.frame.assign(y=D.y, w=D.w, e=D.rng.uniform(0.4, 0.6, 400), extra=D.rng.uniform(1, 2, 400)).sample(
    frac=1, random_state=1
)
X, MASK = TABLE[D.frame.columns], TABLE["x1"] > 0
FOREST, SAMPLER = {"num_trees": 60, "seed": 1}, {"n_trees": 5, "n_burn": 10, "n_samples": 10, "n_chains": 1, "seed": 1}


def shuffled(labelled, seed=2):
    return labelled.sample(frac=1, random_state=seed)


@pytest.fixture(
    scope="module", params=["CausalForest", "bridge.CausalForest", "InstrumentalForest", "CausalSurvivalForest"]
)
def forest(request):
    if request.param == "InstrumentalForest":
        return twinforest.InstrumentalForest(**FOREST).fit(X, TABLE["y"], TABLE["w"], TABLE["w"])
    if request.param == "CausalSurvivalForest":
        return twinforest.CausalSurvivalForest(**FOREST, horizon=12).fit(X, TABLE["y"] + 9, TABLE["w"], np.ones(400))
    return (bridge if "." in request.param else twinforest).CausalForest(**FOREST).fit(X, TABLE["y"], TABLE["w"])


@pytest.mark.parametrize("name", KINDS)
def test_every_argument_of_every_fit_is_matched_by_label(name):
    settings, columns = KINDS[name]
    kind, rng = getattr(twinforest, name), np.random.default_rng(0)
    offered = list(inspect.signature(kind.fit).parameters)[2:]
    optional = {"sample_weight": rng.uniform(1, 2, 90), "clusters": rng.integers(40, size=90), "offset": rng.random(90)}
    optional |= dict.fromkeys(["y_hat", "w_hat", "z_hat"], rng.uniform(0.4, 0.6, 90))
    if name in ("MultiArmCausalForest", "LMForest"):
        optional["w_hat"] = rng.dirichlet([30, 30, 30], 90) if "Arm" in name else rng.uniform(0.4, 0.6, (90, 2))
    plain = dict(zip(offered, columns, strict=False)) | {key: optional[key] for key in offered if key in optional}
    labelled = {
        key: shuffled((pd.Series if np.ndim(values) == 1 else pd.DataFrame)(values, SMALL_X.index), seed)
        for seed, (key, values) in enumerate(plain.items())
    }
    np.testing.assert_array_equal(*(kind(**settings).fit(SMALL_X, **given).predict() for given in (plain, labelled)))


@pytest.mark.parametrize(
    "name", ["CausalForest", "MultiArmCausalForest", "CausalBart", "DoubleSampleForest", "PropensityForest"]
)
def test_a_subset_can_be_labels_a_shuffled_mask_or_positions(name):
    fit = getattr(twinforest, name)(**(SAMPLER if "Bart" in name else FOREST)).fit(X, TABLE["y"], TABLE["w"])
    expected = fit.average_treatment_effect(subset=MASK.to_numpy()).to_frame()
    assert expected["estimate"].item() > 1.5
    for subset in (TABLE.index[MASK], shuffled(MASK), np.flatnonzero(MASK)):
        pd.testing.assert_frame_equal(fit.average_treatment_effect(subset=subset).to_frame(), expected)


def test_labels_that_could_be_positions_or_are_unknown_are_refused(forest):
    with pytest.raises(ValueError, match=r"are labels of the fit's rows.*pd\.Index"):
        forest.get_scores(subset=TABLE.index[MASK].tolist())
    with pytest.raises(ValueError, match="labels that are not in the fit's index: 400"):
        forest.get_scores(subset=pd.Index([1, 400]))
    with pytest.raises(ValueError, match="the fit was given rows without labels"):
        CausalForest(**FOREST).fit(X.to_numpy(), D.y, D.w).get_scores(subset=TABLE.index[MASK])


SCORE_OPTIONS = {
    "CausalForest": ["debiasing_weights"],
    "InstrumentalForest": ["debiasing_weights", "compliance_score"],
    "CausalSurvivalForest": [],
}


@pytest.mark.parametrize("rows", [slice(None), MASK], ids=["as long as the fit", "as long as the subset"])
def test_an_analysis_matches_its_arguments_by_label(forest, rows):
    analyses = [
        lambda given: forest.best_linear_projection(given[["x1", "x2"]], subset=MASK).table,
        lambda given: forest.rank_average_treatment_effect(given["x1"], subset=MASK, R=5).table,
        *(
            lambda given, name=name: forest.get_scores(subset=MASK, **{name: given["extra"]})
            for name in SCORE_OPTIONS[type(forest).__name__]
        ),
    ]
    for analyse in analyses:
        np.testing.assert_array_equal(analyse(shuffled(TABLE[rows])), analyse(TABLE[MASK].reset_index(drop=True)))
    with pytest.raises(ValueError, match="The index of A differs"):
        forest.best_linear_projection(TABLE[rows][["x1"]].rename(index=lambda label: label + 1), subset=MASK)


def test_after_a_fit_on_arrays_a_table_with_the_subsets_row_numbers_is_matched_by_them():
    fit, mask = CausalForest(**FOREST).fit(D.X, D.y, D.w), D.X[:, 1] > 0
    tables = [fit.best_linear_projection(order(D.frame[mask]), subset=mask).table for order in (np.asarray, shuffled)]
    np.testing.assert_array_equal(*tables)


def test_numbering_that_could_be_labels_or_positions_is_refused(forest):
    with pytest.raises(ValueError, match="no one way to pair them"):
        forest.rank_average_treatment_effect(pd.Series(TABLE["x1"].to_numpy()))
    with pytest.raises(ValueError, match="no one way to pair them"):
        CausalForest().fit(pd.DataFrame(X.to_numpy()), TABLE["y"], TABLE["w"])


@pytest.mark.parametrize("method", ["predict", "estimate", "draws"])
def test_bart_matches_propensities_and_offsets_by_label(method):
    new = TABLE.iloc[:50]
    causal = CausalBart(**SAMPLER).fit(X, TABLE["y"] > 0, TABLE["w"], w_hat=TABLE["e"], offset=TABLE["extra"])
    plain = Bart(**SAMPLER).fit(X, TABLE["y"], offset=TABLE["extra"])
    for fit, points, columns in (
        (causal, new, {"w_hat": "e", "offset": "extra"}),
        (plain, new, {"offset": "extra"}),
        (plain, None, {"offset": "x3"}),
    ):
        rows = TABLE if points is None else points
        in_order, by_label = (
            {key: order(rows[name]) for key, name in columns.items()} for order in (np.asarray, shuffled)
        )
        np.testing.assert_array_equal(
            getattr(fit, method)(points, **by_label), getattr(fit, method)(points, **in_order)
        )


def test_times_and_given_scores_are_matched_by_label():
    survival = twinforest.SurvivalForest(**FOREST).fit(X, TABLE["extra"], np.ones(400))
    times = TABLE["e"] + 1
    np.testing.assert_array_equal(
        *(
            survival.predict(X, failure_times=given, prediction_times="time")
            for given in (times.to_numpy(), shuffled(times))
        )
    )
    in_order, by_label = (
        twinforest.rank_average_treatment_effect(
            TABLE["y"], order(TABLE["x1"]), sample_weight=order(TABLE["e"]), R=5, seed=1
        )
        for order in (np.asarray, shuffled)
    )
    assert by_label.table.to_numpy().tolist() == in_order.table.to_numpy().tolist()


@pytest.mark.parametrize("spelling", ["{}", "p_{}", "Prob({})", "P.{} ", "series"])
def test_the_columns_of_multi_arm_nuisances_are_matched_by_name(spelling):
    shares = pd.Series({"a": 0.6, "b": 0.3, "c": 0.1})
    arms = np.random.default_rng(0).choice(shares.index, 400, p=shares)
    outcomes, y_hat = TABLE[["y", "extra"]], TABLE[["x2", "e"]].set_axis(["y_hat", "extra_hat"], axis=1)
    w_hat = (
        shares if spelling == "series" else pd.DataFrame({spelling.format(arm): shares[arm] for arm in "cab"}, X.index)
    )
    kind = twinforest.MultiArmCausalForest(**FOREST)
    expected = kind.fit(X, outcomes, arms, y_hat=y_hat.to_numpy(), w_hat=shares.to_numpy()).predict()
    np.testing.assert_array_equal(
        kind.fit(X, outcomes, arms, y_hat=y_hat.iloc[:, ::-1], w_hat=w_hat[::-1]).predict(), expected
    )
    with pytest.raises(ValueError, match="'low', 'mid', 'high', which cannot be matched with 'a', 'b', 'c'"):
        kind.fit(X, outcomes, arms, w_hat=pd.DataFrame({"low": 0.1, "mid": 0.3, "high": 0.6}, X.index))
    with pytest.raises(ValueError, match=r"w_hat averages 0\.1, but the share of rows in its column 0 is 0\.5"):
        kind.fit(X, outcomes, arms, w_hat=shares.to_numpy()[::-1])
