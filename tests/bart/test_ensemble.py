"""An ensemble on its own, composed in ways that dbarts' sampler does not use."""

from types import SimpleNamespace

import numba
import numpy as np

from twinforest.native.bart.cuts import choose_cuts
from twinforest.native.bart.ensemble import (
    has_room,
    new_ensemble,
    rows_of,
    start_ensemble,
    update_trees,
    weigh_leaves,
    with_more_room,
    write_trees,
)
from twinforest.native.bart.evaluation import evaluate_draws
from twinforest.native.bart.model import tree_prior
from twinforest.native.bart.moves import Moves
from twinforest.native.bart.rowsets import padded
from twinforest.native.bart.state import Residuals
from twinforest.native.random.mt32 import seeded_generator


@numba.njit
def update(ensemble, generator, residuals, variance, rules, values):
    weigh_leaves(ensemble, residuals.weights)
    update_trees(ensemble, generator, residuals, variance, 0, len(ensemble.sizes))
    return write_trees(ensemble, rules, values)


class Forest:
    def __init__(self, X, num_trees, generator):
        cuts, self.generator, self.fit = choose_cuts(X, np.full(X.shape[1], 30), False)[0], generator, np.zeros(len(X))
        prior = tree_prior(cuts, SimpleNamespace(split_probs=None, base=0.95, power=2.0))
        ensemble = new_ensemble(rows_of(cuts, X), prior, Moves(0.5, 0.1, 0.5, True), num_trees, 3.0, 2.0)
        self.ensemble = start_ensemble(ensemble, generator, np.empty(0), from_prior=False)

    def step(self, response, weights, variance):
        """Checks that the residuals follow the trees, by evaluating those afresh."""
        if not has_room.py_func(self.ensemble):
            self.ensemble = with_more_room(self.ensemble)
        residuals, rules, values = (
            Residuals(padded(response - self.fit), padded(weights)),
            np.empty(4000, np.int32),
            np.empty(4000),
        )
        ends = np.array([update(self.ensemble, self.generator, residuals, variance, rules, values)])
        self.fit = evaluate_draws(rules, values, ends, self.ensemble.rows.above, np.zeros(len(response)))[0]
        np.testing.assert_allclose(residuals.values[: len(response)], response - self.fit, atol=1e-10)


def test_two_ensembles_that_share_an_outcome_find_its_two_parts():
    rng, generator = np.random.default_rng(0), seeded_generator(1)
    X, dose = rng.random((500, 2)), rng.choice([-1, 1], 500) * rng.uniform(0.3, 2, 500)
    baseline, effect = np.sin(3 * X[:, 0]), 2.0 * (X[:, 1] > 0.5)
    y, forests, draws = baseline + dose * effect + rng.normal(0, 0.3, 500), [Forest(X, 20, generator) for _ in "ab"], []
    for _ in range(400):
        forests[0].step(y - dose * forests[1].fit, np.ones(500), 0.09)
        forests[1].step((y - forests[0].fit) / dose, dose**2, 0.09)
        draws.append([forest.fit for forest in forests])
    assert (np.abs(np.mean(draws[200:], axis=0) - [baseline, effect]).mean(axis=1) < 0.12).all()


def test_an_ensemble_follows_weights_that_change():
    rng = np.random.default_rng(1)
    forest, half = Forest(rng.random((400, 1)), 10, seeded_generator(1)), np.arange(400) % 2
    for trusted in (0, 1, 0):
        for _ in range(100):
            forest.step(2.0 * half - 1, np.where(half == trusted, 3.0, 1e-6), 0.1)
        assert abs(forest.fit.mean() - (2 * trusted - 1)) < 0.1
