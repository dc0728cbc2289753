"""Local linear prediction (Friedberg et al. 2021): a ridge regression around each point, weighted by the forest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from twinforest.core.forest.engine import LinearCorrection
from twinforest.core.typing import Array
from twinforest.native.forest.grown import GrownForest
from twinforest.native.forest.membership import Members, PointWeights
from twinforest.native.forest.prediction.variance import debiased
from twinforest.native.jit.arrays import aligned_zeros
from twinforest.native.jit.compiler import inlined, kernel
from twinforest.native.jit.lanes import LANES
from twinforest.native.jit.memory import get, load, put, store

_RIDGES = (0, 0.001, 0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 1, 10)
# A term keeps at least this share of its sum of squares beside the earlier ones, or else it is nearly collinear.
_LEAST_PIVOT = 1e-6


class _Problem(NamedTuple):
    """A row's terms are 1 and its covariates less the point's; with a treatment, then all of those times w."""

    covariates: Array
    y: Array
    w: Array
    """Empty for a regression."""
    terms: Array
    """Workspace: the terms, then y."""


@dataclass(frozen=True)
class LocalRegression:
    forest: GrownForest
    y: Array
    w: Array
    """Empty for a regression. For a causal forest, y and w are centred."""
    correction: LinearCorrection
    match_r: bool
    num_threads: int

    def predict(self, X: Array | None, with_variance: bool) -> list[Array]:
        """The estimates as one column, and the variances if asked for."""
        ridge, (columns, by_column) = self.correction.ll_lambda, self._terms
        if ridge is None:
            ridge, out_of_bag = self.forest.cached(("ridge", tuple(columns), by_column), self._tune_ridge)
            if X is None and not with_variance:
                return [out_of_bag]
        return self._regress(X, [ridge], with_variance)

    @property
    def _terms(self) -> tuple[Array, bool]:
        return self.correction.linear_correction_variables, self.correction.ll_weight_penalty

    def _tune_ridge(self) -> tuple[float, Array]:
        """Also its estimates out of bag. Rows that are never out of bag have no say."""
        (estimates,) = self._regress(None, _RIDGES, False)
        if np.isnan(estimates).all():
            raise ValueError("ll_lambda cannot be tuned, since no row is ever out of bag. Pass ll_lambda.")
        errors = (self.y[:, None] - (self.w[:, None] * estimates if len(self.w) else estimates)) ** 2
        best = np.nansum(errors, axis=0).argmin()
        return _RIDGES[best], estimates[:, [best]]

    def _regress(self, X: Array | None, ridges: Sequence[float], with_variance: bool) -> list[Array]:
        """The estimates have a column for each of `ridges`."""
        forest, y, w, (columns, by_column) = self.forest, self.y, self.w, self._terms
        covariates, members = forest.covariates.restore(columns), forest.members(self.num_threads)
        points = covariates if X is None else np.ascontiguousarray(X[:, columns])
        num_terms, target = (1 + len(columns)) * (2 if len(w) else 1), 1 + len(columns) if len(w) else 0

        def read(found: PointWeights, reached: Array, rows: slice) -> list[Array]:
            problem = _Problem(covariates, y, w, aligned_zeros((num_terms + LANES - num_terms % LANES,)))
            products = aligned_zeros((len(reached), num_terms, len(problem.terms)))
            _add_products(problem, found, points[rows], products)
            solutions = [_solve(products, ridge, by_column, target) for ridge in ridges]
            estimates = np.column_stack([solution[:, target, 0] for solution in solutions])
            estimates[np.diff(found.starts) == 0] = np.nan
            if not with_variance:
                return [estimates]
            sums, scores, group_size = np.zeros((len(reached), 4)), np.empty(len(y)), forest.options.ci_group_size
            _add_group_scores(
                problem, found, members, points[rows], reached, solutions[0], group_size, self.match_r, scores, sums
            )
            mean, between, total = sums.T[1:] / sums[:, 0]
            least_spread = forest.least_spread if self.match_r else 0.0
            return [estimates, debiased(between - mean**2, total - mean**2, sums[:, 0], group_size, least_spread)]

        return forest.read_weights(X, self.num_threads, read)


def _solve(products: Array, ridge: float, by_column: bool, target: int) -> Array:
    """points × terms × 2: the coefficients, and the target's row of the inverse."""
    num_terms = products.shape[1]
    solutions, is_solved = np.empty((len(products), num_terms, 2)), np.empty(len(products), bool)
    _solve_by_elimination(
        products, float(ridge), by_column, target, np.empty((num_terms, num_terms + 2)), solutions, is_solved
    )
    if not is_solved.all():
        solutions[~is_solved] = _solve_with_pivoting(products[~is_solved], ridge, by_column, target)
    return solutions


