"""The size and power of Student's and Welch's tests, when the smaller group may be the noisier."""

from scipy import stats

from twinforest import validation


def two_groups(rng, shift, spread):
    return {"a": rng.normal(shift, spread, 10), "b": rng.normal(0, 1, 30), "truth": {"shift": shift}}


def t_test(data, seed, equal_var):
    found = stats.ttest_ind(data["a"], data["b"], equal_var=equal_var)
    return {"estimate": data["a"].mean() - data["b"].mean(), "p_value": found.pvalue}


designs = validation.grid(two_groups, shift=[0, 0.5, 1, 2], spread=[1, 3])
methods = {name: validation.Method(t_test, {"equal_var": name == "Student"}) for name in ("Student", "Welch")}

if __name__ == "__main__":
    results = validation.Study(designs, methods, replications=1000).run()
    print(results.to_markdown(measures=["bias", "rejection_rate"]))
    validation.plots.power_curves(results, "shift").figure.savefig("power.png")
