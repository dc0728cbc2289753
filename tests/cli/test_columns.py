"""From a user's file and options to the rows and columns that are fitted."""

import html
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from twinforest import CausalForest, bridge, load

OPTIONS = ["--outcome", "y", "--treatment", "w", "--seed", 1, "--num-trees", 60]
BART = ["--method", "bart", "--num-trees", 10, "--set", "n_burn=50", "--set", "n_samples=50"]


@pytest.fixture
def fit(run, tmp_path):
    def save_and_fit(table, *options, command="fit"):
        table.to_csv(tmp_path / "data.csv", index=False)
        return run(command, tmp_path / "data.csv", *OPTIONS, *options)

    return save_and_fit


def test_a_file_that_r_wrote_gives_the_effects_of_rs_own_reading_bit_for_bit(run, tmp_path):
    code = """set.seed(1); X <- matrix(rnorm(1e5), 2e4); w <- rbinom(2e4, 1, 0.5)
        write.csv(data.frame(X, w, y = pmax(X[, 1], 0) * w + X[, 2] + rnorm(2e4)), path, row.names = FALSE)
        d <- read.csv(path); predict(grf::causal_forest(d[1:5], d$y, d$w, num.trees = 60, seed = 1))$predictions"""
    theirs = bridge.run_r(code, path=str(tmp_path / "trial.csv"))
    assert run("fit", tmp_path / "trial.csv", *OPTIONS, "--out", tmp_path).status == 0
    written = pd.read_csv(tmp_path / "effects.csv", dtype=str)["estimate"].astype(float)
    np.testing.assert_array_equal(written, theirs)
    rounded = pd.read_csv(tmp_path / "trial.csv", dtype=str).astype(float)
    assert (CausalForest(num_trees=60, seed=1).fit(rounded.iloc[:, :5], rounded.y, rounded.w).predict() != theirs).any()


def test_compare_lets_r_read_a_plain_csv_and_says_so_when_it_cannot(run, fit, table, tmp_path):
    plain = fit(table.assign(day="2024-01-31", flag=table["x1"] > 0), "--json", command="compare").json
    assert (plain["agrees"], next(iter(plain["differences"]))) == (True, "data")
    assert "R read data.csv itself" in plain["verdict"]
    table.to_csv(tmp_path / "other.csv", index=False, sep=";")
    other = run("compare", tmp_path / "other.csv", *OPTIONS, "--json").json
    assert (other["agrees"], "data" in other["differences"]) == (True, False)
    assert "R was given our reading" in other["verdict"]


def test_compare_finds_one_bit_of_difference_in_the_data(fit, table, monkeypatch):
    def correctly_rounded(cells, numbers):
        return pd.Series([float(cell or "nan") for cell in cells.to_pylist()])

    monkeypatch.setattr("twinforest.storage.data.cells._numeric", correctly_rounded)
    result = fit(table.assign(x3=table["x3"].mask(table.index == 7, 0.399506)), command="compare")
    assert result.status == 1
    assert "the first difference is in the data" in result.out
    assert "Column 'x3' differs in 1 row, first in row 7" in result.out


def test_cluster_and_category_labels_are_not_merged(run, fit, table, tmp_path):
    sites = [f"{row % 4}.{row // 4}" for row in range(300)] + ["007", "7", "1E2", "10E1"] * 25
    labelled = table.assign(site=sites, grade=np.resize(["1.1", "1.10", "2"], 400))
    result = fit(labelled, "--cluster", "site", "--categorical", "grade", "--out", tmp_path)
    assert "304 clusters" in result.out
    model = load(tmp_path / "model.twinforest")
    assert {"grade.1.1", "grade.1.10"} < set(model.variable_importance().index)
    labelled.iloc[1:2].to_csv(tmp_path / "one.csv", index=False)
    assert (
        run("predict", tmp_path, tmp_path / "one.csv", "--json").json["rows"][0]["estimate"]
        == model.predict(labelled.iloc[1:2])[0]
    )
    assert "differ as labels but not as numbers" in fit(labelled, "--cluster", "site").err
    assert (
        "takes column 'site' as numbers"
        in fit(labelled, "--cluster", "site", "--exclude", "grade", command="compare").out
    )


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (("Treatment", "Control"), []),
        (("Treatment", "Control"), ["--treated", "Treatment"]),
        (("Mentoring", "Leaflet"), ["--treated", "1"]),
    ],
)
def test_statas_value_labels_say_which_arm_is_treated(run, csv, table, tmp_path, labels, options):
    path = tmp_path / "data.dta"
    pyreadstat.write_dta(table.assign(w=2 - table["w"]), path, variable_value_labels={"w": dict(enumerate(labels, 1))})
    found, clean = (run("fit", *file, *OPTIONS, "--json").json["average_effect"] for file in ([path, *options], [csv]))
    assert (found["estimate"], found["treated"]) == (clean["estimate"], labels[0])
    assert ("Say which is the treated arm" in run("fit", path, *OPTIONS).err) == (labels[1] == "Leaflet")


