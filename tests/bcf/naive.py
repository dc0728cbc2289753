"""The Bayesian causal forest's model, written plainly: draws from its prior, and what its trees predict."""

import numba
import numpy as np

from twinforest.core.bart.data import BartData
from twinforest.core.bcf.options import BcfOptions, Roles
from twinforest.native.bcf import fitting
from twinforest.native.bcf.sampler import Schedule, run_sweeps
from twinforest.native.bcf.trees import HARD, MOST_LEAVES, MOST_TILTS, STRAIGHT
from twinforest.native.random.mt32 import seeded_generator

# With the defaults' tails, one draw in a hundred would be too large for any short run to leave.
LIGHT_TAILED = tuple(
    prior._replace(scale_shapes=(1.5, 4.0), typical_scale=1.5) for prior in (fitting.PROGNOSTIC, fitting.EFFECT)
)


def new_sampler(num_rows, seed, *, probit=False, num_clusters=None, weight=1.0, num_slots=(3, 4)):
    """The second and third columns are one covariate's. The last two are the propensity and the treatment.

    With clusters, that covariate also counts as a category.
    """
    rng, rows = np.random.default_rng(0), np.arange(num_rows)
    X = np.c_[rng.random((num_rows, 4)), 0.4 + rng.random(num_rows) / 5, rows % 2]
    clusters = None if num_clusters is None else rows // 2 % num_clusters
    data = BartData(X, rows % 2 * 1.0, np.full(num_rows, weight), np.full(num_rows, 0.3 * probit), probit, clusters)
    categories = [] if clusters is None else [np.array([1, 2])]
    options = BcfOptions(
        *num_slots, heteroskedastic=True, likelihood_power=1.0, n_burn=0, n_samples=1, n_thin=1, n_chains=1
    )
    model = fitting.Model.of(data, Roles(np.array([0, 1, 1, 2, 3, 4]), categories, 4, 5), options, False)
    return model.start(seeded_generator(seed), LIGHT_TAILED)


def sweeper(sampler):
    record, schedule = fitting.new_record(sampler, 0, 0), Schedule(0, 1)
    # Working out the sampler's type takes numba far longer than a sweep of a few rows, so that is done just once.
    compiled = run_sweeps.compile(tuple(map(numba.typeof, (sampler, schedule, 0, 0, record))))
    return lambda count: compiled(sampler, schedule, 0, count, record)


def set_outcome(sampler, rng, means, precisions):
    """Draw the data, and leave the sampler's parameters as they are."""
    fits, outcome = sampler.response - sampler.residuals, means + rng.normal(size=len(means)) / np.sqrt(precisions)
    sampler.response[:], sampler.residuals[:] = outcome, outcome - fits
    if len(sampler.signs):
        sampler.signs[:] = np.sign(outcome + sampler.offset)


def tree_sum(trees, slots, covariates):
    """`covariates` are columns × rows."""
    total, covariates = np.zeros(covariates.shape[1]), covariates.astype(float)
    for slot in slots:
        leaves, tilts = trees.leaves[slot, : trees.sizes[slot]], trees.tilts[slot, : trees.num_tilts[slot]]
        bases = [np.ones(len(total))]
        for leaf in leaves[1:]:
            values = covariates[leaf["column"]]
            if leaf["column"] == leaves[1]["column"]:
                weights = np.r_[1, tilts["weight"]]
                values = 0.5 + weights @ (covariates[[leaf["column"], *tilts["column"]]] - 0.5) / np.linalg.norm(
                    weights
                )
            v = np.clip((values - leaf["cut"]) / (8 * trees.bandwidths[slot]), -1, 1)
            gate = (1 + v) ** 4 / ((1 + v) ** 4 + (1 - v) ** 4)
            bases.append(bases[leaf["parent"]] * (2.5 * values - 0.75 if trees.bandwidths[slot] == STRAIGHT else gate))
            bases[leaf["parent"]] = bases[leaf["parent"]] - bases[-1]
        total += sum(value * basis for value, basis in zip(leaves["value"], bases, strict=False))
    return total


def forest_fit(sampler, number):
    trees = sampler.forests[number].trees
    return tree_sum(trees, range(len(trees.sizes) - 1), sampler.covariates[:, : len(sampler.response)])


def means_of(sampler):
    linear = sampler.linear
    coefficients = linear.common + linear.own[linear.levels + linear.starts[:-1, None]].sum(axis=0)
    from_trees = forest_fit(sampler, 0) + linear.design[:, 3] * forest_fit(sampler, 1)
    return (linear.design * coefficients)[:, :6].sum(axis=1) + from_trees


def precisions_of(sampler):
    precisions = np.full(len(sampler.response), 1 / sampler.noise.variance[0])
    for column, cut, left, right in sampler.noise.stumps.tolist():
        precisions *= 1 if column < 0 else np.where(sampler.covariates[column, : len(precisions)] > cut, right, left)
    return precisions


