"""R's default random number generator."""

import math
import numbers
import reprlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from twinforest.core import settings
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.native.jit.arrays import read_only
from twinforest.native.random import distributions as kinds
from twinforest.native.random import sampling
from twinforest.native.random.binomial import MOST_TRIALS, draw_multinomials
from twinforest.native.random.mt32 import POSITION, generator_from, seeded_generator

Method = TypeVar("Method", bound=Callable[..., Array])

_TINY = 1e-300
_LARGEST_COUNT = 2.0**53


def _variate(method: Method) -> Method:
    """Complete a docstring with what all the variates share."""
    count = """n : int or tuple of int
            The number of draws, or a shape, which is filled column by column as R's `matrix` does."""
    result_and_import = """Returns
        -------
        array
            The draws, in the shape `n`.

        Examples
        --------
        >>> from twinforest import RRandom"""
    method.__doc__ = method.__doc__ and method.__doc__.replace("$n", count).replace("$example", result_and_import)
    return method


class RRandom(RStream):
    """R's default random number generator. `RRandom(1)` is R's `set.seed(1)`.

    Its methods return what R's functions of those names would. Given as `seed=`, it moves on by what the same fit would
    take from R's stream. Parameters that are vectors are recycled as in R.

    Parameters
    ----------
    seed : int
        The argument of `set.seed`.

    Examples
    --------
    >>> from twinforest import RRandom
    >>> stream = RRandom(1)
    >>> X = stream.rnorm((100, 3))  # matrix(rnorm(100 * 3), 100, 3)
    >>> X[:3, 0].round(4)
    array([-0.6265,  0.1836, -0.8356])
    """

    def __init__(self, seed: int) -> None:
        self.generator = seeded_generator(settings.r_seed(seed))

    @property
    def state(self) -> Array:
        """A copy of the Mersenne Twister's 624 words, then the position among them. R has these in `.Random.seed`."""
        return self.generator[: POSITION + 1].copy()

    def set_state(self, state: Array) -> None:
        """Move the stream to a state that it, or another, had before.

        Parameters
        ----------
        state : array of 625 whole numbers
            A value of `state`.

        Examples
        --------
        >>> from twinforest import RRandom
        >>> stream = RRandom(2)
        >>> stream.set_state(RRandom(1).state)
        >>> stream.runif(2).round(4)
        array([0.2655, 0.3721])
        """
        self.generator[:] = generator_from(np.asarray(state).astype(np.uint32))

    def __repr__(self) -> str:
        return f"<RRandom at {self.generator[0]:08x}:{self.generator[POSITION]}>"

    @_variate
    def runif(self, n: Any, min: Any = 0.0, max: Any = 1.0) -> Array:
        """Draw uniform numbers, as R's `runif` does.

        Parameters
        ----------
        $n
        min, max : float or array, default 0 and 1
            The limits.

        $example
        >>> RRandom(1).runif(3).round(4)
        array([0.2655, 0.3721, 0.5729])
        """
        low, high = _paired(_parameter("min", min), _parameter("max", max), n)
        if (high < low).any():
            raise ValueError("runif needs min to be at most max.")
        return self._draw(kinds.UNIFORM, n, low, high - low)

    @_variate
    def rnorm(self, n: Any, mean: Any = 0.0, sd: Any = 1.0) -> Array:
        """Draw normal numbers, as R's `rnorm` does.

        Parameters
        ----------
        $n
        mean, sd : float or array, default 0 and 1
            The mean and the standard deviation.

        $example
        >>> RRandom(1).rnorm(3, mean=10).round(4)
        array([ 9.3735, 10.1836,  9.1644])
        """
        return self._draw(kinds.NORMAL, n, _parameter("mean", mean), _parameter("sd", sd, 0))

    @_variate
    def rlnorm(self, n: Any, meanlog: Any = 0.0, sdlog: Any = 1.0) -> Array:
        """Draw log-normal numbers, as R's `rlnorm` does.

        Parameters
        ----------
        $n
        meanlog, sdlog : float or array, default 0 and 1
            The mean and the standard deviation of their logarithms.

        $example
        >>> RRandom(1).rlnorm(3).round(4)
        array([0.5345, 1.2016, 0.4336])
        """
        return self._draw(kinds.LOG_NORMAL, n, _parameter("meanlog", meanlog), _parameter("sdlog", sdlog, 0))

    @_variate
    def rlogis(self, n: Any, location: Any = 0.0, scale: Any = 1.0) -> Array:
        """Draw logistic numbers, as R's `rlogis` does.

        Parameters
        ----------
        $n
        location, scale : float or array, default 0 and 1
            The centre and the width.

        $example
        >>> RRandom(1).rlogis(3).round(4)
        array([-1.0175, -0.5231,  0.2935])
        """
        return self._draw(kinds.LOGISTIC, n, _parameter("location", location), _parameter("scale", scale, 0))

    @_variate
    def rcauchy(self, n: Any, location: Any = 0.0, scale: Any = 1.0) -> Array:
        """Draw Cauchy numbers, as R's `rcauchy` does.

        Parameters
        ----------
        $n
        location, scale : float or array, default 0 and 1
            The centre and the width.

        $example
        >>> RRandom(1).rcauchy(3).round(4)
        array([ 1.1025,  2.3538, -4.2926])
        """
        return self._draw(kinds.CAUCHY, n, _parameter("location", location), _parameter("scale", scale, 0))

    @_variate
    def rexp(self, n: Any, rate: Any = 1.0) -> Array:
        """Draw exponential numbers, as R's `rexp` does.

        Parameters
        ----------
        $n
        rate : float or array, default 1
            One over the mean.

        $example
        >>> RRandom(1).rexp(3).round(4)
        array([0.7552, 1.1816, 0.1457])
        """
        return self._draw(kinds.EXPONENTIAL, n, 1.0, 1 / _parameter("rate", rate, _TINY))

    @_variate
    def rgamma(self, n: Any, shape: Any, rate: Any = None, scale: Any = None) -> Array:
        """Draw gamma numbers, as R's `rgamma` does.

        Parameters
        ----------
        $n
        shape : float or array
            The distribution's shape parameter.
        rate, scale : float or array, optional
            Each is one over the other, so give at most one. The default is 1.

        $example
        >>> RRandom(1).rgamma(3, shape=2).round(4)
        array([0.8309, 3.5708, 3.4632])
        """
        if rate is not None and scale is not None:
            raise ValueError("rgamma takes rate or scale, not both.")
        scales = _parameter("scale", 1.0 if scale is None else scale, 0)
        scales = scales if rate is None else 1 / _parameter("rate", rate, _TINY)
        return self._draw(kinds.GAMMA, n, _parameter("shape", shape, 0), scales)

    @_variate
    def rweibull(self, n: Any, shape: Any, scale: Any = 1.0) -> Array:
        """Draw Weibull numbers, as R's `rweibull` does.

        Parameters
        ----------
        $n
        shape : float or array
            The distribution's shape parameter.
        scale : float or array, default 1
            Its scale.

        $example
        >>> RRandom(1).rweibull(3, shape=2).round(4)
        array([1.1516, 0.9942, 0.7464])
        """
        return self._draw(kinds.WEIBULL, n, _parameter("shape", shape, _TINY), _parameter("scale", scale, 0))

    @_variate
    def rbeta(self, n: Any, shape1: Any, shape2: Any) -> Array:
        """Draw beta numbers, as R's `rbeta` does.

        Parameters
        ----------
        $n
        shape1, shape2 : float or array
            The two shapes, which are positive.

        $example
        >>> RRandom(1).rbeta(2, 2, 5).round(4)
        array([0.1755, 0.3243])
        """
        return self._draw(kinds.BETA, n, _parameter("shape1", shape1, _TINY), _parameter("shape2", shape2, _TINY))

    @_variate
    def rchisq(self, n: Any, df: Any, ncp: Any = 0.0) -> Array:
        """Draw chi-square numbers, as R's `rchisq` does.

        Parameters
        ----------
        $n
        df : float or array
            The degrees of freedom.
        ncp : float or array, default 0
            The non-centrality.

        $example
        >>> RRandom(1).rchisq(3, df=4).round(4)
        array([1.6617, 7.1415, 6.9263])
        """
        return self._draw(kinds.CHI_SQUARE, n, _parameter("df", df, 0), _parameter("ncp", ncp, 0, _LARGEST_COUNT))

    @_variate
    def rt(self, n: Any, df: Any, ncp: Any = None) -> Array:
        """Draw numbers from Student's t, as R's `rt` does.

        Parameters
        ----------
        $n
        df : float or array
            The degrees of freedom, which may be infinite unless `ncp` is given.
        ncp : float or array, optional
            The non-centrality. As in R, even 0 draws in another order than leaving it out.

        $example
        >>> RRandom(1).rt(2, df=5).round(4)
        array([-0.6577, -0.5973])
        """
        if ncp is None:
            return self._draw(kinds.STUDENT, n, _parameter("df", df, _TINY, math.inf))
        degrees = _parameter("df", df, _TINY)
        return self.rnorm(n, ncp) / np.sqrt(self.rchisq(n, degrees) / _shaped(np.resize(degrees, _count(n)), n))

    @_variate
    def rbinom(self, n: Any, size: Any, prob: Any, *, match_r: bool = False) -> Array:
        """Draw binomial counts, as R's `rbinom` does.

        Parameters
        ----------
        $n
        size : int or array
            The number of trials.
        prob : float or array
            The chance of success in each trial.
        match_r : bool, default False
            Repeat R's overflow, which widens counts of about a billion trials by some percent.

        $example
        >>> RRandom(1).rbinom(6, 1, 0.5)
        array([0, 0, 1, 1, 0, 1])
        """
        sizes, chances = _paired(_parameter("size", size, 0, _LARGEST_COUNT), _parameter("prob", prob, 0, 1), n)
        if (sizes != np.floor(sizes)).any():
            raise ValueError("size must hold whole numbers.")
        drawn = self._draw(kinds.BINOMIAL, _count(n), sizes, chances, settings.flag("match_r", match_r))
        if (sizes > MOST_TRIALS).any():
            from scipy import stats  # It takes a third of a second to import.

            sizes, chances = np.resize(sizes, len(drawn)), np.resize(chances, len(drawn))
            huge = (sizes > MOST_TRIALS) & (chances > 0) & (chances < 1)
            drawn[huge] = stats.binom.isf(drawn[huge], sizes[huge], chances[huge])
        return _shaped(drawn, n).astype(np.int64)

    @_variate
    def rpois(self, n: Any, lambda_: Any) -> Array:
        """Draw Poisson counts, as R's `rpois` does.

        Parameters
        ----------
        $n
        lambda_ : float or array
            The mean.

        $example
        >>> RRandom(1).rpois(4, 25)
        array([21, 31, 31, 27])
        """
        return self._draw(kinds.POISSON, n, _parameter("lambda_", lambda_, 0, _LARGEST_COUNT)).astype(np.int64)

    @_variate
    def rgeom(self, n: Any, prob: Any) -> Array:
        """Draw counts of the failures before a success, as R's `rgeom` does.

        Parameters
        ----------
        $n
        prob : float or array
            The chance of success in each trial.

        $example
        >>> RRandom(1).rgeom(4, 0.2)
        array([ 2,  2, 12,  0])
        """
        chances = _parameter("prob", prob, 1 / _LARGEST_COUNT, 1)
        return self._draw(kinds.GEOMETRIC, n, 1.0, (1 - chances) / chances).astype(np.int64)

    @_variate
    def rnbinom(self, n: Any, size: Any, prob: Any = None, mu: Any = None) -> Array:
        """Draw negative binomial counts, as R's `rnbinom` does.

        Parameters
        ----------
        $n
        size : float or array
            The number of successes to wait for, or the dispersion.
        prob, mu : float or array, optional
            The chance of success in each trial, or the mean. Give one.

        $example
        >>> RRandom(1).rnbinom(4, 3, mu=10)
        array([9, 5, 7, 8])
        """
        if (prob is None) == (mu is None):
            raise ValueError("rnbinom takes either prob or mu.")
        sizes = _parameter("size", size, _TINY, _LARGEST_COUNT)
        if mu is None:
            chances = _parameter("prob", prob, 1 / _LARGEST_COUNT, 1)
            scales = (1 - chances) / chances
        else:
            scales = np.divide(*_paired(_parameter("mu", mu, 0, _LARGEST_COUNT), sizes, n))
        return self._draw(kinds.NEGATIVE_BINOMIAL, n, sizes, scales).astype(np.int64)

    def rmultinom(self, n: int, size: int, prob: Any, *, match_r: bool = False) -> Array:
        """Draw multinomial counts, as R's `rmultinom` does.

        Parameters
        ----------
        n : int
            The number of draws.
        size : int
            The number of trials in each.
        prob : array
            The classes' chances, which need not add up to 1.
        match_r : bool, default False
            As in `rbinom`.

        Returns
        -------
        array, classes × n
            A column of counts for each draw, as in R.

        Examples
        --------
        >>> from twinforest import RRandom
        >>> RRandom(1).rmultinom(1, 100, [1, 2, 3, 4]).ravel()
        array([ 8, 19, 29, 44])
        """
        chances, trials = sampling.normalised(_weights(prob, 1)), settings.whole_number("size", size, 0, MOST_TRIALS)
        counts = np.zeros((settings.whole_number("n", n, least=0), len(chances)), np.int64)
        draw_multinomials(self.generator, trials, chances, settings.flag("match_r", match_r), counts)
        return counts.T

    def sample(self, x: Any, size: int | None = None, replace: bool = False, prob: Any = None) -> Array:
        """Draw items at random, as R's `sample` does.

        Parameters
        ----------
        x : int or array
            The items. A number n stands for the positions 0 to n - 1, so the result is R's, less 1.
        size : int, optional
            The number to draw. The default is the number of items.
        replace : bool, default False
            Whether an item can be drawn more than once.
        prob : array, optional
            A weight for each item. They need not add up to 1.

        Returns
        -------
        array
            The items, in the order of drawing.

        Examples
        --------
        >>> from twinforest import RRandom
        >>> RRandom(1).sample(10, 4)
        array([8, 3, 6, 0])
        """
        items = None if isinstance(x, numbers.Real) else np.asarray(x)
        count = settings.whole_number("x", x if items is None else len(items))
        # Like R, drop the fraction of a size such as n / 2.
        size = count if size is None else int(settings.number_in("size", size, 0, 2**31, "[)"))
        replace = settings.flag("replace", replace)
        if size > count and not replace:
            raise ValueError(f"Cannot take {size:,} of {count:,} items without replace=True.")
        if prob is None:
            positions = sampling.draw_evenly(self.generator, count, size, replace)
        elif np.size(prob) != count:
            raise ValueError(f"prob has {np.size(prob):,} weights, but there are {count:,} items.")
        else:
            positions = sampling.draw_weighted(self.generator, _weights(prob, 1 if replace else size), size, replace)
        return positions if items is None else items[positions]

    def _draw(self, kind: int, n: Any, first: Any, second: Any = 0.0, match_r: bool = False) -> Array:
        drawn = np.empty(_count(n))
        if kind < kinds.BINOMIAL:
            kinds.draw_variates(self.generator, kind, read_only(first), read_only(second), drawn)
        else:
            kinds.draw_counts(self.generator, kind, read_only(first), read_only(second), match_r, drawn)
        return _shaped(drawn, n)


