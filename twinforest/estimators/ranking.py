"""The rank-weighted average treatment effect of given scores."""

from typing import Any

import numpy as np

from twinforest.core import settings
from twinforest.core.ranking import RankAverage, check_given_scores, check_ranking
from twinforest.core.typing import Table, Vector
from twinforest.core.weighting import Weighted
from twinforest.estimators.shared.docstrings import documented
from twinforest.native.inference.ranking import ranked_effects


@documented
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
    """Measure how well one or two rules find the rows with high scores, as `grf::rank_average_treatment_effect.fit`.

    Returns
    -------
    RankAverage
        Each rule's estimate, and their difference, with the curves in `toc`.

    Examples
    --------
    $forest
    >>> round(twinforest.rank_average_treatment_effect(forest.get_scores(), X[:, 0], seed=1).estimate, 2)
    0.63
    """
    sample, frame = check_given_scores(scores, priorities, sample_weight, clusters)
    request = check_ranking(frame, target, q, R, seed, level, settings.flag("match_r", match_r))
    rows = Weighted(np.ones(sample.num_rows) if sample.weights is None else sample.weights, sample.clusters)
    units = np.arange(sample.num_rows) if sample.clusters is None else sample.clusters
    return request.result(ranked_effects(sample.X[:, 0], rows, units, request, match_r))
