"""R's arithmetic, to the last bit.

numpy and R often round differently, and a forest can turn one last bit of its data into other splits. These functions
give what R gives on x86-64, for the lines of a port that prepare data. They take numbers, arrays, series and data
frames. pandas' labels are kept, and its missing values count as NaN. `sqrt`, `abs` and the four operators of numpy
already agree with R.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from twinforest.core import settings
from twinforest.core.typing import Array
from twinforest.core.vectors import refuse_text
from twinforest.native.arithmetic import elementwise, sums

__all__ = [
    "col_means", "col_sums", "cos", "cumsum", "exp", "log", "log1p", "matmul", "mean", "plogis", "pnorm", "power",
    "qnorm", "quantile", "row_means", "row_sums", "scale", "sd", "seq", "sin", "sqrt", "sum", "var",
]  # fmt: skip


def exp(x: Any) -> Any:
    """Take the exponential, as R's `exp` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `x`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.exp(1)
    2.718281828459045
    """
    return _like(elementwise.apply(elementwise.EXP, _numbers(x)), x)


def log(x: Any) -> Any:
    """Take the natural logarithm, as R's `log` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `x`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.log(10)
    2.302585092994046
    """
    return _like(elementwise.apply(elementwise.LOG, _numbers(x)), x)


def log1p(x: Any) -> Any:
    """Take the logarithm of 1 + x, as R's `log1p` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `x`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.log1p(0.5)
    0.4054651081081644
    """
    return _like(elementwise.apply(elementwise.LOG1P, _numbers(x)), x)


def sqrt(x: Any) -> Any:
    """Take the square root, as R's `sqrt` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `x`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.sqrt(2)
    1.4142135623730951
    """
    return _like(np.sqrt(_numbers(x)), x)


def sin(x: Any) -> Any:
    """Take the sine, as R's `sin` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `x`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.sin(1)
    0.8414709848078965
    """
    return _like(elementwise.apply(elementwise.SIN, _numbers(x)), x)


def cos(x: Any) -> Any:
    """Take the cosine, as R's `cos` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `x`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.cos(1)
    0.5403023058681398
    """
    return _like(elementwise.apply(elementwise.COS, _numbers(x)), x)


def plogis(x: Any) -> Any:
    """Take the logistic function, as R's `plogis` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `x`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.plogis(1)
    0.7310585786300049
    """
    return _like(elementwise.apply(elementwise.PLOGIS, _numbers(x)), x)


def power(x: Any, y: Any) -> Any:
    """Raise x to the power y, as R's `x^y` does.

    Parameters
    ----------
    x, y : float, array, Series or DataFrame
        The bases and the exponents, which broadcast as in numpy.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `x`, or of `y` if `x` is one number.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.power(1.1, 3)
    1.3310000000000004
    """
    _refuse_other_labels(x, y=y)
    return _like(elementwise.power(_numbers(x), _numbers(y, "y")), x if np.ndim(x) else y)


def pnorm(q: Any, mean: Any = 0.0, sd: Any = 1.0, *, lower_tail: bool = True) -> Any:
    """Take normal probabilities, as R's `pnorm` does.

    Parameters
    ----------
    q : float, array, Series or DataFrame
        The quantiles.
    mean, sd : float or array, default 0 and 1
        The distribution's mean and standard deviation.
    lower_tail : bool, default True
        Whether a probability is that of a smaller number, and not of a larger.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `q`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.pnorm(1.96)
    0.9750021048517796
    """
    _refuse_other_labels(q, mean=mean, sd=sd)
    standard = (_numbers(q, "q") - _numbers(mean, "mean")) / _positive(sd)
    return _like(elementwise.apply(elementwise.PNORM, standard if lower_tail else -standard), q)


def qnorm(p: Any, mean: Any = 0.0, sd: Any = 1.0, *, lower_tail: bool = True) -> Any:
    """Take normal quantiles, as R's `qnorm` does.

    Parameters
    ----------
    p : float, array, Series or DataFrame
        The probabilities.
    mean, sd : float or array, default 0 and 1
        The distribution's mean and standard deviation.
    lower_tail : bool, default True
        Whether a probability is that of a smaller number, and not of a larger.

    Returns
    -------
    float, array, Series or DataFrame
        In the form of `p`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.qnorm(0.975)
    1.9599639845400536
    """
    _refuse_other_labels(p, mean=mean, sd=sd)
    standard = elementwise.apply(elementwise.QNORM if lower_tail else elementwise.UPPER_QNORM, _numbers(p, "p"))
    return _like(_numbers(mean, "mean") + _positive(sd) * standard, p)


def sum(x: Any, *, na_rm: bool = False) -> float:
    """Add all the numbers, column by column, as R's `sum` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.
    na_rm : bool, default False
        Leave out missing values, which otherwise make the result NaN.

    Returns
    -------
    float
        The sum.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.sum([0.1, 0.2, 0.3])
    0.6
    """
    return float(sums.total(_vector(x, na_rm)))


def cumsum(x: Any) -> Any:
    """Take running sums, as R's `cumsum` does.

    Parameters
    ----------
    x : array or Series
        The numbers. A matrix is read column by column.

    Returns
    -------
    array or Series
        One sum for each number.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.cumsum([0.1, 0.2, 0.3]).tolist()
    [0.1, 0.30000000000000004, 0.6]
    """
    return _like(sums.running_totals(_vector(x)), x)


def mean(x: Any, *, na_rm: bool = False) -> float:
    """Average all the numbers, as R's `mean` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers. As in R, integers and booleans take one pass, and doubles two.
    na_rm : bool, default False
        Leave out missing values, which otherwise make the result NaN.

    Returns
    -------
    float
        The mean.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.mean([0.1, 0.2, 0.3])
    0.2
    """
    is_whole = (x.dtype if isinstance(x, pd.Series) else np.asarray(x).dtype).kind in "biu"
    return float((sums.average if is_whole else sums.mean)(_vector(x, na_rm)))


def var(x: Any, *, na_rm: bool = False) -> float:
    """Take a vector's variance, with n - 1, as R's `var` does.

    Parameters
    ----------
    x : array or Series
        The numbers. A matrix is refused, since R gives its covariances.
    na_rm : bool, default False
        Leave out missing values, which otherwise make the result NaN.

    Returns
    -------
    float
        The variance.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.var([0.1, 0.2, 0.3])
    0.009999999999999998
    """
    if np.ndim(x) > 1:
        raise ValueError(f"var takes a vector, not the shape {np.shape(x)}. Pass one column at a time.")
    return float(sums.variance(_vector(x, na_rm)))


def sd(x: Any, *, na_rm: bool = False) -> float:
    """Take the standard deviation of all the numbers, with n - 1, as R's `sd` does.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.
    na_rm : bool, default False
        Leave out missing values, which otherwise make the result NaN.

    Returns
    -------
    float
        The standard deviation.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.sd([0.1, 0.2, 0.3])
    0.09999999999999999
    """
    return math.sqrt(sums.variance(_vector(x, na_rm)))


def row_sums(x: Any, *, na_rm: bool = False) -> Any:
    """Add each row, as R's `rowSums` does.

    Parameters
    ----------
    x : array or DataFrame
        A matrix.
    na_rm : bool, default False
        Leave out missing values, which otherwise make the result NaN.

    Returns
    -------
    array or Series
        One number for each row.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.row_sums([[1, 2], [3, 5]])
    array([3., 8.])
    """
    return _margin(x, sums.total, 1, na_rm)


def col_sums(x: Any, *, na_rm: bool = False) -> Any:
    """Add each column, as R's `colSums` does.

    Parameters
    ----------
    x : array or DataFrame
        A matrix.
    na_rm : bool, default False
        Leave out missing values, which otherwise make the result NaN.

    Returns
    -------
    array or Series
        One number for each column.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.col_sums([[1, 2], [3, 5]])
    array([4., 7.])
    """
    return _margin(x, sums.total, 0, na_rm)


def row_means(x: Any, *, na_rm: bool = False) -> Any:
    """Average each row, as R's `rowMeans` does.

    Parameters
    ----------
    x : array or DataFrame
        A matrix.
    na_rm : bool, default False
        Leave out missing values, which otherwise make the result NaN.

    Returns
    -------
    array or Series
        One number for each row.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.row_means([[1, 2], [3, 5]])
    array([1.5, 4. ])
    """
    return _margin(x, sums.average, 1, na_rm)


def col_means(x: Any, *, na_rm: bool = False) -> Any:
    """Average each column, as R's `colMeans` does.

    Parameters
    ----------
    x : array or DataFrame
        A matrix.
    na_rm : bool, default False
        Leave out missing values, which otherwise make the result NaN.

    Returns
    -------
    array or Series
        One number for each column.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.col_means([[1, 2], [3, 5]])
    array([2. , 3.5])
    """
    return _margin(x, sums.average, 0, na_rm)


def scale(x: Any, center: Any = True, scale: Any = True) -> Any:
    """Centre and scale each column, as R's `scale` does. Missing values stay, and count for nothing.

    Parameters
    ----------
    x : array, Series or DataFrame
        A vector or a matrix.
    center : bool or array, default True
        Whether to subtract each column's mean, or what to subtract.
    scale : bool or array, default True
        Whether to divide by each column's root mean square, with n - 1, or what to divide by.

    Returns
    -------
    array, Series or DataFrame
        In the form of `x`.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.scale([1, 2, 4])
    array([-0.87287156, -0.21821789,  1.09108945])
    """
    _refuse_other_labels(x, center=center, scale=scale)
    center, scale = (bool(each) if isinstance(each, np.bool_) else each for each in (center, scale))
    values = _numbers(x)
    columns = _matrix(values[:, None] if values.ndim == 1 else values)
    columns = columns - (col_means(columns, na_rm=True) if center is True else _numbers(center, "center"))
    if scale is True:
        counts = np.count_nonzero(~np.isnan(columns), axis=0)
        scale = np.sqrt(col_sums(columns * columns, na_rm=True) / np.maximum(1, counts - 1))
    with np.errstate(invalid="ignore"):
        return _like((columns / (1.0 if scale is False else _numbers(scale, "scale"))).reshape(values.shape), x)


def quantile(x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = False) -> Any:
    """Take quantiles of all the numbers, as R's `quantile` does by default.

    Parameters
    ----------
    x : float, array, Series or DataFrame
        The numbers.
    probs : float or array, default the quartiles with both ends
        The probabilities.
    na_rm : bool, default False
        Leave out missing values, which are otherwise refused.

    Returns
    -------
    float or array
        One quantile for each probability.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.quantile([1, 2, 4], 0.9)
    3.5999999999999996
    """
    ordered, chances = np.sort(_vector(x, na_rm)), _numbers(probs, "probs")
    if not len(ordered) or np.isnan(ordered[-1]):
        raise ValueError("x is empty or has missing values. Pass na_rm=True to leave those out.")
    if not ((chances >= 0) & (chances <= 1)).all():
        raise ValueError(f"probs must lie from 0 to 1, not {probs!r}.")
    rank = 1 + (len(ordered) - 1) * chances
    below, above = (ordered[rounded(rank).astype(int) - 1] for rounded in (np.floor, np.ceil))
    share = rank - np.floor(rank)
    with np.errstate(invalid="ignore"):
        return _like(np.where(below == above, below, (1 - share) * below + share * above), None)


def seq(from_: float, to: float, by: float | None = None, *, length_out: int | None = None) -> Any:
    """Make evenly spaced numbers, as R's `seq` does.

    Parameters
    ----------
    from_, to : float
        The first number, and the limit, which is included if a step lands on it.
    by : float, optional
        The step. The default is 1 or -1.
    length_out : int, optional
        The count of numbers, in place of `by`.

    Returns
    -------
    array
        The numbers.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.seq(0, 1, by=0.25)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """
    first, last = (settings.number_in(name, end, -math.inf, math.inf) for name, end in [("from_", from_), ("to", to)])
    if length_out is not None:
        if by is not None:
            raise ValueError("seq takes by or length_out, not both.")
        return np.linspace(first, last, settings.whole_number("length_out", length_out, least=0))
    step = math.copysign(1, last - first) if by is None else settings.number_in("by", by, -math.inf, math.inf)
    if step == 0 or (last - first) / step < 0:
        raise ValueError(f"Steps of {by!r} do not lead from {from_!r} to {to!r}.")
    numbers = first + np.arange(int((last - first) / step + 1e-10) + 1) * step
    return numbers if by is None else (np.minimum if step > 0 else np.maximum)(numbers, last)


def matmul(x: Any, y: Any) -> Any:
    """Multiply matrices, as R's `%*%` does under `options(matprod = "internal")`.

    R's default product is that of its BLAS library, whose last bits change with the processor. Set that option in the
    R script to make its results repeatable.

    Parameters
    ----------
    x, y : array, Series or DataFrame
        Matrices or vectors.

    Returns
    -------
    array or float
        In the shape that numpy's `@` gives.

    Examples
    --------
    >>> from twinforest import rmath
    >>> rmath.matmul([[1, 2], [3, 5]], [0.1, 0.2])
    array([0.5, 1.3])
    """
    _refuse_other_labels(x, y=y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y)
    left, right = _numbers(x), _numbers(y, "y")
    if not (left.ndim in (1, 2) and right.ndim in (1, 2) and left.shape[-1] == len(right)):
        raise ValueError(f"The shapes {left.shape} and {right.shape} cannot be multiplied.")
    if right.ndim == 1:
        return _like(sums.total(left * right), None)
    return np.stack([sums.total(left * column) for column in right.T], axis=-1)


def _numbers(given: Any, name: str = "x") -> Array:
    if isinstance(given, pd.Series | pd.DataFrame):
        for label, column in given.items() if given.ndim == 2 else [(name, given)]:
            refuse_text(column, str(label))
        return given.to_numpy(np.float64, na_value=np.nan)
    values = np.asarray(given)
    if values.dtype.kind not in "biuf":
        return _numbers(pd.Series(values.ravel()), name).reshape(values.shape)
    return np.ma.filled(given.astype(np.float64), np.nan) if np.ma.is_masked(given) else np.asarray(values, np.float64)


def _refuse_other_labels(first: Any, **others: Any) -> None:
    """R pairs by position and pandas by label, so the two ways must agree. A series goes with a table's columns."""
    for name, other in others.items():
        are_labelled = all(isinstance(each, pd.Series | pd.DataFrame) for each in (first, other))
        if are_labelled and not all(map(pd.Index.equals, first.axes[::-1], other.axes[::-1])):
            raise ValueError(
                f"{name} has other labels than the first argument, or another order. Put it in order with .loc, or "
                "pass .to_numpy() to pair by position, as R does."
            )


def _vector(x: Any, na_rm: bool = False) -> Array:
    values = _numbers(x).ravel(order="F")
    return values[~np.isnan(values)] if settings.flag("na_rm", na_rm) else values


def _matrix(values: Array) -> Array:
    if values.ndim != 2:
        raise ValueError(f"x must be a matrix, not of the shape {values.shape}.")
    return values


def _positive(sd: Any) -> Array:
    spreads = _numbers(sd, "sd")
    if (spreads <= 0).any():
        raise ValueError(f"sd must be positive, not {spreads.min():g}.")
    return spreads


def _margin(x: Any, summary: Any, axis: int, na_rm: bool) -> Any:
    results = summary(_matrix(_numbers(x)), axis, settings.flag("na_rm", na_rm))
    return pd.Series(results, x.axes[1 - axis]) if isinstance(x, pd.DataFrame) else results


def _like(values: Array, given: Any) -> Any:
    if isinstance(given, pd.DataFrame) and values.shape == given.shape:
        return pd.DataFrame(values, given.index, given.columns, copy=False)
    if isinstance(given, pd.Series) and values.shape == given.shape:
        return pd.Series(values, given.index, name=given.name, copy=False)
    return values if values.ndim else float(values)