def draw_from_prior(sampler, rng):
    """It sets only the parameters, so the sampler can be read afterwards, but not run."""
    for forest in sampler.forests:
        while not _draw_forest(forest, rng):
            pass
    linear, noise = sampler.linear, sampler.noise
    if len(linear.own) > 1:
        linear.spreads[:] = np.abs(rng.normal(size=linear.spreads.shape) * [1, 0.5])
    linear.own[:, :2] = rng.normal(size=(len(linear.own), 2)) * linear.spreads.repeat(np.diff(linear.starts), axis=0)
    linear.common[2:6] = rng.normal(size=4) * [2, 2, 4, 4]
    noise.variance[0] = 1 if len(sampler.signs) else 0.05 / rng.gamma(1.5)
    for slot in range(len(noise.stumps)):
        column = _choice(rng, noise.chances) if rng.random() < 0.2 else -1
        noise.stumps[slot] = column, rng.random(), *rng.gamma(5, 1 / 5, 2)


def _choice(rng, weights):
    return np.searchsorted(np.cumsum(weights), rng.random() * weights.sum())


def _draw_forest(forest, rng):
    """Return whether all trees had room."""
    prior, trees = forest.prior, forest.trees
    share, density, occupancy = rng.beta(*prior.scale_shapes), rng.beta(prior.density, 1), rng.beta(*prior.occupancy)
    scale = prior.typical_scale * np.sqrt(share / (1 - share))
    concentration = forest.num_covariates * density / (1 - density)
    branching, hard_share, straight_share, tilted_share = rng.beta([2, 1, 1, 1], [3, 3, 2, 4])
    forest.state[0] = scale, branching, hard_share, straight_share, tilted_share, concentration
    trees.sizes[:], urn = 0, concentration * forest.shares
    for slot in np.flatnonzero(rng.random(len(trees.sizes) - 1) < occupancy):
        splitting, size = [(0, 0)], 1
        while splitting:
            if size == MOST_LEAVES:
                return False
            (parent, depth), column = splitting.pop(), _choice(rng, urn)
            trees.leaves[slot, size] = parent, column, rng.random(), 0
            splitting += [(leaf, depth + 1) for leaf in (parent, size) if rng.random() < branching / (depth + 1)]
            urn[column], size = urn[column] + 1, size + 1
        trees.sizes[slot] = size
        trees.leaves["value"][slot] = rng.normal(0, scale / np.sqrt(prior.leaf_divisor), MOST_LEAVES)
        smooth = STRAIGHT if rng.random() < straight_share else rng.exponential(prior.mean_bandwidth)
        trees.bandwidths[slot] = HARD if rng.random() < hard_share else smooth
        trees.num_tilts[slot] = min(rng.geometric(0.5), MOST_TILTS) * (rng.random() < tilted_share)
        for tilt in range(trees.num_tilts[slot]):
            trees.tilts[slot, tilt] = _choice(rng, forest.shares), rng.normal(0, 0.75)
    return True


def statistics(sampler):
    """Of every part of the model. All have light tails, so that their means have honest standard errors."""
    linear, stumps = sampler.linear, sampler.noise.stumps
    stumps = stumps[stumps["column"] >= 0]
    found = {
        "variance": np.log(sampler.noise.variance[0]),
        "stumps": len(stumps),
        "stumps on the treatment": (stumps["column"] == 5).sum(),
        "multipliers": ((stumps["left"] - 1) ** 2 + (stumps["right"] - 1) ** 2).sum(),
        **{f"spread {number}": each for number, each in enumerate(linear.spreads.flat)},
        **{f"own term {number}": abs(each) for number, each in enumerate(linear.own[[0, -1], :2].flat)},
        **{f"common term {number}": abs(each) for number, each in enumerate(linear.common[2:5])},
    }
    for name, forest in zip(("prognostic", "effect"), sampler.forests, strict=True):
        trees, state = forest.trees, forest.state[0]
        slots = np.flatnonzero(trees.sizes[:-1])
        sizes, bandwidths, num_tilts, leaves = (
            trees.sizes[slots],
            trees.bandwidths[slots],
            trees.num_tilts[slots],
            trees.leaves[slots],
        )
        is_leaf = np.arange(MOST_LEAVES) < sizes[:, None]
        splits = leaves[:, 1:][is_leaf[:, 1:]]
        counts = np.bincount(splits["column"], minlength=6)
        own = {
            **{field: np.log(state[field]) for field in state.dtype.names},
            "trees": len(slots),
            "stumps": (sizes == 2).sum(),
            "large trees": (sizes > 4).sum(),
            "splits": len(splits),
            "columns in use": np.count_nonzero(counts),
            "splits on the second column": counts[1],
            "cuts": ((splits["cut"] - 0.5) ** 2).sum(),
            "hard trees": (bandwidths == HARD).sum(),
            "straight trees": (bandwidths == STRAIGHT).sum(),
            "bandwidths": bandwidths[bandwidths != STRAIGHT].sum(),
            "tilted trees": np.count_nonzero(num_tilts),
            "tilts": num_tilts.sum(),
            "tilts' weights": np.abs(trees.tilts["weight"][slots])[np.arange(MOST_TILTS) < num_tilts[:, None]].sum(),
            "leaves": (leaves["value"][is_leaf] ** 2).sum() / state["scale"] ** 2,
        }
        found |= {f"{name} {key}": value for key, value in own.items()}
    return found
