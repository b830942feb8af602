"""What can stand for a parameter in a fit, besides numbers, formulas and designs."""

from dataclasses import dataclass
from typing import Any

from symlik.declare.domains import Real


@dataclass(frozen=True, eq=False)
class Fixed:
    """A parameter that is known for each row, on its natural scale: a column's name or an array.

    >>> sigma = Fixed("measurement_error")
    """

    values: Any


@dataclass(frozen=True)
class Coef:
    """A curve's coefficient with its start, one value for each level of `by`, and kept inside `domain`.

    >>> from symlik import Positive
    >>> k = Coef(1, by="drug", domain=Positive)
    """

    start: float
    by: str | None = None
    domain: Any = Real


@dataclass(frozen=True, init=False)
class Curve:
    """A nonlinear predictor. Keywords are its coefficients and their starts; other names are columns.

    >>> mu = Curve("Vm*conc/(K+conc)", Vm=200, K=0.1)
    """

    text: str
    coefficients: dict[str, Coef]

    def __init__(self, text: str, /, **coefficients: float | Coef) -> None:
        object.__setattr__(self, "text", text)
        wrapped = {name: value if isinstance(value, Coef) else Coef(value) for name, value in coefficients.items()}
        object.__setattr__(self, "coefficients", wrapped)
