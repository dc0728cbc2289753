"""The normal distribution and its quantiles, by the published approximations that R uses."""

import math

import numpy as np

from twinforest.native.jit.compiler import inlined

# Wichura (1988), AS 241: numerators and denominators, highest power first.
# fmt: off
_CENTRE = (
    (2509.0809287301226727, 33430.575583588128105, 67265.770927008700853, 45921.953931549871457,
     13731.693765509461125, 1971.5909503065514427, 133.14166789178437745, 3.387132872796366608),
    (5226.495278852854561, 28729.085735721942674, 39307.89580009271061, 21213.794301586595867,
     5394.1960214247511077, 687.1870074920579083, 42.313330701600911252, 1.0),
)
_NEAR_TAIL = (
    (7.7454501427834140764e-4, 0.0227238449892691845833, 0.24178072517745061177, 1.27045825245236838258,
     3.64784832476320460504, 5.7694972214606914055, 4.6303378461565452959, 1.42343711074968357734),
    (1.05075007164441684324e-9, 5.475938084995344946e-4, 0.0151986665636164571966, 0.14810397642748007459,
     0.68976733498510000455, 1.6763848301838038494, 2.05319162663775882187, 1.0),
)
_FAR_TAIL = (
    (2.01033439929228813265e-7, 2.71155556874348757815e-5, 0.0012426609473880784386, 0.026532189526576123093,
     0.29656057182850489123, 1.7848265399172913358, 5.4637849111641143699, 6.6579046435011037772),
    (2.04426310338993978564e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5, 7.868691311456132591e-4,
     0.0148753612908506148525, 0.13692988092273580531, 0.59983220655588793769, 1.0),
)
# Cody (1993), algorithm 715, in the same form.
_CENTRAL_AREA = (
    (0.06568233791820745, 2.2352520354606837, 161.02823106855587, 1067.6894854603709, 18154.98125334356),
    (1.0, 47.202581904688245, 976.0985517377767, 10260.932208618979, 45507.78933502673),
)
_NEAR_AREA = (
    (1.0765576773720192e-8, 0.39894151208813466, 8.883149794388377, 93.50665613217785, 597.2702763948002,
     2494.5375852903726, 6848.190450536283, 11602.65143764735, 9842.714838383978),
    (1.0, 22.266688044328117, 235.387901782625, 1519.3775994075547, 6485.558298266761, 18615.571640885097,
     34900.95272114598, 38912.00328609327, 19685.429676859992),
)
_FAR_AREA = (
    (0.023073441764940174, 0.215898534057957, 0.12740116116024736, 0.022235277870649807, 0.0014216191932278934,
     2.9112874951168793e-5),
    (1.0, 1.284260096144911, 0.4682382124808651, 0.06598813786892856, 0.0037823963320275824, 7.297515550839662e-5),
)
# fmt: on
DENSITY_AT_ZERO = 0.3989422804014327


@inlined
def polynomial(terms: tuple[float, ...], x: float) -> float:
    """By Horner's rule, from the highest power."""
    value = terms[0]
    for term in terms[1:]:
        value = value * x + term
    return value


@inlined
def normal_quantile(chance: float) -> float:
    """The chance lies strictly between 0 and 1."""
    return _quantile(chance - 0.5, min(chance, 1 - chance))


@inlined
def upper_normal_quantile(chance: float) -> float:
    """R rounds the lower tail's chance first, which loses bits in the centre only."""
    return _quantile((0.5 - chance + 0.5) - 0.5, min(chance, 0.5 - chance + 0.5))


@inlined
def _quantile(centred: float, tail: float) -> float:
    if abs(centred) <= 0.425:
        x = 0.180625 - centred * centred
        return centred * polynomial(_CENTRE[0], x) / polynomial(_CENTRE[1], x)
    distance = math.sqrt(-math.log(tail))
    ratio, x = (_NEAR_TAIL, distance - 1.6) if distance <= 5 else (_FAR_TAIL, distance - 5)
    return math.copysign(polynomial(ratio[0], x) / polynomial(ratio[1], x), centred)


@inlined
def normal_probability(x: float) -> float:
    """The chance of a standard normal number below x."""
    size = abs(x)
    if size <= 0.67448975:
        return 0.5 + x * polynomial(_CENTRAL_AREA[0], x * x) / polynomial(_CENTRAL_AREA[1], x * x)
    if size > 40:
        return 1.0 * (x > 0)
    if size <= math.sqrt(32):
        factor = polynomial(_NEAR_AREA[0], size) / polynomial(_NEAR_AREA[1], size)
    else:
        inverse = 1 / (x * x)
        correction = inverse * polynomial(_FAR_AREA[0], inverse) / polynomial(_FAR_AREA[1], inverse)
        factor = (DENSITY_AT_ZERO - correction) / size
    # The square of a multiple of 1/16 is exact, which keeps the exponent's rounding error small.
    coarse = np.trunc(16 * size) / 16
    tail = math.exp(-coarse * coarse / 2) * math.exp(-(size - coarse) * (size + coarse) / 2) * factor
    return 1 - tail if x > 0 else tail
