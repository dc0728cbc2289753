"""What a study costs beyond its user's own code, and its time beside SimDesign's for the same study.

Run it from the project's folder, as `python -m benchmarks.studies`.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import print_machine, row, seconds
from tests.validation.simdesign import run_with_simdesign
from twinforest import validation

SIZES = [20, 50]
IN_R = """
generate <- function(condition, fixed_objects) rnorm(condition$n)
analyse <- function(condition, dat, fixed_objects) c(estimate = mean(dat), std_error = sd(dat) / sqrt(length(dat)))
summarise <- function(condition, results, fixed_objects) with(results, c(
  bias = bias(estimate, 0), rmse = RMSE(estimate, 0),
  coverage = ECR(cbind(estimate - 1.96 * std_error, estimate + 1.96 * std_error), 0)))
cat(system.time(runSimulation(createDesign(n = c(20, 50)), {replications}, generate, analyse, summarise,
  verbose = FALSE, save = FALSE))[["elapsed"]])
"""


def normal(rng, n):
    return {"x": rng.normal(size=n), "truth": {"mean": 0.0}}


def mean(data, seed):
    return {"estimate": data["x"].mean(), "std_error": data["x"].std(ddof=1) / len(data["x"]) ** 0.5}


def bare_loop(replications):
    rng = np.random.default_rng(0)
    return [mean(normal(rng, n), 0) for n in SIZES for _ in range(replications)]


def study(replications, stored=False, workers=None):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "study.sqlite") if stored else None
        designs, methods = validation.grid(normal, n=SIZES), {"mean": validation.Method(mean)}
        return validation.Study(designs, methods, replications=replications, store=store).run(workers=workers).measures


if __name__ == "__main__":
    print_machine()
    costs = ["Own cost, ms", "With a store", "On two processes"]
    row("Replications", *costs, "Whole study, s", "SimDesign, s", "Times as fast", header=True)
    for replications in (500, 5000, 50_000):
        count, bare = replications * len(SIZES), seconds(functools.partial(bare_loop, replications))
        times = [seconds(functools.partial(study, replications, *how)) for how in ((), (True,), (True, 2))]
        with tempfile.TemporaryDirectory() as folder:
            in_r = float(run_with_simdesign(IN_R.format(replications=replications), Path(folder)))
        row(f"{count:,}", *(1000 * (time - bare) / count for time in times), times[0], in_r, in_r / times[0])
