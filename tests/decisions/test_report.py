import base64
import html
import json
import re
import shlex
import warnings

import numpy as np
import pandas as pd
import pytest

import twinforest
from tests.data import assert_close
from tests.decisions.fits import CHANCES, CLUSTERS, EVERY_KIND, FOREST, WEIGHTS, WITH_SCORES, N, W, X, Y, fitted
from twinforest import CausalForest, bridge
from twinforest.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.split("</style>")[1])).split())


def code_in(page):
    return {title: html.unescape(code) for title, code in re.findall(r"<h3>(In [^<]*)</h3>\n<pre>([^<]*)</pre>", page)}


@pytest.mark.parametrize("name", [name for name in EVERY_KIND if name not in ("propensity", "grf")])
def test_every_estimator_has_a_page_in_the_order_of_an_analysis(name):
    report = fitted(name).report(cost=0.1 if name in WITH_SCORES else None)
    assert re.findall(r"<h2>(\d)", report.html) == list("123456")
    assert "could not be computed" not in report.html
    assert ("Effects vary with" in report.html) == (name not in ("knn", "partially linear"))
    assert ("the policy gains" in text_of(report.html)) == (name in WITH_SCORES)
    assert report.html.count("<img") == len(report.figures) > 0
    assert report.html.count("<table>") == len(report.tables)
    assert not re.search(r'(src|href)="(?!data:)', report.html)


def test_the_lack_of_evidence_comes_before_any_heterogeneity():
    page = text_of(
        CausalForest(**FOREST).fit(X, X["x2"] + W + np.random.default_rng(2).normal(size=N), W).report(cost=0).html
    )
    assert page.index("no evidence that effects vary") < page.index("Average effects by") < page.index("Shapley")
    assert "no evidence that it beats" in page


def test_the_fits_warnings_reach_a_report_even_after_saving(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        CausalForest(**FOREST, min_node_size=N).fit(X, Y, W).save(tmp_path / "model")
    twinforest.load(tmp_path / "model").report(tmp_path / "page.html")
    page = text_of((tmp_path / "page.html").read_text())
    assert page.index("Warning: No tree could split") < page.index("2. Overlap")
    assert page.count("Warning:") == 1


def test_a_step_that_fails_leaves_the_others():
    page = text_of(CausalForest(**FOREST).fit(X, Y, W, clusters=np.arange(N) % 6).report().html)
    assert "what follows may be noise. There are 6 clusters" in page
    assert "Average effects by x1" in page
    assert "'few_clusters'" in page


def test_names_stay_text_in_the_page_and_its_files(tmp_path):
    name, level = "=1+<script>$a_{0}$ & {{ 7*7 }}", "@SUM(1)\\input"
    data = X.rename(columns={"x1": name}).replace({"Oslo": level})
    report = CausalForest(**FOREST).fit(data, Y, W).report(outcome="<i>pay", groups=[name, "city"], cost=1)
    report.export(tmp_path / "paper")
    assert not re.search("<script|<i>", report.html)
    assert f"Average effects by {name}," in text_of(report.html)
    assert {path.name for path in (tmp_path / "paper").iterdir()} == {
        *(f"{each}.{kind}" for each in report.tables for kind in ("csv", "tex")),
        *(f"{each}.{kind}" for each in report.figures for kind in ("png", "pdf")),
    }
    table, latex = pd.read_csv(tmp_path / "paper/group-effects.csv"), (tmp_path / "paper/group-effects.tex").read_text()
    assert {f"'{name}", f"'{level}"} <= {*table["by"], *table["group"]}
    assert_close(table["estimate"], report.tables["group-effects"]["estimate"])
    assert r"\$a\_\{0\}\$ \&" in latex
    assert r"\input" not in latex
    linked = re.search(r'download="group-effects.tex" href="[^,]*,([^"]*)', report.html)[1]
    assert base64.b64decode(linked).decode() == latex


def test_the_code_on_the_page_repeats_the_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = {"X": X.iloc[:, :3].to_numpy(), "y": Y, "w": W, "clusters": CLUSTERS, "w_hat": CHANCES}
    tuning = {"tune_parameters": ["min_node_size"], "tune_num_reps": 12, "tune_num_trees": 30}
    fit = CausalForest(num_trees=100, honesty_prune_leaves=False, seed=7, **tuning).fit(**data)
    page = fit.report(groups=0, target_sample="treated").html
    exec(code_in(page)["In twinforest"], {"twinforest": twinforest, **data})
    assert text_of((tmp_path / "report.html").read_text()) == text_of(page)
    in_r = {"X": data["X"], "Y": Y, "W": W, "clusters": CLUSTERS, "W.hat": CHANCES}
    assert_close(bridge.run_r(code_in(page)["In R"], **in_r).iloc[0], fit.average_treatment_effect("treated").estimate)


def test_the_commands_on_the_page_repeat_the_analysis_from_the_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    columns = {"arm": np.where(W, 'the "new" one', "old"), "site": [f"{'aB'[each % 2]}{each}" for each in CLUSTERS]}
    columns |= {"well": np.where(np.arange(N) % 50, np.where(Y > 0, "yes", "no"), None), "weight": WEIGHTS}
    table = X.assign(x3=X["x3"].mask(np.arange(N) % 7 == 0), kids=np.arange(N) % 3, owner=X["x2"] > 1, **columns)
    table.rename(columns={"x1": 'x"); stop("\\'}).to_csv("it's a file.csv", index=False)
    roles = (
        "--outcome well --event yes --treatment arm --cluster site --weights weight --categorical kids --drop-missing"
    )
    options = (
        "--num-trees 100 --set min_node_size=7 --seed 4 --out out --cost=-0.1 --minimize --groups city --export paper"
    )
    assert main(["fit", "it's a file.csv", *roles.split(), "--treated", 'the "new" one', *options.split()]) == 0
    page, summary = (tmp_path / "out/report.html").read_text(), json.loads((tmp_path / "out/summary.json").read_text())
    assert "588 (12 rows with missing values dropped)" in text_of(page)
    assert "a lower outcome to be better" in text_of(page)
    assert (tmp_path / "paper/policy-value.tex").exists()
    again, in_r, comparison = code_in(page).values()
    found = bridge.run_r(f"setwd(folder)\n{in_r}", folder=str(tmp_path))
    assert_close(found, [summary["average_effect"][name] for name in ("estimate", "std_error")])
    assert main(shlex.split(again)[1:]) == main(shlex.split(comparison)[1:]) == 0
    assert (tmp_path / "out/report.html").read_text() == page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cost 1", "--cost is for the report, so it needs --out"),
        ("--out out --groups age", "--groups"),
        ("--out out --cost nan", "cost must be a number"),
        ("--out out --minimize", "only if --cost is given"),
        ("--out out --cost 1 --method knn", "--cost needs doubly robust scores"),
        ("--out out --export . --num-trees 50", "--export would overwrite 'balance.csv'"),
    ],
)
def test_bad_options_are_refused(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y, w=W).to_csv("balance.csv", index=False)
    assert main(f"fit balance.csv --outcome y --treatment w {options}".split()) == 2
    assert message in capsys.readouterr().err
    assert len(pd.read_csv("balance.csv")) == N
