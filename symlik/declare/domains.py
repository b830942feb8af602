"""The sets that responses and parameters live in."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_args

from symlik.errors import DeclarationError


@dataclass(frozen=True)
class Interval:
    """The numbers between `low` and `high`; a response may equal a finite end only if it is `closed`.

    >>> Correlation = Annotated[float, Interval(-1, 1)]
    """

    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    discrete: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", float(self.low))
        object.__setattr__(self, "high", float(self.high))
        if not self.low < self.high:
            raise DeclarationError(f"An interval needs low < high, but got {self.low} and {self.high}.")
        if self.discrete:
            object.__setattr__(self, "closed", True)

    def __str__(self) -> str:
        if self.discrete:
            if self.high == self.low + 1:
                return f"{self.low:g} or {self.high:g}"
            return f"the whole numbers from {self.low:g}" + (f" to {self.high:g}" if self.high < math.inf else "")
        left = "[" if self.closed and self.low > -math.inf else "("
        right = "]" if self.closed and self.high < math.inf else ")"
        return f"{left}{self.low:g}, {self.high:g}{right}"


_T = TypeVar("_T")
_KNOWN = "known"

Real = Annotated[Any, Interval()]
Positive = Annotated[Any, Interval(0)]
NonNegative = Annotated[Any, Interval(0, closed=True)]
Unit = Annotated[Any, Interval(0, 1)]
Angle = Annotated[Any, Interval(-math.pi, math.pi, closed=True)]
Count = Annotated[Any, Interval(0, discrete=True)]
Binary = Annotated[Any, Interval(0, 1, discrete=True)]
Known = Annotated[_T, _KNOWN]


def interval_of(annotation: object) -> Interval:
    """The interval that a domain such as `Positive` stands for."""
    for part in (annotation, *get_args(annotation)):
        if isinstance(part, Interval):
            return part
    raise DeclarationError(
        f"{annotation!r} is not a domain. Use one such as sl.Real, sl.Positive or sl.Interval(0, 2)."
    )


def is_known(annotation: object) -> bool:
    """Whether the annotation is `Known[...]`."""
    return _KNOWN in get_args(annotation)
