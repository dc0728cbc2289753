"""The three levels of agreement, as functions of two estimators."""

import copy
import math
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from twinforest.core import settings
from twinforest.core.progress import Progress
from twinforest.core.typing import Table, Vector
from twinforest.validation.agreement.equivalence import Margins
from twinforest.validation.agreement.seed_noise import FEWEST_SEEDS, noise_cell, paired_columns
from twinforest.validation.agreement.verdicts import AGREE, DISAGREE, ERROR_RATE, UNDECIDED, Agreement, Cell, decide
from twinforest.validation.comparison import compare
from twinforest.validation.quantities import QUANTITIES, Readings, check_skip, read_quantities
from twinforest.validation.sameness import Mismatch
from twinforest.validation.studies.methods import Method
from twinforest.validation.studies.study import Study
from twinforest.validation.subjects import accepts, as_factory, distant_seed

_REPLICATIONS = (200, 800)
_NAMES = ("candidate", "reference")
# A sampler's draws have no partners under another seed.
_SEEDLESS = {"split counts", "sigma draws"}


def check_identical(
    candidate: Any, reference: Any, X: Table, y: Vector, *more: Vector, seed: int = 1, **options: Any
) -> Agreement:
    """Check that the same seed gives the same numbers, in all that the reference reports.

    Parameters
    ----------
    candidate, reference : estimator, its class, or a function from a seed to one
        The estimator under test, and the one that it should equal.
    X, y, *more
        The data, as `fit` takes it.
    seed : int, default 1
        The seed that both are given.
    **options
        As for `compare`, such as `X_new`, `skip` or `clusters`.

    Returns
    -------
    Agreement
        Its verdict is "agree" or "disagree".

    Examples
    --------
    >>> from twinforest import CausalKNN, bridge, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> validation.check_identical(CausalKNN(), bridge.CausalKNN(), data.X, data.y, data.w).verdict
    'agree'
    """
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
    skip: Collection[str] = (),
    **fit_arguments: Any,
) -> Agreement:
    """Check that on this data the two differ no more than the reference differs from itself over distant seeds.

    Parameters
    ----------
    candidate, reference : estimator, its class, or a function from a seed to one
        The estimator under test, and the one that it should resemble.
    X, y, *more, X_new, skip, **fit_arguments
        As for `compare`.
    replications : int, default 30
        The number of fits of each.
    margin : float, default 1.5
        A ratio of root mean squared distances up to this counts as no more.
    seed : int, default 0
        The fits' seeds are derived from it.

    Returns
    -------
    Agreement
        Its table has that ratio for each quantity.

    Examples
    --------
    >>> from twinforest import RegressionForest, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> few, many = RegressionForest(num_trees=40), RegressionForest(num_trees=400)
    >>> validation.check_seed_noise(few, many, data.X, data.y, replications=10).verdict
    'disagree'
    """
    replications = settings.whole_number("replications", replications, least=FEWEST_SEEDS)
    margin, skipped = settings.number_in("margin", margin, 1, math.inf), check_skip(skip)
    is_causal = bool(more) or "w" in fit_arguments
    sides: list[list[Readings]] = [[], []]
    with Progress("Seeds", 2 * replications) as progress:
        for side, estimator in enumerate((candidate, reference)):
            for number in range(replications):
                fit = as_factory(estimator)(distant_seed(seed, number, side))
                fit.fit(*copy.deepcopy((X, y, *more)), **copy.deepcopy(fit_arguments))
                sides[side].append(read_quantities(fit, X, X_new, is_causal=is_causal, skip=skipped | _SEEDLESS))
                progress.advance()

    cells, notes = [], []
    for name in QUANTITIES:
        ours, theirs = ([each.quantities[name].values for each in side if name in each.quantities] for side in sides)
        reasons = [each.unavailable[name] for side in sides for each in side if name in each.unavailable]
        if len(ours) == len(theirs) == replications:
            try:
                cells.append(noise_cell(name, list(paired_columns(ours, theirs)), margin))
            except Mismatch as mismatch:
                cells.append(Cell.lacking(name, str(mismatch)))
        elif len(theirs) == replications:
            cells.append(Cell.lacking(name))
            notes += [f"No {name} from the candidate: {reason}" for reason in reasons[:1]]
        elif ours or reasons or name in skipped:
            why = reasons[0] if reasons else "The reference does not offer it." if ours else "It was skipped."
            notes.append(f"Not compared, {name}: {why}")
    compared = f"Compared: {', '.join(cell.quantity for cell in cells)}."
    return decide("within seed noise", cells, _NAMES, [compared, *notes])


def check_equivalence(
    candidate: Any,
    reference: Any,
    designs: Any = None,
    *,
    replications: int | None = None,
    margins: Margins | None = None,
    targets: Collection[str] | None = None,
    seed: int = 0,
    store: Any = None,
    workers: int | None = None,
    client: Any = None,
) -> Agreement:
    """Check that over a study with distant seeds the two have the same estimates, variances and coverage.

    Parameters
    ----------
    candidate, reference : estimator or Method
        The method under test, and the one that it should be equivalent to.
    designs : as for `Study`, optional
        The default is "smooth", or "clustered" if both take clusters, together with "observational".
    replications : int, optional
        The default is 200, and 800 if those leave it undecided. Each of these two tests has half the error rate.
    margins, targets
        As for `StudyResults.agreement`.
    seed, store, workers, client
        As for `Study` and its `run`.

    Returns
    -------
    Agreement
        Its table has a row for each design, target and measure. docs/testing.md lists them.

    Examples
    --------
    >>> from twinforest import CausalKNN, validation
    >>> rough, smooth = CausalKNN(k=2), CausalKNN(k=20)
    >>> validation.check_equivalence(rough, smooth, "smooth", replications=20, workers=1).verdict
    'disagree'
    """
    estimators = dict(zip(_NAMES, (candidate, reference), strict=True))
    designs = _default_battery(candidate, reference) if designs is None else designs
    sizes = _REPLICATIONS if replications is None else (replications,)
    with tempfile.TemporaryDirectory() as folder:
        for size in sizes:
            study = Study(
                designs, estimators, replications=size, seed=seed, store=store or Path(folder, "study.sqlite")
            )
            # The results of a moment ago need no check.
            results = study.run(workers=workers, client=client, trust=() if size == sizes[0] else _NAMES)
            agreement = results.agreement(*_NAMES, margins, targets, error_rate=ERROR_RATE / len(sizes))
            if agreement.verdict != UNDECIDED or agreement.replications_needed is None:
                break
    return agreement


def _default_battery(*estimators: Any) -> list[str]:
    if any(isinstance(estimator, Method) for estimator in estimators):
        raise ValueError("A Method has no default designs. Pass designs=.")
    all_cluster = all(accepts(as_factory(estimator)(0).fit, "clusters") for estimator in estimators)
    return ["clustered" if all_cluster else "smooth", "observational"]
