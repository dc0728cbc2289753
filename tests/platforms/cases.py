"""Results that must not depend on the platform.

`python -m tests.platforms.cases` records them again. Do that on x86-64 Linux, where the other tests compare with R.
"""

import functools
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import twinforest
from twinforest import RRandom, rmath
from twinforest.validation import Baseline

SAME_BITS = 0.0
# This is for what passes through linear algebra, numpy's own functions, or the last bit of the C library's.
ROUNDING = 1e-12


class Case(NamedTuple):
    compute: Callable[[], dict[str, Any]]
    tolerance: float


def recording(name):
    return Path(__file__).with_name("recorded") / f"{name}.json"


# The data take only exact arithmetic. Indicators and weights give tied splits, between which the last bit chooses.
ROWS = 300
_DRAWS = RRandom(1).runif((ROWS + 10, 10))
_TABLE = np.column_stack([_DRAWS[:, :2], np.floor(_DRAWS[:, 2] * 5), _DRAWS[:, 3] < 0.3, _DRAWS[:, 3] >= 0.3])
X, NEW_ROWS, _NOISE = _TABLE[:ROWS], _TABLE[ROWS:], _DRAWS[:ROWS, 4:].T
GAPPY_X = np.where(_NOISE[5, :, None] < 0.1, [np.nan, 0, 0, 0, 0], 0) + X
W = 1.0 * (_NOISE[0] < 0.3 + 0.4 * X[:, 1])
DOSES = W + _NOISE[1]
Y = (1 + 2 * X[:, 0]) * W + X[:, 1] + X[:, 3] + 2 * _NOISE[2]
ARMS = np.floor(3 * _NOISE[1]).astype(int)
TIMES, EVENTS = np.ceil(10 * Y) / 10, _NOISE[3] < 0.8
WEIGHTS, CLUSTERS = 0.5 + _NOISE[4], np.arange(ROWS) // 3


def forest(name, *columns, table=X, settings=None, **options):
    """The fit is made when it is first needed, and only once."""
    settings = {"num_trees": 60, "seed": 1, **(settings or {})}
    return functools.cache(lambda: getattr(twinforest, name)(**settings).fit(table, *columns, **options))


FORESTS = {
    "regression": forest("RegressionForest", Y),
    "causal": forest("CausalForest", Y, W),
    "causal-weighted": forest("CausalForest", Y, W, sample_weight=WEIGHTS),
    "causal-clustered-with-gaps": forest("CausalForest", Y, DOSES, table=GAPPY_X, clusters=CLUSTERS),
    "instrumental": forest("InstrumentalForest", Y, DOSES, W),
    "probability": forest("ProbabilityForest", ARMS),
    "quantile": forest("QuantileForest", Y),
    "survival": forest("SurvivalForest", np.ceil(Y), EVENTS),
    "causal-survival": forest("CausalSurvivalForest", TIMES, W, EVENTS, settings={"horizon": 4}),
    "multi-arm": forest("MultiArmCausalForest", Y, ARMS),
    "multi-regression": forest("MultiRegressionForest", np.column_stack([Y, DOSES])),
    "lm": forest("LMForest", Y, np.column_stack([W, _NOISE[1]])),
    "boosted": forest("BoostedRegressionForest", Y, settings={"boost_steps": 2}),
    "double-sample": forest("DoubleSampleForest", Y, W),
    "propensity": forest("PropensityForest", Y, W),
}


def predictions(fit):
    return {"training rows": np.asarray(fit().predict())[::5], "new rows": np.asarray(fit().predict(NEW_ROWS))}


def inference():
    names = ["causal", "causal-weighted", "causal-clustered-with-gaps", "causal-survival", "multi-arm"]
    return {
        name: {
            "rows": FORESTS[name]().estimate(NEW_ROWS).to_numpy(),
            "average": FORESTS[name]().average_treatment_effect().to_frame().to_numpy(),
        }
        for name in names
    }


def bart(name, *columns, **settings):
    fit = getattr(twinforest, name)(n_trees=10, n_burn=50, n_samples=50, n_chains=2, seed=1, **settings)
    fit.fit(X, *columns)
    return {**predictions(lambda: fit), "last draws": fit.draws()[..., -1]}


