"""dbarts' cross-validation, in which one sampler moves from fold to fold and so needs little burn-in."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from twinforest.core.bart.cross_validation import CrossValidation, Loss
from twinforest.core.bart.data import BartData
from twinforest.core.departures import Departure
from twinforest.core.progress import Progress
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.native.bart.chains import chain_generators, finish, joined, new_traces, of_chain
from twinforest.native.bart.live import LiveChains
from twinforest.native.bart.model import Model
from twinforest.native.bart.sampler import KeptTrees, Schedule
from twinforest.native.jit.compiler import kernel
from twinforest.native.random.mt32 import uniform


def cross_validate(model: Model, plan: CrossValidation, num_threads: int) -> tuple[Array, set[Departure]]:
    data, options = model.data, model.options
    losses, departures = np.zeros(len(plan.cells) * plan.n_reps), set(model.departures)
    sizes = plan.test_sizes(len(data.y))
    folds = [slice(*ends) for ends in itertools.pairwise(np.cumsum([0, *sizes]))]

    def run_block(replications: Array, generator: Array) -> Iterator[int]:
        live, order, cell = LiveChains(model, [generator], False), np.arange(len(data.y)), None
        if data.probit and options.match_r:
            live.set_sigma(np.ones(1))
        for replication in replications:
            first_burn = plan.n_burn[2]
            if plan.cells[replication // plan.n_reps] is not cell:
                first_burn, cell = plan.n_burn[cell is not None], plan.cells[replication // plan.n_reps]
                live.take_priors(replace(options, **cell._asdict()))
            _shuffle(generator, order)
            for part in (*folds, slice(folds[-1].stop, None)):
                order[part].sort()
            for number, fold in enumerate(folds):
                live.set_data(data.take(np.delete(order, fold)))
                schedule, kept = Schedule(first_burn if number < 2 else plan.n_burn[2], 1), list[KeptTrees]()
                for _ in live.chains[0].steps(schedule, of_chain(new_traces(1, options.n_samples), 0), kept):
                    yield 0
                test = data.take(order[fold])
                draws = live.fits(live.cuts, [joined(kept)], test.X, 1)[0] + test.offset
                losses[replication] += _loss(plan.loss, test, draws, options.match_r) / len(folds)
            yield 1
        departures.update(live.departures)

    blocks = np.array_split(np.arange(len(losses)), plan.num_blocks)
    steps = map(run_block, blocks, chain_generators(options.seed, plan.num_blocks))
    with Progress("Cross-validating", len(losses)) as progress:
        finish(list(steps), 1 if isinstance(options.seed, RStream) else num_threads, progress)
    if not options.match_r and data.probit:
        departures.add(Departure.PROBIT_SIGMA)
    if not options.match_r and data.weights is not None and plan.loss == "rmse":
        departures.add(Departure.WEIGHTED_LOSS)
    return losses.reshape(len(plan.cells), plan.n_reps), departures


@kernel
def _shuffle(generator: Array, order: Array) -> None:
    for place in range(len(order) - 1):
        other = place + int((len(order) - place) * uniform(generator))
        order[place], order[other] = order[other], order[place]


def _loss(loss: Loss, test: BartData, draws: Array, match_r: bool) -> float:
    """`draws` are draws × rows, on the latent scale under probit."""
    if callable(loss):
        return float(loss(test.y, draws, test.weights))
    if loss == "log":
        # The chance of what happened is taken directly, since 1 - p would round to 0 for a confident fit.
        return -float(np.average(np.log(special.ndtr((2 * test.y - 1) * draws).mean(axis=0)), weights=test.weights))
    # xbart's rmse holds a binary outcome against the latent fit.
    means = (special.ndtr(draws) if test.probit and not (match_r and loss == "rmse") else draws).mean(axis=0)
    if loss == "mcr":
        return float(np.average((means > 0.5) != test.y, weights=test.weights))
    error = np.sqrt(np.average((test.y - means) ** 2, weights=test.weights))
    return float(error / np.sqrt(test.weights.sum()) if match_r and test.weights is not None else error)