@pytest.mark.parametrize("method", [[], BART], ids=["forest", "bart"])
def test_a_text_outcome_says_whose_probability_is_modelled(fit, table, method, tmp_path):
    table = table.drop(columns="x2").assign(y=np.where(table["y"] > 0.5, "employed", "unemployed"))
    assert "on the probability that y = 'unemployed' (all, AIPW; treated: w = 1): -0." in fit(table, *method).out
    chosen = fit(table, *method, "--event", "Employed", "--json", "--out", tmp_path).json["average_effect"]
    assert (chosen["event"], chosen["estimate"] > 0.1) == ("employed", True)
    assert "probability that y is 'employed'" in html.unescape((tmp_path / "report.html").read_text())


@pytest.mark.parametrize("name", ["number", "respondent_id"])
def test_a_numeric_identifier_is_no_covariate(fit, table, name, tmp_path):
    table = table.sort_values("y")
    ids = [f"{row:04d}" if name == "number" else str(row // 2) for row in range(400)]
    refused = fit(table.assign(**{name: ids}))
    assert refused.status == 2
    assert f"{name!r} looks like an identifier" in refused.err
    clean = fit(table, "--json").json["average_effect"]
    for option in ("--exclude", "--id"):
        assert (
            fit(table.assign(**{name: ids}), option, name, "--json", "--out", tmp_path).json["average_effect"] == clean
        )
    assert pd.read_csv(tmp_path / "effects.csv", dtype=str)[name].tolist() == ids


def test_whole_amounts_that_all_differ_are_still_a_covariate(fit, table, data):
    assert "income" in fit(table.assign(income=data.rng.permutation(900_000)[:400]), "--json").json["covariates"]


def test_dropped_rows_and_gaps_are_counted_in_every_output(run, fit, table, tmp_path):
    table.loc[[1, 2, 3], "y"] = None
    assert "--drop-missing" in fit(table).err
    result = fit(table, "--drop-missing", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["rows"], summary["dropped_rows"], summary["gaps"]) == (397, 3, {"x2": 45})
    assert summary["average_effect"] == fit(table.dropna(subset="y"), "--json").json["average_effect"]
    assert pd.read_csv(tmp_path / "effects.csv")["row"].tolist()[:3] == [0, 4, 5]
    compared = fit(table, "--drop-missing", "--out", tmp_path, command="compare")
    for text in (
        result.out,
        compared.out,
        *((tmp_path / name).read_text() for name in ("report.html", "comparison.html")),
    ):
        assert "3 rows with missing values dropped" in text
    assert "x2 (45 missing)" in result.out
    assert fit(table, "--drop-missing", *BART, "--json").json["dropped_rows"] == 3
    assert fit(table, "--drop-missing", *BART, "--match-r", "--json", "--out", tmp_path).json["dropped_rows"] == 48
    assert run("predict", tmp_path, tmp_path / "data.csv", "--drop-missing", "--json").json["dropped_rows"] == 45


def test_a_propensity_is_a_number_or_a_column(run, fit, table, tmp_path):
    table = table.drop(columns="x2").assign(e=np.resize([0.45, 0.55], 400))
    X = table.drop(columns=["y", "w", "e"])
    for options, w_hat in (([0.5, "--exclude", "e"], 0.5), (["e"], table["e"])):
        expected = CausalForest(num_trees=60, seed=1).fit(X, table["y"], table["w"], w_hat=w_hat)
        found = fit(table, "--propensity", *options, "--json").json["average_effect"]
        assert found["estimate"] == expected.average_treatment_effect().estimate
    assert "--propensity 0.1 averages 0.1, but the share of treated rows is" in fit(table, "--propensity", 0.1).err
    assert fit(table, "--propensity", "e", *BART, "--out", tmp_path).status == 0
    scored = run("predict", tmp_path, tmp_path / "data.csv", "--propensity", "e", "--json").json["rows"]
    assert [row["estimate"] for row in scored] == pytest.approx(load(tmp_path / "model.twinforest").predict())
