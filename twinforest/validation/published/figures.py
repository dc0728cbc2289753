"""Figure 3, on the normal approximation, and Figure 4, of estimated effect surfaces."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.neighbors import NearestNeighbors

from twinforest.core.typing import Array
from twinforest.estimators.causal_knn import CausalKNN
from twinforest.estimators.double_sample_forest import DoubleSampleForest
from twinforest.estimators.propensity_forest import PropensityForest
from twinforest.reporting.figures import GREY, panels
from twinforest.validation.designs import ROWS, Dataset, Design, design
from twinforest.validation.published.parts import Part, RowsOnly, Run, published_bart
from twinforest.validation.studies.outcomes import ESTIMATE, STD_ERROR

_NORMALITY_REPLICATIONS = 20
_NEIGHBOUR_COUNTS = np.arange(3, 100, 3)
_BOX_STYLE = {"flierprops": {"markersize": 2, "markeredgecolor": GREY}}


def reproduce_figure3(run: Run) -> Part:
    sizes, replications = ([100, 200, 400], _NORMALITY_REPLICATIONS) if run.quick else ([100, 200, 400, 800, 1600], 50)
    variances, relative_errors, estimates = [], [], {}
    for n in sizes:
        forest = RowsOnly(PropensityForest(num_trees=4 * n, sample_size=int(n**0.8)))
        confounded = design("confounding", n=n, p=20, test_points=1000, name="d=20")
        outcomes = run.study(f"figure3-n{n}", confounded, {"forest": forest}, replications).outcomes("d=20", "forest")
        rows = np.array([outcome.results[ROWS] for outcome in outcomes])
        estimates[n] = rows[..., ESTIMATE]
        variances.append(estimates[n].var(axis=0, ddof=1))
        relative_errors.append(
            np.sqrt(np.mean((rows[..., STD_ERROR] ** 2 - variances[-1]) ** 2, axis=0)) / variances[-1]
        )

    figure, (first, second, third) = panels(3, size=(3.7, 3.4))
    for ax, values, label in (
        (first, variances, "(a) sampling variance"),
        (second, relative_errors, "(b) relative RMSE of its estimate"),
    ):
        ax.boxplot(values, **_BOX_STYLE)
        ax.set(title=label, xlabel="n", xticklabels=sizes, ylim=(0, None))
    n = min(800, sizes[-1])
    sample = estimates[n][:_NORMALITY_REPLICATIONS]
    ordered = np.sort((sample - sample.mean(axis=0)) / sample.std(axis=0, ddof=1), axis=0)
    quantiles = special.ndtri(np.arange(1, len(sample) + 1) / (len(sample) + 1))
    third.boxplot(list(ordered), positions=quantiles, widths=0.09, manage_ticks=False, **_BOX_STYLE)
    third.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    third.set(title=f"(c) standardised estimates, n = {n}", xlabel="normal quantile")
    table = pd.DataFrame(
        {
            "n": sizes,
            "median variance": np.median(variances, axis=1),
            "median relative RMSE": np.median(relative_errors, axis=1),
        }
    )
    caption = "Propensity forests under confounding with d = 20. Each box is over 1,000 fixed test points."
    return Part(
        "Figure 3: the normal approximation", f"{replications} replications.", table, {"figure3": (figure, caption)}
    )


def _surface_data(rng: np.random.Generator, kind: str, n: int, p: int, seed: int) -> Dataset:
    """The data with 6 columns are the first columns of those with 20."""
    data = design(kind, n=n, p=20, test_points=n).generate(seed)
    return Dataset(X=data.X[:, :p], y=data.y, w=data.w, X_test=data.X_test[:, :p], effects=data.effects)


def _best_neighbour_count(data: Dataset) -> int:
    """k-NN gets the k with the lowest true error, which no real analysis could know."""
    means = []
    for arm in (0, 1):
        search = NearestNeighbors(n_neighbors=_NEIGHBOUR_COUNTS[-1]).fit(data.X[data.w == arm])
        outcomes = data.y[data.w == arm][search.kneighbors(data.X_test, return_distance=False)]
        means.append(outcomes.cumsum(axis=1)[:, _NEIGHBOUR_COUNTS - 1] / _NEIGHBOUR_COUNTS)
    return int(_NEIGHBOUR_COUNTS[np.mean((means[1] - means[0] - data.effects[:, None]) ** 2, axis=0).argmin()])


def reproduce_figure4(run: Run) -> Part:
    n = 2000 if run.quick else 10_000
    figure, axes = panels(16, columns=4, size=(2.7, 2.6), sharex=True, sharey=True)
    rows = []
    for row, (p, kind) in enumerate((p, kind) for p in (6, 20) for kind in ("smooth", "sharp")):
        surface = Design(f"{kind}, d = {p}", _surface_data, {"kind": kind, "n": n, "p": p, "seed": run.seed})
        data = surface.generate(0)
        k = _best_neighbour_count(data)
        estimators = {
            "forest": DoubleSampleForest(num_trees=n, sample_size=n // 5),
            "BART": published_bart(300),
            f"{k}-NN": CausalKNN(k=k),
        }
        results = run.study(f"figure4-{kind}-d{p}", surface, {name: RowsOnly(e) for name, e in estimators.items()}, 1)
        surfaces = {name: results.outcomes(surface.name, name)[0].results[ROWS][:, ESTIMATE] for name in estimators}
        for ax, (name, effects) in zip(axes[4 * row :], {"truth": data.effects, **surfaces}.items(), strict=False):
            dots = _draw_surface(ax, np.asarray(data.X_test), effects, f"{name}: {surface.name}")
        rows.append([surface.name, k, *(np.mean((effects - data.effects) ** 2) for effects in surfaces.values())])
    figure.colorbar(dots, ax=axes, shrink=0.5, label="effect")
    figure.supxlabel("x1")
    figure.supylabel("x2")
    table = pd.DataFrame(rows, columns=["design", "k", "forest MSE", "BART MSE", "k-NN MSE"])
    caption = "True and estimated effects at the test points, on one colour scale."
    return Part(
        "Figure 4: effect surfaces",
        f"One data set of {n:,} rows for each design.",
        table,
        {"figure4": (figure, caption)},
    )


def _draw_surface(ax: Any, points: Array, effects: Array, title: str) -> Any:
    ax.set_title(title, fontsize=10)
    ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    size = 80_000 / len(points)
    return ax.scatter(points[:, 0], points[:, 1], c=effects, s=size, cmap="YlOrRd_r", vmin=0, vmax=4, linewidths=0)
