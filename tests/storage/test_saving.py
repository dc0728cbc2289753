import json
import pickle
import re
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import twinforest
from tests.storage.kinds import NAMES, D, X, answers, fitted
from tests.storage.record import RECORDED, recorded_answers
from tests.storage.variations import SINCE_FORMAT_1, WEIGHTS
from twinforest import CausalForest, PartiallyLinear, RRandom, bridge, load, validation
from twinforest.native import parallel
from twinforest.storage.models.schema import REAL, Context, Record

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FORMATS = sorted(Path(__file__).parent.glob("format*"))


@pytest.mark.parametrize("name", [*NAMES, *(name for name in SINCE_FORMAT_1 if name != "BartSampler")])
def test_saving_and_pickling_keep_every_answer(name, tmp_path):
    fit = RECORDED[name]()
    expected = answers(fit)
    fit.save(tmp_path / "model")
    assert '"description"' not in zipfile.ZipFile(tmp_path / "model").read("model.json").decode()
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(fit))):
        assert (type(copy), repr(copy), copy.departures_) == (type(fit), repr(fit), fit.departures_)
        np.testing.assert_equal(answers(copy), expected)
        assert str(copy.summary()) == str(fit.summary())


def test_every_estimator_is_covered():
    estimators = {name for name in twinforest.NATIVE_NAMES if hasattr(getattr(twinforest, name), "fit")}
    assert estimators == {name for name in NAMES if "." not in name} | (SINCE_FORMAT_1.keys() & estimators)


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        pytest.param(folder, name, id=f"{name}-{folder.name}")
        for folder in FORMATS
        for name in RECORDED
        if not (folder.name == "format1" and name in SINCE_FORMAT_1)
    ],
)
def test_models_of_every_released_format_still_open(folder, name):
    fit = load(folder / f"{name}.twinforest")
    found = recorded_answers(name, fit)
    if (folder.name, name) == ("format1", "weighted-CausalBart"):
        # That release ignored the weights in the average, so its recording is the plain mean within each draw.
        assert found["average_treatment_effect"][0, 0] == pytest.approx(np.average(fit.predict(), weights=WEIGHTS))
        means = fit.draws().mean(axis=2)
        plain = [means.mean(), means.std(ddof=1), *np.quantile(means, [0.025, 0.975])]
        found["average_treatment_effect"] = np.array([plain])
    recorded = validation.Baseline.load(folder / f"{name}.json")
    assert recorded.differences(validation.Baseline.of(found), tolerance=1e-6) == []


@pytest.mark.parametrize(("name", "method"), [("CausalBart", "posterior"), ("PropensityForest", "jackknife")])
def test_a_fit_saved_without_its_outcome_keeps_its_own_average_and_can_be_saved_again(name, method, tmp_path):
    load(FORMATS[0] / f"{name}.twinforest").save(tmp_path / "model")
    fit = load(tmp_path / "model")
    assert fit.average_treatment_effect().method == method
    with pytest.raises(ValueError, match=r"without its outcome\. Fit it again"):
        fit.average_treatment_effect(method="AIPW")


@pytest.mark.parametrize("folder", FORMATS, ids=lambda path: path.name)
def test_studies_of_every_released_format_still_open_and_resume(folder, tmp_path):
    store = shutil.copy(folder / "study.sqlite", tmp_path)
    assert (
        validation.Baseline.load(folder / "study.json").differences(
            validation.Baseline.of(validation.load_study(store))
        )
        == []
    )
    design = validation.design("smooth", n=60, test_points=3)
    assert (
        len(validation.Study(design, {"knn": twinforest.CausalKNN()}, replications=6, store=store).run(workers=1).fits)
        == 6
    )


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-03-01", periods=90, tz="Europe/Oslo", name="day"),
        pd.period_range("2020-01", periods=90, freq="M"),
        pd.MultiIndex.from_product([["a", "b", "c"], range(30)], names=["site", None]),
        pd.Index(np.arange(90) * 7 % 90),
    ],
    ids=type,
)
def test_indexes_levels_streams_and_tuning_survive(index, tmp_path):
    table = X.set_axis(index).assign(band=pd.cut(D.X[:, 0], 3))
    fit = CausalForest(num_trees=40, seed=RRandom(1), tune_parameters=["alpha"], tune_num_reps=12, tune_num_trees=30)
    fit.fit(table, D.y, np.where(D.w, "drug", "none"), treated="drug", y_hat=0, w_hat=0.5).save(tmp_path / "model")
    copy = load(tmp_path / "model")
    assert copy.estimate().index.equals(index)
    assert copy.estimate(table).equals(fit.estimate(table))
    assert (copy.treated_, copy.seed.runif(1), copy.tuning_output_.params) == (
        "drug",
        fit.seed.runif(1),
        fit.tuning_output_.params,
    )


