"""Making figures. Those of reports do without pyplot, so that no window opens and no global state changes."""

import math
from typing import Any

from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#2563a8", "#d9690f", "#6b7280"


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (3.5, 3.0), **sharing: Any
) -> tuple[Figure, list[Any]]:
    columns = max(1, min(count, columns))
    rows = max(1, math.ceil(count / columns))
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).ravel())
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    for ax in axes[count:]:
        ax.set_visible(False)
    return figure, axes[:count]


def axes_or_new(ax: Any) -> Any:
    """A plot that a user asks for without axes goes on a pyplot figure, so that it shows as their others do."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot()


def literal(text: object) -> str:
    """matplotlib reads what lies between dollar signs as a formula."""
    return str(text).replace("$", r"\$")
