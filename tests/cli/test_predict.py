import io

import numpy as np
import pandas as pd
import pytest

from twinforest import bridge, load
from twinforest.estimators.names import METHODS

COLUMNS = ["--outcome", "y", "--treatment", "w", "--seed", 1]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_writes_effects_a_model_and_a_report_and_scores_new_rows(run, table, tmp_path, method):
    table = table.drop(columns="x2").rename(columns={"x1": "<b>x1"})
    table.to_csv(tmp_path / "data.csv", index=False)
    small = [] if method in ("knn", "bcf") else ["--num-trees", 10 if method == "bart" else 100]
    assert (
        run("fit", tmp_path / "data.csv", *COLUMNS, "--method", method, *small, "--out", tmp_path / "out").status == 0
    )
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "effects.csv",
        "model.twinforest",
        "report.html",
        "summary.json",
    }
    page = (tmp_path / "out" / "report.html").read_text()
    assert ("<img" in page, "&lt;b&gt;x1" in page, "<b>x1" in page) == (True, True, False)

    table.iloc[:5, ::-1].rename(columns=str.upper).to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    scored = pd.read_csv(io.StringIO(run("predict", tmp_path / "out", tmp_path / "new.csv").out), index_col="row")
    np.testing.assert_allclose(scored, load(tmp_path / "out" / "model.twinforest").estimate(table.iloc[:5]), rtol=1e-12)


@pytest.mark.parametrize("method", ["knn", "partially-linear"])
def test_the_simple_methods_compare_with_r(run, table, tmp_path, method):
    table.drop(columns="x2").to_csv(tmp_path / "data.csv", index=False)
    small = [] if method == "knn" else ["--num-trees", 100]
    assert run("compare", tmp_path / "data.csv", *COLUMNS, "--method", method, *small, "--out", tmp_path).status == 0
    assert "Agree" in (tmp_path / "comparison.html").read_text()


def test_labels_that_look_like_numbers_are_still_matched(run, table, tmp_path):
    table = table.assign(city=np.resize(["1", "north", "south", "east"], 400))
    table.assign(city=table["city"].astype("category")).to_parquet(tmp_path / "data.parquet")
    assert run("fit", tmp_path / "data.parquet", *COLUMNS, "--num-trees", 100, "--out", tmp_path).status == 0
    table.iloc[:1].to_csv(tmp_path / "one.csv", index=False)
    found = run("predict", tmp_path / "model.twinforest", tmp_path / "one.csv", "--json").json["rows"]
    assert found[0]["estimate"] == load(tmp_path / "model.twinforest").predict(table.iloc[:1])[0]


def test_a_forest_saved_in_r_scores_new_rows_and_mistakes_are_named(run, csv, data, tmp_path):
    code = """f <- grf::quantile_forest(cbind(x1 = a, x3 = b), y, num.trees = 20)
        saveRDS(f, path); predict(f, cbind(a, b))$predictions"""
    expected = bridge.run_r(
        code, a=data.X[:, 0].round(3), b=data.X[:, 2].round(3), y=data.y, path=str(tmp_path / "f.rds")
    )
    assert run("predict", tmp_path / "f.rds", csv, "--out", tmp_path / "scores.csv").status == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv", index_col="row"), expected)
    (tmp_path / "short.csv").write_text("x1,x2\n1,2\n")
    assert "covariate 'x3' is not a column" in run("predict", tmp_path / "f.rds", tmp_path / "short.csv").err
    assert "not a twinforest model" in run("predict", csv, csv).err
