"""The three levels of agreement, as functions of two estimators."""

import math
from typing import Any

import numpy as np

from twinforest.core import settings
from twinforest.core.progress import Progress
from twinforest.core.typing import Array, Table, Vector
from twinforest.validation.agreement.equivalence import Margins
from twinforest.validation.agreement.seed_noise import FEWEST_SEEDS, noise_cell
from twinforest.validation.agreement.verdicts import AGREE, DISAGREE, Agreement, decide
from twinforest.validation.comparison import compare
from twinforest.validation.quantities import read_quantities
from twinforest.validation.studies.study import Study
from twinforest.validation.subjects import accepts, as_factory, distant_seed

_NAMES = ("candidate", "reference")
_SEEDLESS = ("split counts", "sigma draws")


def check_identical(
    candidate: Any, reference: Any, X: Table, y: Vector, *more: Vector, seed: int = 1, **options: Any
) -> Agreement:
    """The same seed gives the same numbers. The other arguments are those of `compare`."""
    ours, theirs = (as_factory(estimator)(seed) for estimator in (candidate, reference))
    comparison = compare(ours, X, y, *more, reference=theirs, **options)
    verdict = AGREE if comparison.agrees else DISAGREE
    return Agreement("identical", verdict, comparison.table.reset_index(), notes=(comparison.verdict,))


def check_seed_noise(
    candidate: Any,
    reference: Any,
    X: Table,
    y: Vector,
    *more: Vector,
    X_new: Table | None = None,
    replications: int = 30,
    margin: float = 1.5,
    seed: int = 0,
    **fit_arguments: Any,
) -> Agreement:
    """On this data the two differ no more than the reference differs from itself over distant seeds.

    Each is fitted `replications` times. A ratio of root mean squared distances up to `margin` counts as no more.
    """
    replications = settings.whole_number("replications", replications, least=FEWEST_SEEDS)
    margin = settings.number_in("margin", margin, 1, math.inf)
    sides: list[dict[str, list[Array]]] = [{}, {}]
    with Progress("Seeds", 2 * replications) as progress:
        for side, estimator in enumerate((candidate, reference)):
            for number in range(replications):
                fit = as_factory(estimator)(distant_seed(seed, number, side))
                fit.fit(X, y, *more, **fit_arguments)
                for name, quantity in read_quantities(fit, X_new, bool(more), {}).quantities.items():
                    sides[side].setdefault(name, []).append(quantity.values.ravel())
                progress.advance()
    names = [name for name in {**sides[0], **sides[1]} if name not in _SEEDLESS]
    shared = [name for name in names if all(len(side.get(name, ())) == replications for side in sides)]
    notes = [f"Not available from every fit of both sides: {name}." for name in names if name not in shared]
    answers = {name: [np.array(side[name]) for side in sides] for name in shared}
    for name, (ours, theirs) in answers.items():
        if ours.shape != theirs.shape or not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
            raise ValueError(f"The two sides' {name} must be finite and of one shape.")
    cells = [noise_cell(name, ours, theirs, margin) for name, (ours, theirs) in answers.items()]
    return decide("within seed noise", cells, _NAMES, notes)


def check_equivalence(
    candidate: Any,
    reference: Any,
    designs: Any = None,
    *,
    replications: int = 200,
    margins: Margins | None = None,
    seed: int = 0,
    store: Any = None,
    workers: int | None = None,
    client: Any = None,
) -> Agreement:
    """Over a study with distant seeds, the two have the same estimates, variances and coverage.

    The default design is "clustered" if both take clusters, and else "smooth".
    """
    if designs is None:
        both_cluster = all(accepts(as_factory(estimator)(0).fit, "clusters") for estimator in (candidate, reference))
        designs = "clustered" if both_cluster else "smooth"
    estimators = dict(zip(_NAMES, (candidate, reference), strict=True))
    study = Study(designs, estimators, replications=replications, seed=seed, store=store)
    return study.run(workers=workers, client=client).agreement(*_NAMES, margins)
