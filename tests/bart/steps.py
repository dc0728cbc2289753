"""Random data and random operations for a hand-stepped sampler."""

import numpy as np


def random_data(rng, n, binary):
    X = np.column_stack([rng.normal(size=n), rng.random(n) * rng.uniform(0.5, 2), rng.integers(4, size=n)])
    y = 2 * np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(size=n) / 2
    return X, (y > np.median(y)) * 1.0 if binary else y * rng.uniform(0.5, 3)


def random_step(rng, sampler, n, binary):
    """A list of calls, each a method's name with its arguments, and the number of rows after them."""
    X, y = random_data(rng, n, binary)
    flag, other = (bool(each) for each in rng.integers(2, size=2))
    column, size = int(rng.integers(3)), int(rng.integers(25, 90))
    nudged = sampler._fit.sample.X[:, column] + rng.normal(size=n) * rng.choice([0.01, 0.5])
    # dbarts stops if new quantile cuts are fewer, and at times if it has kept trees.
    can_recut = not (sampler.use_quantiles or sampler.keep_trees)
    steps = [
        [("run", int(rng.integers(4)), int(rng.integers(1, 4)))],
        [("run", 8, 0)],
        [("set_response", y)],
        [("set_offset", [None, 0.4, rng.normal(size=n)][column], flag)],
        [("set_weights", rng.uniform(0.3, 3, n))],
        [("set_sigma", rng.uniform(0.5, 2, sampler.n_chains))],
        [("set_test_predictor", X[:4])],
        [("set_predictor", X, None, flag, False)],
        [("set_predictor", X, None, True, can_recut)],
        [("set_predictor", nudged, column, flag, other and can_recut)],
        [("set_data", *random_data(rng, size, binary))],
        [("sample_trees_from_prior",), ("sample_node_parameters_from_prior",) if flag else ("run", 0, 1)],
        [("sample_node_parameters_from_prior",)],
        [("get_latents",) if binary else ("get_sums_of_squared_residuals",)],
        [("get_trees",)],
        *([[("predict", X[:5], 0.5)]] if sampler.keep_trees or sampler.n_chains == 1 else []),
    ]
    step = steps[rng.integers(len(steps))]
    return step, size if step[0][0] == "set_data" else n
