"""rbart_vi, xbart, bartCause's fits and a Gibbs loop against dbarts, at their defaults and on one thread."""

import argparse

import numpy as np
from bart import friedman
from common import print_machine, reported_seconds, row, seconds

from twinforest import BartSampler, CausalBart, RandomEffectsBart, RRandom, bridge, cross_validate_bart

NUM_CLUSTERS, NUM_STEPS = 25, 5000
TIMED = """
loadNamespace("dbarts")
set.seed(1)
started <- Sys.time()
{}
as.double(Sys.time() - started, units = "secs")
"""


def random_effects(X, y, w, g, share):
    sweeps = round(1500 * share)
    fit = RandomEffectsBart(n_burn=sweeps, n_samples=sweeps, n_threads=1, seed=RRandom(1)).fit(X, y, clusters=g)
    return fit.draws()


def cross_validation(X, y, w, g, share):
    return cross_validate_bart(X, y, n_reps=round(40 * share), n_threads=1, seed=RRandom(1))


def bartc(X, y, w, g, share):
    fit = CausalBart.bartc(n_chains=round(10 * share), n_threads=1, seed=RRandom(1)).fit(X, y, w)
    return fit.average_treatment_effect(method="pate")


def gibbs(X, y, w, g, share):
    sampler, offsets = BartSampler(X, y, n_chains=1, n_threads=1, seed=1), (0.1 * w, -0.1 * w)
    for step in range(round(NUM_STEPS * share)):
        sampler.set_offset(offsets[step % 2])
        sampler.run(0, 1)


# R makes only the fits of bartCause, and none of its summaries. Its sampler is spared the storing of its state.
CASES = {
    "`rbart_vi`": (
        random_effects,
        """dbarts::rbart_vi(X, y, group.by = g, n.burn = round(1500 * share), n.samples = round(1500 * share),
            n.threads = 1, verbose = FALSE)""",
    ),
    "`xbart`": (cross_validation, "dbarts::xbart(X, y, n.reps = round(40 * share), n.threads = 1)"),
    "`bartc`": (
        bartc,
        """fit <- function(...) dbarts::bart2(..., n.chains = round(10 * share), n.threads = 1, verbose = FALSE)
        ps <- colMeans(pnorm(matrix(fit(X, w)$yhat.train, ncol = nrow(X))))
        fit(unname(cbind(w, X, ps)), y, unname(cbind(1 - w, X, ps)))""",
    ),
    "Gibbs loop": (
        gibbs,
        f"""control <- dbarts::dbartsControl(n.chains = 1L, n.threads = 1L, updateState = FALSE)
        sampler <- dbarts::dbarts(X, y, control = control)
        offsets <- list(0.1 * w, -0.1 * w)
        for (step in seq_len(round({NUM_STEPS} * share))) {{
            sampler$setOffset(offsets[[2 - step %% 2]])
            sampler$run(0L, 1L)
        }}""",
    ),
}


def study(n, share):
    (X, y), rng = friedman(n, 0), np.random.default_rng(1)
    w, g = (rng.random(n) < 0.2 + 0.6 * X[:, 3]) * 1.0, rng.integers(NUM_CLUSTERS, size=n)
    return {"X": X, "y": y + w * (1 + X[:, 5]) + rng.normal(size=NUM_CLUSTERS)[g], "w": w, "g": g, "share": share}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--share", type=float, default=1, help="of the default sweeps, replications or chains")
    arguments = parser.parse_args()
    print_machine()
    row("call", "rows", "ours, s", "dbarts, s", "ratio", header=True)
    for name, (ours, code) in CASES.items():
        ours(**study(100, 0.1))
        for n in arguments.rows:
            data = study(n, arguments.share)
            our_time = seconds(lambda ours=ours, data=data: ours(**data))
            their_time = reported_seconds(lambda code=code, data=data: bridge.run_r(TIMED.format(code), **data).item())
            row(name, f"{n:,}", our_time, their_time, their_time / our_time)