def numbers_read():
    """R reads the first two of these one bit off."""
    uniform = RRandom(1).runif(20).tolist()
    cells = ["0.399506", "-0.148493", "4.9e-324", "1.7976931348623157e308", "18446744073709551617.25"]
    cells += [f"{value:.25f}e{31 * place - 300}" for place, value in enumerate(uniform)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "numbers.csv")
        path.write_bytes(
            "\n".join(["real,whole", *(f"{cell},{2**33 + row}" for row, cell in enumerate(cells))]).encode()
        )
        return {name: column.to_numpy() for name, column in twinforest.read_table(path).items()}


def variates(**calls):
    """Each kind has its own stream. The uniform that follows shows that it has taken as many numbers as it did here."""
    results = {}
    for name, arguments in calls.items():
        stream = RRandom(1)
        results[name] = np.append(getattr(stream, name)(5000, *arguments).ravel()[-20:], stream.runif(1))
    return results


def exact_variates():
    return variates(
        runif=(-1, 3),
        rexp=(3,),
        rbinom=([1, 20, 1000], 0.3),
        rpois=([0.5, 5, 50],),
        rgeom=(0.2,),
        rnbinom=(3, 0.4),
        rmultinom=(100, [0.2, 0.3, 0.5]),
        sample=(1000, False, np.resize(WEIGHTS, 5000)),
    ) | {"largest sample": RRandom(1).sample(2**31 - 1, 20)}


def rounded_variates():
    return variates(
        rnorm=(1, 3),
        rlnorm=(),
        rlogis=(),
        rcauchy=(),
        rgamma=([0.3, 2, 40],),
        rweibull=(1.7,),
        rbeta=([0.5, 2, 3], [0.7, 4, 0.5]),
        rchisq=(5,),
        rt=(5,),
    )


def exact_arithmetic():
    table = _DRAWS[:20, :3] * [1e-3, 1, 1e3] - 0.1
    return {
        **{name: getattr(rmath, name)(Y) for name in ("sum", "mean", "var", "sd", "quantile")},
        **{name: getattr(rmath, name)(table) for name in ("row_sums", "col_sums", "row_means", "col_means", "scale")},
        "cumsum": rmath.cumsum(Y)[-20:],
        "sqrt": rmath.sqrt(Y[:20]),
        "seq": rmath.seq(0.1, 0.9, length_out=20),
        "matmul": rmath.matmul(table, WEIGHTS[:3]),
    }


def rounded_arithmetic():
    chances = _NOISE[0, :20]
    return {
        **{name: getattr(rmath, name)(chances) for name in ("log", "log1p", "qnorm")},
        **{name: getattr(rmath, name)(8 * chances - 4) for name in ("exp", "sin", "cos", "plogis", "pnorm")},
        "power": rmath.power(chances, Y[:20]),
    }


def simulated():
    """Correlated covariates are left out, because the signs of LAPACK's eigenvectors depend on the platform."""
    drawn = {dgp: twinforest.generate_causal_data(200, 6, dgp=dgp, seed=1) for dgp in ("simple", "aw3", "nw1")}
    for dgp in ("type1", "type3"):
        drawn[dgp] = twinforest.generate_causal_survival_data(200, 6, dgp=dgp, n_mc=10, seed=1)
    return {dgp: {"X": data.X[-1], "y": data.y[-20:], "w": data.w[-20:]} for dgp, data in drawn.items()}


CASES = {
    **{name: Case(functools.partial(predictions, fit), SAME_BITS) for name, fit in FORESTS.items()},
    "inference": Case(inference, ROUNDING),
    "bart": Case(lambda: bart("Bart", Y), ROUNDING),
    "bart-binary": Case(lambda: bart("Bart", Y > 3), ROUNDING),
    "causal-bart": Case(lambda: bart("CausalBart", Y, W), ROUNDING),
    "numbers-read": Case(numbers_read, SAME_BITS),
    "exact-variates": Case(exact_variates, SAME_BITS),
    "rounded-variates": Case(rounded_variates, ROUNDING),
    "exact-arithmetic": Case(exact_arithmetic, SAME_BITS),
    "rounded-arithmetic": Case(rounded_arithmetic, ROUNDING),
    "simulated": Case(simulated, ROUNDING),
}
if sys.platform == "win32":
    # Its pseudo-outcomes take exp and log, whose last bit differs in Microsoft's C library. With these data, that
    # happens to change no split.
    CASES["causal-survival"] = CASES["causal-survival"]._replace(tolerance=ROUNDING)

if __name__ == "__main__":
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("Record on x86-64 Linux.")
    for name, case in CASES.items():
        Baseline.of(case.compute()).save(recording(name))
