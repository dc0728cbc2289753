"""The rank-weighted average treatment effect, with a half-sample bootstrap on R's random stream."""

from typing import Any

import numpy as np

from twinforest.core import settings
from twinforest.core.progress import Progress
from twinforest.core.ranking import RankAverage, RankingRequest, check_given_scores, check_ranking
from twinforest.core.typing import Array, Table, Vector
from twinforest.native.inference.averages import few_cluster_degrees
from twinforest.native.random.r_random import RRandom


def rank_average_treatment_effect(
    scores: Vector,
    priorities: Table,
    *,
    target: str = "AUTOC",
    q: Any = None,
    R: int = 200,
    sample_weight: Vector | None = None,
    clusters: Vector | None = None,
    seed: Any = None,
    level: float = 0.95,
    match_r: bool = False,
) -> RankAverage:
    """From given doubly robust scores, as `grf::rank_average_treatment_effect.fit`."""
    sample, frame = check_given_scores(scores, priorities, sample_weight, clusters)
    request = check_ranking(frame, target, q, R, seed, level, settings.flag("match_r", match_r))
    weights = np.ones(sample.num_rows) if sample.weights is None else sample.weights
    units = np.arange(sample.num_rows) if sample.clusters is None else sample.clusters
    found = ranked_effects(sample.X[:, 0], request.priorities, weights, units, request)
    return request.result(*found, few_cluster_degrees(sample.weighted, match_r))


def ranked_effects(
    scores: Array, priorities: Array, weights: Array, units: Array, request: RankingRequest
) -> tuple[Array, Array]:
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
    return statistics(np.arange(len(scores))), np.std(replicates, axis=0, ddof=1)


def _effect_and_curve(scores: Array, ranks: Array, weights: Array, request: RankingRequest) -> Array:
    order = np.argsort(-ranks, kind="stable")
    ranks, weights = ranks[order], weights[order]
    tied_means = np.bincount(ranks, weights * scores[order])[ranks] / np.bincount(ranks, weights)[ranks]
    mass, sums = np.cumsum(weights), np.cumsum(weights * tied_means)
    toc, shares = sums / mass - sums[-1] / mass[-1], request.q * mass[-1]
    effect = np.average(toc if request.target == "AUTOC" else toc * mass / mass[-1], weights=weights)
    return np.append(effect, np.interp(shares, np.r_[0, mass], np.r_[0, sums]) / shares - sums[-1] / mass[-1])
