"""Continuous variates by the published algorithms that R uses, so that they spend the same uniforms."""

import math

import numpy as np

from twinforest.core.typing import Array
from twinforest.native.jit.compiler import helper, inlined
from twinforest.native.random.mt32 import uniform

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
# fmt: on
_LN2 = math.log(2)
_LN2_SERIES = np.r_[np.cumsum([_LN2**power / math.factorial(power) for power in range(1, 16)]), 1.0]
_QUOTIENT_BY_SHAPE = (2.424e-4, 2.4511e-4, -7.388e-5, 0.00144121, 0.00801191, 0.02083148, 0.04166669, 0.0)
_QUOTIENT_BY_DEVIATE = (0.1233795, -0.1367177, 0.1423657, -0.1662921, 0.2000062, -0.250003, 0.3333333, 0.0)


@inlined
def _polynomial(terms: tuple[float, ...], x: float) -> float:
    upper = ((terms[0] * x + terms[1]) * x + terms[2]) * x + terms[3]
    return (((upper * x + terms[4]) * x + terms[5]) * x + terms[6]) * x + terms[7]


@helper
def normal(generator: Array) -> float:
    coarse = int(2.0**27 * uniform(generator))
    chance = (coarse + uniform(generator)) * 2.0**-27
    centred = chance - 0.5
    if abs(centred) <= 0.425:
        x = 0.180625 - centred * centred
        return centred * _polynomial(_CENTRE[0], x) / _polynomial(_CENTRE[1], x)
    distance = math.sqrt(-math.log(min(chance, 1 - chance)))
    ratio, x = (_NEAR_TAIL, distance - 1.6) if distance <= 5 else (_FAR_TAIL, distance - 5)
    return math.copysign(_polynomial(ratio[0], x) / _polynomial(ratio[1], x), centred)


@helper
def exponential(generator: Array) -> float:
    """Ahrens & Dieter (1972), algorithm SA."""
    whole_part, fraction = 0.0, 2 * uniform(generator)
    while fraction <= 1:
        whole_part += _LN2
        fraction *= 2
    fraction -= 1
    if fraction <= _LN2:
        return whole_part + fraction
    least, term = uniform(generator), 0
    while fraction > _LN2_SERIES[term]:
        least = min(least, uniform(generator))
        term += 1
    return whole_part + least * _LN2


@helper
def truncated_normal(generator: Array, lowest: float) -> float:
    """By plain rejection below the mean, and by Robert (1995) above it. A NaN bound ends the loops at once."""
    if lowest < 0:
        while True:
            candidate = normal(generator)
            if candidate >= lowest:
                return candidate
    rate = (lowest + math.sqrt(lowest * lowest + 4)) / 2
    while True:
        candidate = lowest + exponential(generator) / rate
        if not uniform(generator) > math.exp(-((candidate - rate) ** 2) / 2) or math.isinf(rate):
            return candidate


@helper
def gamma(generator: Array, shape: float, scale: float) -> float:
    """Ahrens & Dieter (1982), algorithm GD. The scale enters where it gives R's last bit."""
    if shape < 1:
        return scale * _gamma_of_small_shape(generator, shape)
    root = math.sqrt(shape - 0.5)
    deviate = normal(generator)
    if deviate < 0:
        chance = uniform(generator)
        squeezed = (5.656854 - 12 * root) * chance <= deviate * deviate * deviate
        if not (squeezed or (root + deviate / 2 > 0 and math.log(1 - chance) <= _log_quotient(shape, deviate))):
            deviate = _deviate_from_laplace_hat(generator, shape)
            return scale * (root + deviate / 2) * (root + deviate / 2)
    return scale * ((root + deviate / 2) * (root + deviate / 2))


@helper
def _log_quotient(shape: float, deviate: float) -> float:
    root = math.sqrt(shape - 0.5)
    relative = deviate / (2 * root)
    at_zero = _polynomial(_QUOTIENT_BY_SHAPE, 1 / shape)
    if abs(relative) <= 0.25:
        return at_zero + deviate * deviate / 2 * _polynomial(_QUOTIENT_BY_DEVIATE, relative)
    return at_zero - root * deviate + deviate * deviate / 4 + 2 * (shape - 0.5) * math.log(1 + relative)


@helper
def _deviate_from_laplace_hat(generator: Array, shape: float) -> float:
    square = shape - 0.5
    root = math.sqrt(square)
    if shape <= 3.686:
        centre, width, height = 0.463 + root + 0.178 * square, 1.235, 0.195 / root - 0.079 + 0.16 * root
    elif shape <= 13.022:
        centre, width, height = 1.654 + 0.0076 * square, 1.68 / root + 0.275, 0.062 / root + 0.024
    else:
        centre, width, height = 1.77, 0.75, 0.1515 / root
    while True:
        distance = exponential(generator)
        signed = 2 * uniform(generator) - 1
        deviate = centre + math.copysign(width * distance, signed)
        if deviate >= -0.71874483771719:
            excess = math.expm1(_log_quotient(shape, deviate))
            if excess > 0 and height * abs(signed) <= excess * math.exp(distance - deviate * deviate / 2):
                return deviate


@helper
def _gamma_of_small_shape(generator: Array, shape: float) -> float:
    """Ahrens & Dieter (1974), algorithm GS."""
    envelope = 1 + math.exp(-1) * shape
    while True:
        area = envelope * uniform(generator)
        candidate = math.exp(math.log(area) / shape) if area < 1 else -math.log((envelope - area) / shape)
        if exponential(generator) >= (candidate if area < 1 else (1 - shape) * math.log(candidate)):
            return candidate
