"""`cross_validate_bart`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.bart.cross_validation import check_plan
from twinforest.core.bart.data import check_response
from twinforest.core.bart.engine import BartEngine
from twinforest.core.bart.given import read_given
from twinforest.core.bart.options import Chi
from twinforest.core.bart.setup import Columns, Problem, check_offset, set_up
from twinforest.core.defaults import defaults_of
from twinforest.core.machine import thread_count
from twinforest.core.misleading import refuse_misleading
from twinforest.core.streams import RStream
from twinforest.core.typing import Table, Vector
from twinforest.estimators.shared.docstrings import documented
from twinforest.native.bart.engine import NativeBart


@documented
def cross_validate_bart(
    X: Table | str,
    y: Vector,
    *,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
    event: Any = None,
    n_trees: Any = 75,
    k: Any = None,
    power: Any = 2.0,
    base: Any = 0.95,
    method: str = "k-fold",
    n_test: float | None = None,
    n_reps: int = 40,
    loss: str | Callable[..., float] | None = None,
    n_burn: Any = (200, 150, 50),
    n_samples: int = 200,
    n_cuts: Any = 100,
    use_quantiles: bool | None = None,
    sigma: float | None = None,
    sigdf: float = 3.0,
    sigquant: float = 0.9,
    n_threads: int | None = None,
    seed: Any = None,
    match_r: bool = False,
) -> pd.DataFrame:
    """Estimate BART's loss on unseen rows for a grid of priors, as `dbarts::xbart` does.

    Parameters
    ----------
    $formula
    sample_weight : vector
        As in `Bart.fit`. The loss is weighted too.
    n_trees : int or list
        The numbers of trees to try.
    k : float, list or Chi
        The values of k to try, by default 2, or one hyperprior.
    power : float or list
        The values of `Bart`'s `power` to try.
    base : float or list
        The values of `Bart`'s `base` to try.
    method : {"k-fold", "random subsample"}
        Whether each replication tests every row once, or one random share of the rows.
    n_test : number
        The number of folds, by default 5, or the share, by default 0.2. xbart's `n.test`.
    n_reps : int
        How many times the rows are divided for each combination. xbart's `n.reps`.
    loss : {"rmse", "log", "mcr"} or function
        The root mean squared error, which is the default for a continuous outcome; the log loss, which is that for a
        binary one; or the misclassification rate. A function gets a fold's y, its draws × rows of fits on the latent
        scale, and its weights or None.
    n_burn : int or three of them
        The sweeps of burn-in at the start, for a new combination, and for any other fold. xbart's `n.burn`.
    n_samples : int
        The number of draws in each fold. xbart's `n.samples`.
    n_threads : int
        How many threads to use, by default all cores. Only under `match_r=True` does it change the result, which is
        then that of R's `n.threads`.

    Returns
    -------
    DataFrame
        `n_trees`, `k`, `power`, `base`, `replication` and `loss`, in the order in which the values were given. Its
        `attrs` hold the name of the `loss`, the `departures` that applied and a whole-number `seed`.

    Examples
    --------
    $data
    >>> losses = twinforest.cross_validate_bart(X, y + 5 * X[:, 0], k=[2, 50], n_trees=20, n_reps=2, seed=1)
    >>> losses.groupby("k")["loss"].mean().idxmin().item()
    2.0
    """
    arguments = locals()
    return run_cross_validation(NativeBart(), settings.flag("match_r", match_r), arguments)


def run_cross_validation(engine: BartEngine, follows_r: bool, arguments: dict[str, Any]) -> pd.DataFrame:
    """`arguments` are all those of `cross_validate_bart`, by name."""
    others = {name: arguments[name] for name in ("sample_weight", "offset")}
    given = read_given(arguments["X"], arguments["y"], follows_r, **others)
    sample, threads = given.sample, thread_count(arguments["n_threads"], "n_threads")
    response = check_response(given.per_row["y"], sample, arguments["event"], follows_r)
    if not follows_r:
        refuse_misleading(sample, {"y": response.values})
    problem = Problem(Columns.of(sample), response, sample.weights, check_offset(given.per_row["offset"], sample))
    # The grid sets these for each of its cells.
    first = {"n_trees": 1, "k": None if arguments["k"] is None else 2.0, "power": 2.0, "base": 0.95, "n_burn": 0}
    chosen = arguments | first | {"n_chains": 1, "n_thin": 1, "sigest": arguments["sigma"], "match_r": follows_r}
    data, options, _, departures = set_up(problem, chosen, defaults_of(cross_validate_bart))
    k: Any = options.k if arguments["k"] is None else arguments["k"]
    stream = arguments["seed"]
    num_blocks = 1 if isinstance(stream, RStream) else threads if arguments["match_r"] else None
    plan = check_plan(arguments, len(data.y), data.probit, k, num_blocks)
    options = plan.options_for(options, stream if isinstance(stream, RStream) else options.seed)
    losses, found = engine.cross_validate(data, options, plan, threads)

    # The cells ran with k falling, and are shown with it as it was given.
    table = pd.DataFrame([cell for cell in plan.cells for _ in range(plan.n_reps)])
    table = table.assign(replication=np.arange(len(table)) % plan.n_reps, loss=losses.ravel())
    places = pd.Index(np.ravel(k), dtype=object).get_indexer(table["k"].astype(object))
    table = table.iloc[np.lexsort((places, pd.factorize(table["n_trees"])[0]))].reset_index(drop=True)
    if isinstance(plan.cells[0].k, Chi):
        table["k"] = repr(plan.cells[0].k)
    table.attrs = {
        "loss": getattr(plan.loss, "__name__", str(plan.loss)),
        "departures": tuple(sorted({*given.departures, *departures, *found})),
        "seed": None if isinstance(stream, RStream) else options.seed,
    }
    return table
