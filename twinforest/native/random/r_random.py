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
    """`RRandom(1)` is R's `set.seed(1)`. Its methods return what R's functions of those names would.

    Given as `seed=`, it moves on by what the same fit would take from R's stream. Parameters are recycled as
    in R. `n` may be a shape, which is filled column by column like `matrix(rnorm(n * p), n, p)`.
    """

    def __init__(self, seed: int) -> None:
        self.generator = seeded_generator(settings.r_seed(seed))

    @property
    def state(self) -> Array:
        return self.generator[: POSITION + 1].copy()

    def set_state(self, state: Array) -> None:
        self.generator[:] = generator_from(np.asarray(state).astype(np.uint32))

    def __repr__(self) -> str:
        return f"<RRandom at {self.generator[0]:08x}:{self.generator[POSITION]}>"

    def runif(self, n: Any, min: Any = 0.0, max: Any = 1.0) -> Array:
        low, high = _recycled("min", min, n), _recycled("max", max, n)
        if (high < low).any():
            raise ValueError("runif needs min to be at most max.")
        return _shaped(low + self._draw(_UNIFORM, high - low), n)

    def rnorm(self, n: Any, mean: Any = 0.0, sd: Any = 1.0) -> Array:
        centres, spreads = _recycled("mean", mean, n), _recycled("sd", sd, n, least=0)
        return _shaped(centres + self._draw(_NORMAL, spreads), n)

    def rexp(self, n: Any, rate: Any = 1.0) -> Array:
        scales = 1 / _recycled("rate", rate, n, least=1e-300)
        return _shaped(self._draw(_EXPONENTIAL, scales), n)

    def rgamma(self, n: Any, shape: Any, rate: Any = None, scale: Any = None) -> Array:
        if rate is not None and scale is not None:
            raise ValueError("rgamma takes rate or scale, not both.")
        scales = _recycled("scale", 1.0 if scale is None else scale, n, least=0)
        scales = scales if rate is None else 1 / _recycled("rate", rate, n, least=1e-300)
        shapes = _recycled("shape", shape, n, least=0)
        return _shaped(self._draw(_GAMMA, scales * (shapes > 0), shapes), n)

    def rbinom(self, n: Any, size: Any, prob: Any) -> Array:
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
        """Items of x. A number n stands for the positions 0 to n - 1, so the result is R's, less 1."""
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
