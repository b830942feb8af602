"""Take location and scale out of a family, so that rows which differ only in them share one set of integrals."""

from dataclasses import dataclass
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


def standardise(code: FamilyCode, values: list[np.ndarray]) -> Standard:
    """Move a sole location to zero, where float64 is finest, and give a sole scale that varies one value."""
    values, known, parameters = list(values), len(code.known), code.parameters
    locations = [j for j, p in enumerate(parameters) if p.location]
    scales = [j for j, p in enumerate(parameters) if (p.power or p.log_power) and not p.location]
    shift: Any = 0
    scale: Any = 1
    slopes: list[Any] = [1] * len(parameters)
    if code.response.discrete or len(locations) > 1 or any(parameters[j].link != "identity" for j in locations):
        return Standard(values, shift, scale, slopes)
    for j in locations:
        shift, values[known + j] = values[known + j], np.zeros(())
        if np.isnan(shift).any():
            values[known + j] = shift * 0
    if len(scales) == 1 and values[known + scales[0]].size > 1:
        j, eta = scales[0], values[known + scales[0]]
        parameter = parameters[j]
        # Under these links, a change of scale adds a constant to the predictor.
        power = {"log": parameter.power, "identity": parameter.log_power}.get(parameter.link, 0)
        pure = not (parameter.power and parameter.log_power) and parameter.domain.low in (0, -np.inf)
        if power and pure and np.abs(eta).max() < 300 * abs(power):
            scale, values[known + j] = np.exp(eta / power), np.zeros(())
            for other in locations:
                slopes[other] = 1 / scale
    return Standard(values, shift, scale, slopes)
