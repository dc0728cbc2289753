"""R's default random number generator."""

import math
import numbers
from typing import Any

import numpy as np

from twinforest.core import settings
from twinforest.core.streams import RStream
from twinforest.core.typing import Array
from twinforest.native.jit.compiler import kernel
from twinforest.native.random import discrete, variates
from twinforest.native.random.mt32 import POSITION, generator_from, seeded_generator, uniform

_UNIFORM, _NORMAL, _EXPONENTIAL, _GAMMA = range(4)
_LARGEST_LISTED_POPULATION = 10**7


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

    def runif(self, n: Any, min: Any = 0.0, max: Any = 1.0) -> Array:
        """Draw uniform numbers, as R's `runif` does.

        Parameters
        ----------
        n : int or tuple of int
            The number of draws, or a shape, which is filled column by column as R's `matrix` does.
        min, max : float or array, default 0 and 1
            The limits.

        Returns
        -------
        array
            The draws, in the shape `n`.

        Examples
        --------
        >>> from twinforest import RRandom
        >>> RRandom(1).runif(3).round(4)
        array([0.2655, 0.3721, 0.5729])
        """
        low, high = _recycled("min", min, n), _recycled("max", max, n)
        if (high < low).any():
            raise ValueError("runif needs min to be at most max.")
        return _shaped(low + self._draw(_UNIFORM, high - low), n)

    def rnorm(self, n: Any, mean: Any = 0.0, sd: Any = 1.0) -> Array:
        """Draw normal numbers, as R's `rnorm` does.

        Parameters
        ----------
        n : int or tuple of int
            The number of draws, or a shape, which is filled column by column as R's `matrix` does.
        mean, sd : float or array, default 0 and 1
            The mean and the standard deviation.

        Returns
        -------
        array
            The draws, in the shape `n`.

        Examples
        --------
        >>> from twinforest import RRandom
        >>> RRandom(1).rnorm(3, mean=10).round(4)
        array([ 9.3735, 10.1836,  9.1644])
        """
        centres, spreads = _recycled("mean", mean, n), _recycled("sd", sd, n, least=0)
        return _shaped(centres + self._draw(_NORMAL, spreads), n)

    def rexp(self, n: Any, rate: Any = 1.0) -> Array:
        """Draw exponential numbers, as R's `rexp` does.

        Parameters
        ----------
        n : int or tuple of int
            The number of draws, or a shape, which is filled column by column as R's `matrix` does.
        rate : float or array, default 1
            One over the mean.

        Returns
        -------
        array
            The draws, in the shape `n`.

        Examples
        --------
        >>> from twinforest import RRandom
        >>> RRandom(1).rexp(3).round(4)
        array([0.7552, 1.1816, 0.1457])
        """
        scales = 1 / _recycled("rate", rate, n, least=1e-300)
        return _shaped(self._draw(_EXPONENTIAL, scales), n)

    def rgamma(self, n: Any, shape: Any, rate: Any = None, scale: Any = None) -> Array:
        """Draw gamma numbers, as R's `rgamma` does.

        Parameters
        ----------
        n : int or tuple of int
            The number of draws, or a shape, which is filled column by column as R's `matrix` does.
        shape : float or array
            The distribution's shape parameter.
        rate, scale : float or array, optional
            Each is one over the other, so give at most one. The default is 1.

        Returns
        -------
        array
            The draws, in the shape `n`.

        Examples
        --------
        >>> from twinforest import RRandom
        >>> RRandom(1).rgamma(3, shape=2).round(4)
        array([0.8309, 3.5708, 3.4632])
        """
        if rate is not None and scale is not None:
            raise ValueError("rgamma takes rate or scale, not both.")
        scales = _recycled("scale", 1.0 if scale is None else scale, n, least=0)
        scales = scales if rate is None else 1 / _recycled("rate", rate, n, least=1e-300)
        shapes = _recycled("shape", shape, n, least=0)
        return _shaped(self._draw(_GAMMA, scales * (shapes > 0), shapes), n)

    def rbinom(self, n: Any, size: Any, prob: Any) -> Array:
        """Draw binomial counts, as R's `rbinom` does.

        Parameters
        ----------
        n : int or tuple of int
            The number of draws, or a shape, which is filled column by column as R's `matrix` does.
        size : int or array
            The number of trials. `size * min(prob, 1 - prob)` must be below 30, from where R uses another algorithm.
        prob : float or array
            The chance of success in each trial.

        Returns
        -------
        array
            The draws, in the shape `n`.

        Examples
        --------
        >>> from twinforest import RRandom
        >>> RRandom(1).rbinom(6, 1, 0.5)
        array([0, 0, 1, 1, 0, 1])
        """
        sizes, chances = _recycled("size", size, n, 0, 2**31 - 2), _recycled("prob", prob, n, 0, 1)
        if (sizes != np.floor(sizes)).any():
            raise ValueError("size must hold whole numbers.")
        if (sizes * np.minimum(chances, 1 - chances) >= discrete.LARGEST_BINOMIAL_MEAN).any():
            raise ValueError(
                f"rbinom is not supported where size * min(prob, 1 - prob) is {discrete.LARGEST_BINOMIAL_MEAN} or "
                "more: R uses another algorithm there, and an approximation would not give its numbers."
            )
        drawn = np.empty(len(sizes), np.int64)
        discrete.draw_binomials(self.generator, sizes.astype(np.int64), chances, drawn)
        return _shaped(drawn, n)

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
        prob : None
            R's unequal chances are not supported, and any other value is refused.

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
        if prob is not None:
            raise ValueError("sample with prob is not supported: an approximation would not give R's numbers.")
        items = None if isinstance(x, numbers.Real) else np.asarray(x)
        count = settings.whole_number("x", x if items is None else len(items))
        # Like R, drop the fraction of a size such as n / 2.
        size = count if size is None else int(settings.number_in("size", size, 0, 2**31, "[)"))
        positions = self._positions(count, size, settings.flag("replace", replace))
        return positions if items is None else items[positions]

    def _positions(self, count: int, size: int, replace: bool) -> Array:
        if size > count and not replace:
            raise ValueError(f"Cannot take {size:,} of {count:,} items without replace=True.")
        drawn = np.empty(size, np.int64)
        if replace:
            discrete.draw_with_replacement(self.generator, count, drawn)
        elif count > _LARGEST_LISTED_POPULATION and size <= count / 2:
            distinct: dict[int, None] = {}
            while len(distinct) < size:
                distinct.update(dict.fromkeys(self._positions(count, size - len(distinct), True).tolist()))
            drawn[:] = list(distinct)
        else:
            discrete.draw_without_replacement(self.generator, np.arange(count), drawn)
        return drawn

    def _draw(self, kind: int, scales: Array, shapes: Array | None = None) -> Array:
        drawn = np.zeros(len(scales))
        _draw_variates(self.generator, kind, scales, scales if shapes is None else shapes, drawn)
        return drawn


