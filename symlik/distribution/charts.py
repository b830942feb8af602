"""The change of variable along a leg: a path from an origin towards a pole, which is a break or an end of the support.

The coordinate u runs from 0 at the origin to infinity at the pole. It is the logit of y's place between the pole and a
point `behind` the origin, so y is linear in u at first, and a power law at the pole (finite or not) is exponential.
"""

import math

from symlik.numerics.elementary import exp, expm1, log, log1p, select
from symlik.numerics.jit import inlined


@inlined
def place(origin: float, behind: float, pole: float, u: float) -> tuple[float, float, float]:
    """y, the log of |dy/du|, and the log of y's distance from a finite pole (else from the point behind)."""
    ahead = abs(pole - origin)
    direction = select(pole > origin, 1.0, -1.0)
    decay = exp(-u)
    divisor = decay / behind + 1 / ahead
    offset = -expm1(-u) / divisor
    remaining = decay * (1 + ahead / behind) / divisor
    y = select(remaining < offset, pole - direction * remaining, origin + direction * offset)
    finite = ahead < math.inf
    # These logs hold on where y has overflowed or merged with the pole.
    log_rate = log(1 / behind + 1 / ahead)
    log_divisor = select(finite, log(divisor), log_rate - u)
    log_jacobian = select(finite, log_rate - u - 2 * log_divisor, u - log_rate)
    return y, log_jacobian, select(finite, log_rate + log(ahead) - u - log_divisor, log_jacobian)


@inlined
def coordinate(origin: float, behind: float, pole: float, y: float) -> float:
    """The u at which `place` gives y."""
    ahead = abs(pole - origin)
    stretch = select(ahead < math.inf, (ahead + behind) / abs(pole - y), 1.0)
    return log1p(abs(y - origin) / behind * stretch)