def test_a_scikit_learn_nuisance_model_is_kept_by_its_settings(tmp_path):
    PartiallyLinear(y_model=Ridge(alpha=3), num_trees=40).fit(X, D.y, D.w).save(tmp_path / "model")
    assert load(tmp_path / "model").y_model.alpha == 3


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, change(contents.decode()) if name == "model.json" else contents)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-300]), "damaged or cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:3000] + bytes(500) + path.read_bytes()[3500:]), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "not a twinforest model"),
        (lambda path: rewritten(path, lambda _: json.dumps({"kind": "recipe"})), "another kind"),
        (lambda path: rewritten(path, lambda text: text.replace('"format": ', '"format": 9')), "newer twinforest"),
        (
            lambda path: rewritten(path, lambda text: text.replace('"causal_forest"', '"Popen"')),
            "unknown estimator 'Popen'",
        ),
        (lambda path: rewritten(path, lambda text: text.replace('"alpha": 0.05, ', "", 1)), "settings lack .* 'alpha'"),
        (lambda path: rewritten(path, lambda text: text.replace('"has_user_index"', '"other"')), "in sample, it lacks"),
        (lambda path: rewritten(path, lambda text: text.replace('"forest_fit"', '"print"')), "asks R to run 'print'"),
    ],
)
def test_a_bad_file_gets_a_clear_error(tmp_path, damage, message):
    fitted("bridge.CausalForest").save(tmp_path / "model")
    damage(tmp_path / "model")
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "model")


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    fit = fitted("CausalKNN")
    fit.save(tmp_path / "model")
    before = (tmp_path / "model").read_bytes()

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_file_names_no_class_or_private_attribute(tmp_path):
    fitted("CausalForest").save(tmp_path / "model")
    model = json.loads(zipfile.ZipFile(tmp_path / "model").read("model.json"))["model"]
    assert (model["estimator"], model["engine"]) == ("causal_forest", "native")
    assert not re.search(r'"(_\w+|[A-Z][a-z]+[A-Z]\w+)"', json.dumps(model))


def test_a_field_that_the_format_does_not_cover_is_noticed():
    with pytest.raises(TypeError, match="differ in 'scale'"):
        Record(twinforest.Chi, df=REAL)


@pytest.mark.parametrize("name", ["CausalForest", "DoubleSampleForest", "CausalKNN", "CausalBart"])
@pytest.mark.parametrize("folder", [None, FORMATS[0]], ids=["saved now", "format 1"])
def test_the_threads_of_a_loaded_fit_can_be_changed(name, folder, tmp_path, monkeypatch):
    if folder is None:
        fitted(name).save((folder := tmp_path) / f"{name}.twinforest")
    fit, pools = load(folder / f"{name}.twinforest"), []
    points = X.sample(30_000, replace=True, random_state=0).assign(x1=np.linspace(-2, 2, 30_000))
    monkeypatch.setattr(parallel, "ThreadPoolExecutor", lambda size, *_: pools.append(size) or ThreadPoolExecutor(size))
    for count in (1, 3):
        pools.clear()
        fit.set_params(**{"n_threads" if "Bart" in name else "num_threads": count}).predict(points)
        assert max(pools) == count


def test_a_forest_among_the_settings_is_kept_with_its_own_fit(tmp_path):
    inner, unfitted = fitted("RegressionForest"), bridge.RegressionForest(num_trees=60)
    PartiallyLinear(y_model=inner, w_model=unfitted).fit(X, D.y, D.w).save(tmp_path / "model")
    copy = load(tmp_path / "model")
    np.testing.assert_array_equal(copy.y_model.predict(), inner.predict())
    assert (type(copy.w_model), copy.w_model.num_trees) == (bridge.RegressionForest, 60)


def test_an_attribute_that_a_user_set_in_format_1_still_opens(tmp_path):
    path = Path(shutil.copy(FORMATS[0] / "CausalKNN.twinforest", tmp_path))
    rewritten(path, lambda text: text.replace('"k": 10', '"note": "wave 2", "k": 10', 1))
    assert load(path).note == "wave 2"


def test_a_renamed_field_keeps_its_name_in_the_file():
    record, context = Record(twinforest.Chi, renamed={"degrees": "df"}, degrees=REAL, scale=REAL), Context(float, {})
    assert record.write(twinforest.Chi(3, 2), context) == {"degrees": 3, "scale": 2}
    assert record.read({"degrees": 3, "scale": 2}, context) == twinforest.Chi(3, 2)
