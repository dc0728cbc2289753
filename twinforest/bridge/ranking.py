"""The rank-weighted average treatment effect, computed by grf."""

from typing import Any

import numpy as np

from twinforest.bridge import runtime
from twinforest.bridge.session import session_for
from twinforest.core.defaults import without_defaults
from twinforest.core.ranking import (
    DECILES,
    RankAverage,
    RankedEffects,
    RankingRequest,
    check_given_scores,
    check_ranking,
)
from twinforest.core.streams import RStream
from twinforest.core.typing import Array, Table, Vector
from twinforest.estimators.shared import scores as score_methods
from twinforest.estimators.shared.docstrings import documented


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
    r: runtime.R | None = None,
) -> RankAverage:
    """`twinforest.rank_average_treatment_effect`, computed by `grf::rank_average_treatment_effect.fit`.

    Returns
    -------
    RankAverage
        Each rule's estimate, and their difference, with the curves in `toc`.

    Examples
    --------
    $forest
    >>> round(twinforest.bridge.rank_average_treatment_effect(forest.get_scores(), X[:, 0], seed=1).estimate, 2)
    0.63
    """
    sample, frame = check_given_scores(scores, priorities, sample_weight, clusters)
    request = check_ranking(frame, target, q, R, seed, level, match_r=True)
    data = {
        "DR.scores": sample.X[:, 0],
        "priorities": request.priorities,
        "sample.weights": sample.weights,
        "clusters": sample.clusters,
    }
    return request.result(
        read_ranking(session_for(r).call("scores_ranking", **data, **ranking_arguments(request)), request)
    )


def ranking_arguments(request: RankingRequest) -> dict[str, Any]:
    start = request.seed.state if isinstance(request.seed, RStream) else request.seed
    given = without_defaults(
        score_methods.rank_average_treatment_effect, {"target": request.target, "R": request.num_samples}
    )
    return {"start": start, **given, **({} if np.array_equal(request.q, DECILES) else {"q": request.q})}


def read_ranking(found: dict[str, Array], request: RankingRequest) -> RankedEffects:
    if isinstance(request.seed, RStream):
        request.seed.set_state(found["stream"])
    return RankedEffects(found["estimate"], found["std.err"])