@kernel
def _draw_variates(generator: Array, kind: int, scales: Array, shapes: Array, drawn: Array) -> None:
    """Where the scale is 0 the result is certain, and R spends nothing on it."""
    for place, scale in enumerate(scales):
        if scale == 0:
            continue
        if kind == _UNIFORM:
            drawn[place] = scale * uniform(generator)
        elif kind == _NORMAL:
            drawn[place] = scale * variates.normal(generator)
        elif kind == _EXPONENTIAL:
            drawn[place] = scale * variates.exponential(generator)
        else:
            drawn[place] = variates.gamma(generator, shapes[place], scale)


def _shape(n: Any) -> tuple[int, ...]:
    return tuple(settings.whole_number("n", length, least=0) for length in (n if isinstance(n, tuple) else (n,)))


def _shaped(values: Array, n: Any) -> Array:
    return values.reshape(_shape(n), order="F")


def _recycled(name: str, given: Any, n: Any, least: float = -math.inf, most: float = math.inf) -> Array:
    values = np.asarray(given, dtype=np.float64).ravel(order="F")
    if not (values.size and np.all(np.isfinite(values) & (values >= least) & (values <= most))):
        raise ValueError(f"{name} must hold finite numbers from {least:g} to {most:g}, not {given!r}.")
    count = math.prod(_shape(n))
    return np.tile(values, -(-count // len(values)))[:count]
