import json

import numpy as np
import pandas as pd
import pytest

import twinforest
from twinforest import CausalForest

OPTIONS = ["--outcome", "y", "--treatment", "w", "--seed", 1, "--num-trees", 100]


def test_fit_prints_and_writes_the_librarys_numbers(run, csv, table, tmp_path):
    forest = CausalForest(num_trees=100, seed=1).fit(table.drop(columns=["y", "w"]), table["y"], table["w"])
    result = run("fit", csv, *OPTIONS, "--out", tmp_path / "out")
    assert result.status == 0
    assert str(forest.average_treatment_effect()) in result.out
    effects = pd.read_csv(tmp_path / "out" / "effects.csv", index_col="row")
    np.testing.assert_allclose(effects, forest.estimate(), rtol=1e-12)
    assert json.loads((tmp_path / "out" / "summary.json").read_text()) == run("fit", csv, *OPTIONS, "--json").json


def test_fit_passes_on_columns_and_settings(run, table, tmp_path):
    table = table.assign(arm=np.where(table["w"], "drug", "placebo"), site=np.arange(400) // 8, g=np.arange(400) % 3)
    table.to_csv(tmp_path / "data.csv", index=False)
    options = "--outcome y --treatment arm --treated drug --cluster site --covariates x1,g --categorical g --seed 1"
    result = run("fit", tmp_path / "data.csv", *options.split(), "--weights", "g", "--set", "num_trees=80", "--json")
    forest = CausalForest(num_trees=80, seed=1)
    X = table[["x1", "g"]].astype({"g": "category"})
    forest.fit(X, table["y"], table["w"], clusters=table["site"], sample_weight=table["g"])
    assert result.json["average_effect"]["std_error"] == forest.average_treatment_effect().std_error
    assert result.json["average_effect"]["treated"] == "drug"


def test_compare_agrees_on_an_example(run):
    result = run("compare", "--example", "schoolrct", "--num-trees", 60, "--seed", 1)
    assert result.status == 0
    for part in ("17,299 rows", "clusters", "grf 2.6.1", "standard error", "seconds to fit", "variances", "Agree"):
        assert part in result.out


def test_compare_exits_1_when_one_sides_setting_is_changed(run, csv):
    assert run("compare", csv, *OPTIONS).status == 0
    result = run("compare", csv, *OPTIONS, "--r-set", "min_node_size=6", "--json")
    assert (result.status, result.json["agrees"], result.json["first_difference"]) == (1, False, "effects")


def test_compare_names_the_departure_that_explains_a_difference(run, table, tmp_path):
    table.assign(w=2 * table["w"] - 1).to_csv(tmp_path / "signs.csv", index=False)
    result = run("compare", tmp_path / "signs.csv", *OPTIONS)
    assert result.status == 1
    assert "Departure 'treatment_coding'" in result.out
    assert "with --match-r the two sides agree" in result.out
    assert run("compare", tmp_path / "signs.csv", *OPTIONS, "--match-r").status == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--outcome", "income"], "--outcome 'income' is not a column"),
        (["--outcome", "x2"], "--outcome 'x2' is missing or infinite in 45 rows"),
        (["--outcome", "w"], "two roles"),
        (["--covariates", "x1", "y"], "--covariates includes 'y'"),
        (["--treated", "7"], "--treated '7' is not a value"),
        (["--set", "depth=3"], "Invalid parameter 'depth'"),
        (["--num-trees", "2"], "more trees"),
    ],
)
def test_bad_input_exits_2_with_one_message(run, csv, options, message):
    result = run("fit", csv, *OPTIONS, *options)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_the_users_text_stays_text(run, table, tmp_path):
    names = {"x1": "[bold red]x[/]", "x3": "\x1b[2Jx"}
    table.rename(columns=names).set_axis([f"=cmd{row}" for row in range(400)]).to_csv(tmp_path / "odd.csv")
    result = run("fit", tmp_path / "odd.csv", *OPTIONS, "--out", tmp_path)
    assert result.out.count("[bold red]x[/]") == 2
    assert "\x1b" not in result.out
    assert (tmp_path / "effects.csv").read_text().splitlines()[1].startswith("'=cmd0,")


def test_r_status_shows_what_is_in_use_and_installs_nothing(run, tmp_path, monkeypatch):
    assert run("r", "install").status == 0
    assert "grf: 2.6.1" in run("r", "status").out
    monkeypatch.setenv("TWINFOREST_CACHE_DIR", str(tmp_path))
    assert run("r", "status", "--json").json["installed"] is False
    assert list(tmp_path.iterdir()) == []


def test_bart_takes_clusters_and_gaps_unless_it_is_to_match_r(run, table, tmp_path):
    table.assign(school=table.index % 25, name=table.index + 1000).to_csv(file := tmp_path / "schools.csv", index=False)
    options = [file, *OPTIONS, "--method", "bart", "--num-trees", 10, "--cluster", "school", "--id", "name", "--json"]
    num_gaps = table["x2"].isna().sum()
    for flags, dropped in (([], 0), (["--match-r"], num_gaps)):
        fitted = run("fit", *options, *flags, "--out", tmp_path / "out")
        assert (fitted.json["dropped_rows"], "missing_covariates" in fitted.json["departures"]) == (dropped, not flags)
        assert len(twinforest.load(tmp_path / "out" / "model.twinforest").cluster_effects()) == 25
        scored = run("predict", tmp_path / "out", file, "--drop-missing", "--json")
        assert scored.json["dropped_rows"] == dropped
    assert num_gaps > 0


def test_fit_and_compare_run_bart(run, table, tmp_path):
    table.drop(columns="x2").to_csv(tmp_path / "complete.csv", index=False)
    options = [tmp_path / "complete.csv", *OPTIONS, "--method", "bart", "--set", "n_chains=1", "--set", "n_samples=99"]
    fitted, compared = run("fit", *options, "--json"), run("compare", *options, "--json")
    assert (fitted.status, compared.status) == (0, 0)
    assert fitted.json["average_effect"]["estimate"] == pytest.approx(compared.json["r"]["average_effect"]["estimate"])


def test_a_bayesian_causal_forest_is_fitted_reported_and_used_again(run, csv, table, tmp_path):
    X = table.drop(columns=["y", "w"])
    fit = twinforest.BayesianCausalForest(n_chains=2, seed=1).fit(X, table["y"], table["w"])
    options = [*OPTIONS[:6], "--method", "bcf", "--set", "n_chains=2"]
    assert str(fit.average_treatment_effect()) in run("fit", csv, *options, "--out", tmp_path / "out").out
    assert "<img" in (tmp_path / "out" / "report.html").read_text()
    assert run("predict", tmp_path / "out", csv, "--out", tmp_path / "new.csv").status == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "new.csv", index_col="row"), fit.estimate(), rtol=1e-12)
    assert "has no twin in R" in run("compare", csv, *options).err