def _shape(n: Any) -> tuple[int, ...]:
    return tuple(settings.whole_number("n", length, least=0) for length in (n if isinstance(n, tuple) else (n,)))


def _count(n: Any) -> int:
    return math.prod(_shape(n))


def _shaped(values: Array, n: Any) -> Array:
    return values.reshape(_shape(n), order="F")


def _parameter(name: str, given: Any, least: float = -sys.float_info.max, most: float = sys.float_info.max) -> Array:
    values = np.asarray(given, dtype=np.float64).ravel(order="F")
    if not (values.size and values.min() >= least and values.max() <= most):
        raise ValueError(f"{name} must hold numbers from {least:.3g} to {most:.3g}, not {reprlib.repr(given)}.")
    return values


def _paired(first: Array, second: Array, n: Any) -> list[Array]:
    """Recycled until their pattern repeats, or the draws end."""
    length = max(1, min(_count(n), math.lcm(len(first), len(second))))
    return [np.tile(values, -(-length // len(values)))[:length] for values in (first, second)]


def _weights(prob: Any, fewest_positive: int) -> Array:
    weights = _parameter("prob", prob, 0)
    if np.count_nonzero(weights) < max(1, fewest_positive):
        raise ValueError(f"prob needs at least {max(1, fewest_positive):,} positive weights.")
    return weights
