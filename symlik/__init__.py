"""Write a density once; get a fast maximum-likelihood fitter with exact derivatives.

>>> import symlik as sl
>>> sl.fit("exponential", [1.0, 2.0, 3.0]).params.round(3).to_dict()
{'rate': 0.5}
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symlik.batching import Fits, fit_many
    from symlik.comparing import compare, lr_test
    from symlik.declare.domains import Angle, Binary, Count, Interval, Known, NonNegative, Positive, Real, Unit
    from symlik.declare.links import Link
    from symlik.declare.predictors import Coef, Curve, Fixed
    from symlik.declaring import family, hurdle, mixture, shifted, truncated, zero_inflated
    from symlik.errors import BoundaryWarning, DataError, DeclarationError, FitError
    from symlik.families import Family
    from symlik.fitting import fit
    from symlik.result import Fit

__version__ = "0.1.0"

# Names load on first use, so that fitting never pays for SymPy nor `--help` for Numba.
_HOMES = {
    "errors": ("BoundaryWarning", "DataError", "DeclarationError", "FitError"),
    "batching": ("Fits", "fit_many"),
    "comparing": ("compare", "lr_test"),
    "declare.domains": ("Angle", "Binary", "Count", "Interval", "Known", "NonNegative", "Positive", "Real", "Unit"),
    "declare.links": ("Link",),
    "declare.predictors": ("Coef", "Curve", "Fixed"),
    "declaring": ("family", "hurdle", "mixture", "shifted", "truncated", "zero_inflated"),
    "families": ("Family",),
    "fitting": ("fit",),
    "result": ("Fit",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'symlik' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"symlik.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
