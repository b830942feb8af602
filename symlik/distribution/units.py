"""Take location and scale out of a family, so that rows which differ only in them share one set of integrals."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from symlik.contract import FamilyCode


@dataclass(frozen=True)
class Standard:
    """Y is shift + scale * Z, where Z has these known values and predictors.

    `slopes` are the derivatives of Z's predictors in Y's, at a fixed shift and scale.
    """

    values: list[np.ndarray]
    shift: Any
    scale: Any
    slopes: list[Any]

    def reduce(self, y: np.ndarray) -> np.ndarray:
        """Z for a value of Y."""
        return y if self._same else np.asarray((y - self.shift) / self.scale)

    def restore(self, z: np.ndarray) -> np.ndarray:
        """Y for a value of Z."""
        return z if self._same else self.shift + self.scale * z

    def shape_with(self, argument: np.ndarray) -> tuple[int, ...]:
        """The shape of a result for Y."""
        return np.broadcast(argument, self.shift, self.scale, *self.values).shape

    @property
    def _same(self) -> bool:
        return isinstance(self.shift, int) and isinstance(self.scale, int)


@lru_cache(maxsize=256)
def movers(code: FamilyCode) -> dict[int, float]:
    """The predictors to which a change of origin or of unit just adds a constant, and which it alone affects.

    A location has the value 0. For a scale it is what multiplying y by e adds to the predictor.
    """
    locations = [j for j, p in enumerate(code.parameters) if p.location]
    scales = [j for j, p in enumerate(code.parameters) if (p.power or p.log_power) and not p.location]
    if code.response.discrete or len(locations) > 1 or any(code.parameters[j].link != "identity" for j in locations):
        return {}
    found = dict.fromkeys(locations, 0.0)
    if len(scales) == 1:
        scale = code.parameters[scales[0]]
        if scale.link == "log" and scale.domain.low == 0 and not scale.log_power:
            found[scales[0]] = scale.power
        elif scale.link == "identity" and not scale.power:
            found[scales[0]] = scale.log_power
    return found


def standardise(code: FamilyCode, values: list[np.ndarray]) -> Standard:
    """Move a location to zero, where float64 is finest, and a scale that varies to one."""
    values, known, powers = list(values), len(code.known), movers(code)
    shift: Any = 0
    scale: Any = 1
    for j, power in powers.items():
        eta = values[known + j]
        if not power:
            shift, values[known + j] = eta, np.asarray(eta * 0) if np.isnan(eta).any() else np.zeros(())
        elif eta.size > 1 and np.abs(eta).max() < 300 * abs(power):
            scale, values[known + j] = np.exp(eta / power), np.zeros(())
    return Standard(values, shift, scale, [1 / scale if powers.get(j) == 0 else 1 for j in range(len(values) - known)])
