"""Write symlik/numerics/coefficients.py: python scripts/coefficients.py

Each table interpolates a function at Chebyshev nodes in 60-digit arithmetic, and is cut to the lowest degree at which
the dropped Chebyshev coefficients sum to less than the stated relative tolerance.
"""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mpmath import mp

mp.dps = 60
NODES = 64
TARGET = Path(__file__).parents[1] / "symlik" / "numerics" / "coefficients.py"
Function = Callable[[Any], Any]


def interpolate(function: Function, low: Any, high: Any, tolerance: float) -> list[float]:
    """Monomial coefficients, from the constant up, of a near-minimax polynomial on [low, high]."""
    middle, radius = (mp.mpf(high) + low) / 2, (mp.mpf(high) - low) / 2
    angles = [mp.pi * (j + 0.5) / NODES for j in range(NODES)]
    values = [function(middle + radius * mp.cos(angle)) for angle in angles]
    series = [2 * mp.fdot(values, [mp.cos(k * angle) for angle in angles]) / NODES for k in range(NODES)]
    series[0] /= 2
    allowed = tolerance * min(map(abs, values))
    length = next(n for n in range(NODES - 4) if mp.fsum(series[n:], absolute=True) < allowed)

    total = [mp.zero] * length
    previous, current = [mp.zero] * length, [mp.one] + [mp.zero] * (length - 1)
    for k, weight in enumerate(series[:length]):
        total = [t + weight * c for t, c in zip(total, current, strict=True)]
        scaled = [(below - middle * c) / radius for below, c in zip([0, *current[:-1]], current, strict=True)]
        previous, current = current, [(2 if k else 1) * s - p for s, p in zip(scaled, previous, strict=True)]
    return [float(t) for t in total]


def of_root(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def atanh_rest(s: Any) -> Any:
    return 2 * (mp.atanh(s) - s) / s**3


def stirling(order: int) -> Function:
    def scaled(v: Any) -> Any:
        x = 1 / (v + 0.25) - 1
        value = mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2
        slope = x * (mp.psi(0, x) - mp.log(x)) + 0.5
        return (value, slope, slope + x**2 * mp.psi(1, x) - x - 0.5)[order] * (x + 1)

    return scaled


def mills_fraction(v: Any) -> Any:
    t = 5 / (v + 0.5) - 5
    hazard = mp.npdf(t) / mp.ncdf(-t)
    return (1 / (hazard - t) - t) * (t + 5)


def quantile_ratio(w: Any) -> Any:
    width = mp.sqrt(-mp.expm1(-w))
    log_tail = -w - mp.log(2 * (1 + width))
    return mp.findroot(lambda z: mp.log(mp.ncdf(-z)) - log_tail, mp.sqrt(1.7 * w)) / width


def quantile_tail(centre: float) -> Function:
    return lambda v: quantile_ratio(mp.exp(v + centre)) / mp.exp((v + centre) / 2)


HALF_LOG_2, EIGHTH_TURN = mp.log(2) / 2, mp.pi / 4 + 0.01
TABLES: dict[str, tuple[str, Function, Any, Any, float]] = {
    "EXP": ("(exp(r) - 1 - r)/r^2", lambda r: (mp.expm1(r) - r) / r**2, -HALF_LOG_2, HALF_LOG_2, 3e-16),
    "LOG": ("2 (atanh(s) - s)/s^3 in s^2", of_root(atanh_rest), 0, (3 - mp.sqrt(8)) ** 2, 6e-16),
    "SOFTPLUS": ("2 (atanh(s) - s)/s^3 in s^2", of_root(atanh_rest), 0, mp.one / 9, 5e-15),
    "SIN": ("(sin(r) - r)/r^3 in r^2", of_root(lambda r: (mp.sin(r) - r) / r**3), 0, EIGHTH_TURN**2, 3e-16),
    "COS": ("(1 - cos(r))/r^2 in r^2", of_root(lambda r: (1 - mp.cos(r)) / r**2), 0, EIGHTH_TURN**2, 1e-16),
    "ATAN": ("(atan(r) - r)/r^3 in r^2", of_root(lambda r: (mp.atan(r) - r) / r**3), 0, 3 - mp.sqrt(8), 1e-15),
    "ERF": ("erf(x)/x in x^2", of_root(lambda x: mp.erf(x) / x), 0, 1, 1e-16),
    "STIRLING": ("(x + 1) S(x) in 1/(x + 1) - 1/4, S being Stirling's remainder", stirling(0), -0.25, 0.25, 1e-15),
    "STIRLING_SLOPE": ("the same of dS/dlog(x)", stirling(1), -0.25, 0.25, 2e-15),
    "STIRLING_CURVE": ("the same of S's second derivative in log(x)", stirling(2), -0.25, 0.25, 4e-15),
    "MILLS": ("(t + 5) 2/(t + 3/(t + 4/(t + ...))) in 5/(t + 5) - 1/2", mills_fraction, -0.5, 0.5, 2e-16),
    "QUANTILE": ("z/(2p - 1) in w - 3, with w = -log(4p(1 - p))", lambda v: quantile_ratio(v + 3), -3, 3, 2e-16),
    "QUANTILE_TAIL": ("z/((2p - 1) sqrt(w)) in log(w) - 2.75", quantile_tail(2.75), -1, 1, 2e-16),
    "QUANTILE_FAR": ("the same in log(w) - 5.25", quantile_tail(5.25), -1.5, 1.5, 2e-16),
}


def main() -> None:
    lines = [
        '"""Polynomials, from the constant term up. Written by scripts/coefficients.py, which gives the method."""'
    ]
    lines += ["", "# fmt: off"]
    for name, (meaning, function, low, high, tolerance) in TABLES.items():
        numbers = " ".join(f"{c!r}," for c in interpolate(function, low, high, tolerance))
        lines += [f"# {meaning}, on [{float(low):.4g}, {float(high):.4g}]", f"{name} = ("]
        lines += [*textwrap.wrap(numbers, 120, initial_indent="    ", subsequent_indent="    "), ")"]
    TARGET.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