@kernel
def _solve_by_elimination(
    products: Array, ridge: float, by_column: bool, target: int, system: Array, solutions: Array, is_solved: Array
) -> None:
    """A matrix that is safely positive definite needs no pivoting, and only its upper half. `system` is workspace."""
    num_terms, width = system.shape
    for point in range(len(products)):
        own, trace = products[point], 0.0
        for term in range(num_terms):
            trace += own[term, term]
        for term in range(num_terms):
            for column in range(term, num_terms + 1):
                put(system, term * width + column, own[term, column])
            system[term, num_terms + 1] = term == target
            system[term, term] += (
                ridge * (term != 0 and term != target) * (own[term, term] if by_column else trace / num_terms)
            )
        is_solved[point] = _eliminate(system, own)
        for term in range(num_terms - 1, -1, -1):
            for side in range(2):
                rest = system[term, num_terms + side]
                for later in range(term + 1, num_terms):
                    rest -= get(system, term * width + later) * get(solutions, 2 * (point * num_terms + later) + side)
                solutions[point, term, side] = rest / system[term, term]


@inlined
def _eliminate(system: Array, original: Array) -> bool:
    num_terms, width = system.shape
    for term in range(num_terms):
        if not system[term, term] > _LEAST_PIVOT * original[term, term]:
            return False
        inverse = 1 / system[term, term]
        for later in range(term + 1, num_terms):
            factor = get(system, term * width + later) * inverse
            for column in range(later, width):
                put(
                    system,
                    later * width + column,
                    get(system, later * width + column) - factor * get(system, term * width + column),
                )
    return True


def _solve_with_pivoting(products: Array, ridge: float, by_column: bool, target: int) -> Array:
    """For the few points whose terms are nearly collinear."""
    num_terms = products.shape[1]
    upper, place = np.triu(products[:, :, :num_terms]), np.arange(num_terms)
    diagonal = upper[:, place, place]
    gram = upper + upper.transpose(0, 2, 1)
    penalties = (
        ridge * ((place != 0) & (place != target)) * (diagonal if by_column else diagonal.mean(axis=1, keepdims=True))
    )
    # A term that is 0 in every row gets a coefficient of 0.
    gram[:, place, place] = np.where(diagonal + penalties > 0, diagonal + penalties, 1)
    wanted = np.stack([products[:, :, num_terms], np.broadcast_to(place == target, diagonal.shape)], axis=2)
    singular = np.linalg.slogdet(gram)[0] == 0
    solutions = np.empty(wanted.shape)
    solutions[~singular] = np.linalg.solve(gram[~singular], wanted[~singular])
    solutions[singular] = np.linalg.pinv(gram[singular], 1e-12, hermitian=True) @ wanted[singular]
    return solutions


@inlined
def _write_terms(problem: _Problem, row: int, point: Array) -> None:
    terms, count = problem.terms, 1 + len(point)
    terms[0] = 1
    for column in range(len(point)):
        put(terms, 1 + column, get(problem.covariates, row * len(point) + column) - point[column])
    if len(problem.w):
        for term in range(count):
            put(terms, count + term, terms[term] * get(problem.w, row))
        count *= 2
    put(terms, count, get(problem.y, row))


@kernel
def _add_products(problem: _Problem, found: PointWeights, points: Array, products: Array) -> None:
    """Only the blocks on and above the diagonal."""
    num_terms, width = products.shape[1], products.shape[2]
    for point in range(len(points)):
        for entry in range(found.starts[point], found.starts[point + 1]):
            _write_terms(problem, get(found.rows, entry), points[point])
            for term in range(num_terms):
                weighted, first = get(found.weights, entry) * problem.terms[term], (point * num_terms + term) * width
                for block in range(term - term % LANES, width, LANES):
                    store(
                        products, first + block, load(products, first + block) + load(problem.terms, block) * weighted
                    )


@kernel
def _add_group_scores(
    problem: _Problem,
    found: PointWeights,
    members: Members,
    points: Array,
    reached: Array,
    solutions: Array,
    group_size: int,
    regroup: bool,
    scores: Array,
    sums: Array,
) -> None:
    """Add to each point's row of `sums`: 1, a group's mean score, its square, and the mean of the trees' squares.

    With `regroup`, groups are formed as in grf, from consecutive trees for which the point is out of bag.
    """
    num_terms, in_bag = solutions.shape[1], len(members.starts) - 2
    for point in range(len(points)):
        for row in found.rows[found.starts[point] : found.starts[point + 1]]:
            _write_terms(problem, row, points[point])
            fitted = leverage = 0.0
            for term in range(num_terms):
                fitted += problem.terms[term] * solutions[point, term, 0]
                leverage += problem.terms[term] * solutions[point, term, 1]
            scores[row] = leverage * (problem.terms[num_terms] - fitted)
        seen, count, total, squares = 0, 0, 0.0, 0.0
        for leaf in reached[point]:
            if regroup and leaf == in_bag:
                continue
            if seen % group_size == 0:
                count, total, squares = 0, 0.0, 0.0
            seen += 1
            rows, score = members.rows[members.starts[leaf] : members.starts[leaf + 1]], 0.0
            for row in rows:
                score += scores[row] / len(rows)
            count, total, squares = count + (len(rows) > 0), total + score, squares + score * score
            if count == group_size:
                sums[point, 0] += 1
                sums[point, 1] += total / count
                sums[point, 2] += (total / count) ** 2
                sums[point, 3] += squares / count
