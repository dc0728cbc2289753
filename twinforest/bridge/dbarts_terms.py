"""BART's settings and trees, between our terms and those of our R functions."""

from typing import Any

import numpy as np

from twinforest.core.bart.data import BartData
from twinforest.core.bart.engine import Nodes
from twinforest.core.bart.options import BartOptions, Chi
from twinforest.core.streams import RStream
from twinforest.core.typing import Array

PLAIN_SETTINGS = "n_trees n_burn n_samples n_chains n_thin n_cuts power base sigest sigdf sigquant split_probs".split()  # noqa: SIM905


def k_in_r(k: Any) -> dict[str, Any]:
    return {"k": None, "chi": np.array([k.df, k.scale])} if isinstance(k, Chi) else {"k": k, "chi": None}


def settings_in_r(options: BartOptions, threads: int) -> dict[str, Any]:
    plain = {name: getattr(options, name) for name in PLAIN_SETTINGS}
    seed = None if isinstance(options.seed, RStream) else options.seed
    return plain | {"use_quantiles": bool(options.use_quantiles), "n_threads": threads, "seed": seed}


def model_in_r(data: BartData, options: BartOptions, num_threads: int) -> dict[str, Any]:
    # dbarts gives chains their own generators only on several threads.
    is_serial = isinstance(options.seed, RStream) or options.n_chains == 1
    threads = 1 if is_serial else max(2, min(num_threads, options.n_chains))
    if options.exact_change:
        raise ValueError("dbarts has no exact_change. Leave it out, or use the native estimator.")
    if options.use_quantiles and threads > 1 and not np.ptp(data.X, axis=0).all():
        raise ValueError(
            "dbarts hangs or crashes on a constant column with use_quantiles=True and several threads. "
            "Remove the column, or use n_chains=1."
        )
    rows = {"X": data.X, "y": data.y, "weights": data.weights, "offset": data.offset}
    moves = {"proposal.probs": options.proposal_probs._asdict()}
    return rows | k_in_r(options.k) | moves | {"s": settings_in_r(options, threads)}


def as_nodes(table: Array) -> Nodes:
    return Nodes._make([*table[:, :-1].T.astype(np.int64), table[:, -1]])
