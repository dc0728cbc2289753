"""`rmath` against numpy and SciPy, `RRandom` and the simulated data against R, and the bridge's transfers."""

import numpy as np
import pandas as pd
from common import print_machine, reported_seconds, row, seconds
from scipy import special

from twinforest import RRandom, bridge, generate_causal_data, generate_causal_survival_data, rmath

SIZES = (10_000, 100_000, 1_000_000)
FUNCTIONS = {
    **{name: (getattr(rmath, name), getattr(np, name)) for name in ("exp", "log", "log1p", "sin", "cos")},
    "power": (lambda x: rmath.power(x, 1.7), lambda x: x**1.7),
    "plogis": (rmath.plogis, special.expit),
    "pnorm": (rmath.pnorm, special.ndtr),
    "qnorm": (rmath.qnorm, special.ndtri),
}
SUMS = {
    **{name: (getattr(rmath, name), getattr(np, name)) for name in ("sum", "cumsum", "mean", "var")},
    "row_sums": (lambda x: rmath.row_sums(x.reshape(-1, 10)), lambda x: x.reshape(-1, 10).sum(axis=1)),
    "col_means": (lambda x: rmath.col_means(x.reshape(-1, 10)), lambda x: x.reshape(-1, 10).mean(axis=0)),
    "scale": (lambda x: rmath.scale(x.reshape(-1, 10)), lambda x: ((m := x.reshape(-1, 10)) - m.mean(0)) / m.std(0)),
    "quantile": (rmath.quantile, lambda x: np.quantile(x, [0, 0.25, 0.5, 0.75, 1])),
}
WEIGHTS = np.arange(1.0, 1001)
DRAWS = {
    "rnorm(1e6)": lambda: RRandom(1).rnorm(10**6),
    "rt(1e6, 5)": lambda: RRandom(1).rt(10**6, 5),
    "rbeta(1e6, 2, 5)": lambda: RRandom(1).rbeta(10**6, 2, 5),
    "rpois(1e6, 3)": lambda: RRandom(1).rpois(10**6, 3),
    "rbinom(1e6, 1000, 0.3)": lambda: RRandom(1).rbinom(10**6, 1000, 0.3),
    "sample(1000, 1e6, TRUE, 1:1000)": lambda: RRandom(1).sample(1000, 10**6, True, WEIGHTS),
    "grf::generate_causal_data(1e5, 10, dgp = 'nw2')": lambda: generate_causal_data(10**5, 10, dgp="nw2"),
    "grf::generate_causal_survival_data(1000, 5, dgp = 'type1')": lambda: generate_causal_survival_data(
        1000, 5, dgp="type1"
    ),
}


def ratio(ours, theirs, values):
    """The best of alternating runs, since these take microseconds."""
    ours(values)
    times = [[seconds(lambda each=each: each(values), 0.05) for each in (ours, theirs)] for _ in range(5)]
    return float(np.divide(*np.min(times, axis=0)))


if __name__ == "__main__":
    print_machine()
    rng = np.random.default_rng(1)
    row("our time / numpy's", *(f"{size:,}" for size in SIZES), header=True)
    for functions, draw in ((FUNCTIONS, rng.random), (SUMS, rng.standard_normal)):
        for name, pair in functions.items():
            row(name, *(ratio(*pair, draw(size)) for size in SIZES))
    print()
    row("call", "ours, s", "R / ours", header=True)
    for code, ours in DRAWS.items():
        ours()
        in_r = reported_seconds(lambda code=code: bridge.run_r(f"system.time({code})[[3]]").item(), 0.5)
        row(code, taken := seconds(ours, 0.5), in_r / taken)
    print()
    row("a table of 8 numbers, text and a date", "to R and back, s", header=True)
    for size in SIZES:
        table = pd.DataFrame(rng.normal(size=(size, 8))).assign(id=np.arange(size).astype(str), day=pd.Timestamp(0))
        row(f"{size:,} rows", seconds(lambda table=table: bridge.run_r("x", x=table)))
