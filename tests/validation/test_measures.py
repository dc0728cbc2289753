"""The measures, against SimDesign and against their formulas, and the ways of showing them."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from tests.validation.simdesign import run_with_simdesign
from twinforest.validation import Method, Study, assert_same, grid, plots, summarise

K = 400


def normal(rng, n, shift):
    return {"x": rng.normal(shift, size=n), "truth": {"mean": shift}}


def t_test(data, seed, rows, bias):
    x = data["x"][:rows] + bias
    test, std_error = stats.ttest_1samp(x, 0), stats.sem(x)
    lower, upper = x.mean() + stats.t.ppf([0.025, 0.975], len(x) - 1) * std_error
    return {"estimate": x.mean(), "std_error": std_error, "lower": lower, "upper": upper, "p_value": test.pvalue}


METHODS = {"all": Method(t_test, {"rows": None, "bias": 0}), "few": Method(t_test, {"rows": 6, "bias": 0.2})}


@pytest.fixture(scope="module")
def results():
    return Study(grid(normal, n=[10], shift=[0.3]), METHODS, replications=K).run(workers=1)


@pytest.fixture(scope="module")
def over_a_grid():
    return Study(grid(normal, n=[20, 10], shift=[1, 0, 0.5]), METHODS, replications=20).run(workers=1)


def measures_of(results, estimator):
    return results.measures[results.measures["estimator"] == estimator].set_index("measure")


def test_the_measures_equal_simdesigns(results, tmp_path):
    results.estimates.to_csv(tmp_path / "estimates.csv")
    code = """
        both <- split(read.csv("estimates.csv"), ~estimator)
        found <- with(both$few, c(
          bias = bias(estimate, 0.3), rmse = RMSE(estimate, 0.3), mse = RMSE(estimate, 0.3, MSE = TRUE),
          coverage = ECR(cbind(lower, upper), 0.3), width = ECR(cbind(lower, upper), 0.3, CI_width = TRUE),
          bias_eliminated_coverage = ECR(cbind(lower, upper), mean(estimate)), rejection_rate = EDR(p_value),
          relative_precision = RE(c(var(estimate), var(both$all$estimate)), MSE = TRUE)[2] - 1,
          mean_absolute_error = MAE(estimate, 0.3)))
        write.csv(data.frame(value = found))"""
    theirs = pd.read_csv(io.StringIO(run_with_simdesign(code, tmp_path)), index_col=0)["value"]
    own = {"mean_absolute_error": lambda table: (table["estimate"] - table["truth"]).abs()}
    ours = measures_of(summarise(results.estimates, measures=own), "few")["value"]
    assert len(theirs) == 9
    assert_same(ours[theirs.index].to_dict(), theirs.to_dict(), tolerance=1e-12)


def test_the_measures_and_their_errors_equal_the_formulas_written_out(results):
    first, table = (rows.reset_index(drop=True) for _, rows in results.estimates.groupby("estimator"))
    estimate, std_error, lower, upper, p_value = table[
        ["estimate", "std_error", "lower", "upper", "p_value"]
    ].T.to_numpy()
    reference = first["estimate"].to_numpy()

    def jackknife(statistic):
        left_out = [statistic(np.arange(K) != k) for k in range(K)]
        return [statistic(np.arange(K)), np.sqrt((K - 1) * np.var(left_out))]

    def rate(events):
        return [events.mean(), np.sqrt(events.mean() * (1 - events.mean()) / K)]

    expected = {
        "bias": [estimate.mean() - 0.3, estimate.std(ddof=1) / np.sqrt(K)],
        "rmse": jackknife(lambda kept: np.sqrt(np.mean((estimate[kept] - 0.3) ** 2))),
        "empirical_se": jackknife(lambda kept: estimate[kept].std(ddof=1)),
        "model_se": jackknife(lambda kept: np.sqrt(np.mean(std_error[kept] ** 2))),
        "relative_error": jackknife(
            lambda kept: np.sqrt(np.mean(std_error[kept] ** 2)) / estimate[kept].std(ddof=1) - 1
        ),
        "relative_precision": jackknife(lambda kept: reference[kept].var() / estimate[kept].var() - 1),
        "coverage": rate((lower <= 0.3) & (upper >= 0.3)),
        "bias_eliminated_coverage": rate((lower <= estimate.mean()) & (upper >= estimate.mean())),
        "rejection_rate": rate(p_value <= 0.05),
    }
    found = measures_of(results, "few")
    assert_same({name: found.loc[name, ["value", "mcse"]].tolist() for name in expected}, expected)

    # These estimates are normal, so the errors are also near those that normal theory gives.
    spread, model, precision = (found.loc[name, "value"] for name in ("empirical_se", "model_se", "relative_precision"))
    model_error = np.sqrt(np.var(std_error**2, ddof=1) / (4 * K * model**2))
    by_normal_theory = {
        "empirical_se": spread / np.sqrt(2 * (K - 1)),
        "model_se": model_error,
        "relative_error": model / spread * np.sqrt((model_error / model) ** 2 + 1 / (2 * (K - 1))),
        "relative_precision": 2
        * (1 + precision)
        * np.sqrt((1 - np.corrcoef(estimate, reference)[0, 1] ** 2) / (K - 1)),
    }
    assert_same(found["mcse"][list(by_normal_theory)].to_dict(), by_normal_theory, tolerance=0.15)


def test_errors_of_both_signs_do_not_cancel_in_the_mean_absolute_bias():
    results = Study(lambda rng: {"truth": [0, 0]}, {"a": Method(lambda data, seed: [1, -1])}, replications=5).run()
    assert measures_of(results, "a")["value"][["bias", "mean_absolute_bias"]].tolist() == [0, 1]


def test_rejections_follow_the_p_value_or_else_the_interval():
    def rate(**columns):
        return summarise(pd.DataFrame(columns), truth=1).measure("rejection_rate")["value"].item()

    assert rate(p_value=[0.05, 0.050000000000000044, 0.2, 0.3], lower=1, upper=2) == 0.25
    assert rate(lower=[-1, 0, 0.5, -3], upper=[1, 1, 1, -2]) == 0.5


def test_an_own_measure_gets_a_monte_carlo_error(results):
    own = {"median": lambda table: table["estimate"].median(), "mean": lambda table: table["estimate"] - table["truth"]}
    found = measures_of(summarise(results.estimates, measures=own), "all")
    assert_same(*(found.loc[name, ["value", "mcse"]] for name in ("mean", "bias")))
    assert found.loc["median", "value"] == results.estimates["estimate"][:K].median()
    assert found.loc["median", "mcse"] == pytest.approx(np.sqrt(np.pi / 2 / 10 / K), rel=0.3)


def test_the_replications_needed_for_a_wanted_error():
    def needed(covering):
        table = pd.DataFrame({"lower": np.where(np.arange(100) < covering, -1, 1), "upper": 2})
        return summarise(table, truth=0).replications_needed("coverage", 0.005)["replications_needed"].item()

    assert (needed(95), needed(50)) == (1900, 10_000)  # p(1 - p) / 0.005²
    assert needed(100) > 300


def test_a_table_from_elsewhere_gives_the_studys_measures(over_a_grid, tmp_path):
    table = over_a_grid.estimates.join(over_a_grid.parameters, "design").drop(columns=["design", "point"])
    table = table.rename(columns={"estimator": "method"}).sample(frac=1, random_state=0).sort_values("method")
    table.to_csv(tmp_path / "results.csv", index=False)
    keys = ["n", "shift", "estimator", "measure"]
    expected = over_a_grid.measures.query("measure != 'seconds'").set_index(keys)[["value", "mcse"]]
    found = summarise(tmp_path / "results.csv", by=["n", "shift"]).measures.set_index(keys)[["value", "mcse"]]
    assert_same(found, expected)
    with pytest.raises(ValueError, match="The columns 'n', 'shift' vary"):
        summarise(table)
    with pytest.raises(ValueError, match="repeats the design"):
        summarise(table, by="n")


def test_a_tables_columns_are_known_in_other_spellings(results):
    table = results.estimates
    theirs = ["Design", "Method", "term", "Replication", "point", "Estimate", "Std. Error", "conf.low", "conf.high"]
    respelled = table.set_axis([*theirs, "TRUTH", "p.value"], axis=1)
    assert_same(summarise(respelled, by=[]).measures, summarise(table).measures)
    with pytest.raises(ValueError, match="Several columns stand for 'std_error'"):
        summarise(respelled.assign(SE=1))
    with pytest.raises(ValueError, match="has '#DIV/0!' in 1 row"):
        summarise(pd.DataFrame({"estimate": ["1.5", "#DIV/0!", None]}), truth=1)


def test_a_gap_in_a_table_is_a_failed_fit_and_a_column_that_a_method_never_fills_is_not():
    table = pd.DataFrame(
        {"method": [*"aaabbb"], "estimate": [1, None, 3, 1, 2, 3], "std_error": [1, 1, 1, None, None, None]}
    )
    assert summarise(table, truth=1).measure("bias")[["value", "failed"]].to_numpy().tolist() == [[1, 1], [1, 0]]
    for bad, message in (
        (table, "true values"),
        (table[["method"]], "some of the columns"),
        (table.assign(truth="x"), "numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            summarise(bad)


def test_names_stay_text_in_latex_and_markdown():
    table = pd.DataFrame({"design": "[a]_1 & 50%\n\\input{x}", "method": "<b>|$x$--", "estimate": [-1.0, -3.0]})
    results = summarise(table, truth=0)
    assert results.to_latex(measures=["bias"]).splitlines() == [
        r"\begin{tabular}{llrrr}",
        r"\toprule",
        r"design & estimator & fits & failed & bias \\",
        r"\midrule",
        r"{[}a{]}\_1 \& 50\% \textbackslash{}input\{x\} & "
        r"\textless{}b\textgreater{}\textbar{}\$x\$-{}- & 2 & 0 & $-$2 (1) \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert results.to_markdown(measures=["bias"]).splitlines()[1:] == [
        "| --- | --- | ---: | ---: | ---: |",
        r"| \[a\]\_1 \& 50% \\input{x} | \<b\>\|\$x\$-- | 2 | 0 | -2 (1) |",
    ]


def test_each_plot_draws_the_measures_on_the_given_axes(over_a_grid):
    def values(measure, query):
        return over_a_grid.measure(measure).query(query).sort_values(["n", "shift"])["value"].tolist()

    def lines(ax):
        return {line.get_label(): list(line.get_ydata()) for line in ax.get_lines()}

    figure = Figure()
    power, zipped, sticks, loops = figure.subplots(4)
    assert plots.power_curves(over_a_grid, "shift", ax=power) is power
    assert lines(power)["few, n=10"] == values("rejection_rate", "estimator == 'few' and n == 10")
    assert plots.nested_loop(over_a_grid, "rmse", ax=loops) is loops
    assert lines(loops)["few"][:-1] == values("rmse", "estimator == 'few'")
    assert plots.lollipop(over_a_grid, "coverage", ax=sticks) is sticks
    ends = np.array(sticks.collections[0].get_segments())[:, :, 0]
    assert ends.tolist() == [[0.95, value] for value in over_a_grid.measure("coverage")["value"]]
    assert plots.zip_plot(over_a_grid, "normal n=10 shift=0", "few", ax=zipped) is zipped
    lower, upper = np.array(zipped.collections[0].get_segments())[:, :, 0].T
    misses = ((lower > 0) | (upper < 0)).tolist()
    assert misses == sorted(misses)
    assert [1 - np.mean(misses)] == values("coverage", "estimator == 'few' and n == 10 and shift == 0")
    figure.savefig(io.BytesIO())
