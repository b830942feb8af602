"""What a generated module holds: all that the fitting wing knows of a family or a curve.

Below, `data` is the response and then the known values; `eta` is the k predictors, each on its link's scale; a
`triangle` is the k(k + 1)/2 entries (0,0), (1,0), (1,1), (2,0) ... of a symmetric matrix; and `terms` are a value,
its k first derivatives in eta and the triangle of its second derivatives.
"""

from dataclasses import dataclass

from symlik.declare.domains import Interval
from symlik.numerics.kernel import Kernel
from symlik.numerics.modules import reduced

VERSION = 1


def require_version(version: int, command: str) -> None:
    """Refuse a module that was generated for another contract."""
    if version != VERSION:
        raise ImportError(f"This module is for symlik's contract {version}, not {VERSION}. Regenerate it: {command}")


@dataclass(frozen=True)
class Parameter:
    """A parameter or a curve's coefficient, with what automatic starts need to know of it."""

    name: str
    domain: Interval
    link: str
    # The predictors that map into the domain: less than the whole line for a probability under the log link, say.
    predictors: Interval = Interval()  # noqa: RUF009
    # Where y -> a + b*y keeps the family, the parameter becomes b**power * theta + log_power * log(b) + location * a.
    location: bool = False
    power: float = 0
    log_power: float = 0
    # The period of the density in this parameter, or 0.
    period: float = 0
    # The share of the sorted sample that its start comes from: a mixture's components get different ones.
    part: tuple[float, float] = (0, 1)
    # A declared start, on the natural scale.
    start: float | None = None


@dataclass(frozen=True, eq=False)
class Code:
    """Kernels that families and curves both have."""

    parameters: tuple[Parameter, ...]
    link: Kernel  # theta -> eta
    inverse_link: Kernel  # eta -> k values of theta, k of its first derivative in eta, k of its second

    def __reduce__(self) -> tuple[object, ...]:
        return reduced(self.link.function.__module__)


@dataclass(frozen=True, eq=False)
class FamilyCode(Code):
    """A family under one choice of links."""

    name: str
    description: str
    declaration: str  # the text from which the deriving wing rebuilds the declaration
    response: Interval
    known: dict[str, Interval]

    # data, eta -> the nll. It is inf outside the support, and for predictors that map outside their domain.
    nll: Kernel
    # data, eta -> terms of the nll less `constant`, with inf likewise. The caller has checked the data's domains.
    density: Kernel
    # data -> the part of the nll that is free of parameters; inf where no parameter makes the data possible.
    constant: Kernel

    # known, eta -> the support's lower and upper end (both attained, if discrete). None if it is `response`.
    support: Kernel | None = None
    # known, eta -> the values of y, besides those ends, where the density jumps, has a kink or a special mass.
    breaks: Kernel | None = None
    # The values of a continuous response at which exp(-nll) is a probability, not a density. They are among `breaks`.
    masses: tuple[float, ...] = ()

    # Closed forms. Where one is None, or gives NaN because it does not hold or would cancel, quadrature takes over.
    information: Kernel | None = None  # known, eta -> the triangle of the expected information in eta
    lower_tail: Kernel | None = None  # data, eta -> terms of -log P(Y <= y), for y inside the support
    upper_tail: Kernel | None = None  # data, eta -> terms of -log P(Y > y), for y inside the support
    probabilities: Kernel | None = None  # data, eta -> P(Y <= y), P(Y > y), for y inside the support
    quantile: Kernel | None = None  # q, known, eta -> the quantile
    moments: Kernel | None = None  # known, eta -> mean, variance

    # Where the nll is linear in statistics of the data, one pass fits a sample.
    statistics: Kernel | None = None  # data -> m statistics, then `constant` as `summarised` needs it
    # m means, eta -> terms of the mean nll less that constant, then the summed magnitudes of its addends
    summarised: Kernel | None = None
    estimates: Kernel | None = None  # m means -> the estimates of theta; NaN where there is no closed form


@dataclass(frozen=True, eq=False)
class CurveCode(Code):
    """A nonlinear predictor. Its `parameters` are the coefficients, each under its domain's default link."""

    text: str
    columns: tuple[str, ...]
    linear: tuple[int, ...]  # coefficients in which the curve is jointly linear
    pairs: tuple[tuple[int, int], ...]  # (j, l), j >= l: the second derivatives that are not zero
    curve: Kernel  # columns, eta -> the value, its first derivatives, and its second derivatives in `pairs`
