"""The rank-weighted average treatment effect, with a half-sample bootstrap on R's random stream."""

import numpy as np

from twinforest.core.progress import Progress
from twinforest.core.ranking import RankedEffects, RankingRequest
from twinforest.core.typing import Array
from twinforest.core.weighting import Weighted, few_cluster_degrees
from twinforest.native.random.r_random import RRandom


def ranked_effects(
    scores: Array, rows: Weighted, units: Array, request: RankingRequest, match_r: bool
) -> RankedEffects:
    """`units` labels what the half-samples draw: each row's cluster, or else its position in the fit."""
    kept = rows.weights > 0
    scores, priorities, weights, units = scores[kept], request.priorities[kept], rows.weights[kept], units[kept]
    # R takes numbers that agree to 15 digits as tied.
    ranks = [np.unique(np.char.mod("%.15g", rule).astype(float), return_inverse=True)[1] for rule in priorities.T]

    def statistics(rows: Array) -> Array:
        found = [_effect_and_curve(scores[rows], rule[rows], weights[rows], request) for rule in ranks]
        return np.array(found if len(found) == 1 else [*found, found[0] - found[1]])

    by_unit, sizes = np.argsort(units, kind="stable"), np.unique(units, return_counts=True)[1]
    stream, ends = request.seed if isinstance(request.seed, RRandom) else RRandom(request.seed), np.cumsum(sizes)  # type: ignore[arg-type]
    replicates = []
    with Progress("Half-samples", request.num_samples) as progress:
        for _ in range(request.num_samples):
            drawn = stream.sample(len(sizes), len(sizes) // 2)
            shifts = np.repeat(ends[drawn] - np.cumsum(sizes[drawn]), sizes[drawn])
            replicates.append(statistics(by_unit[np.arange(len(shifts)) + shifts]))
            progress.advance()
    estimates = statistics(np.arange(len(scores)))
    if not replicates:
        return RankedEffects(estimates, np.zeros_like(estimates))
    return RankedEffects(estimates, np.std(replicates, axis=0, ddof=1), few_cluster_degrees(rows, match_r))


def _effect_and_curve(scores: Array, ranks: Array, weights: Array, request: RankingRequest) -> Array:
    order = np.argsort(-ranks, kind="stable")
    ranks, weights = ranks[order], weights[order]
    tied_means = np.bincount(ranks, weights * scores[order])[ranks] / np.bincount(ranks, weights)[ranks]
    mass, sums = np.cumsum(weights), np.cumsum(weights * tied_means)
    toc, shares = sums / mass - sums[-1] / mass[-1], request.q * mass[-1]
    effect = np.average(toc if request.target == "AUTOC" else toc * mass / mass[-1], weights=weights)
    return np.append(effect, np.interp(shares, np.r_[0, mass], np.r_[0, sums]) / shares - sums[-1] / mass[-1])
