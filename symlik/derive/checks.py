"""What a declaration must meet before anything is derived from it."""

import contextlib
import keyword
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sympy

from symlik import limits
from symlik.declare.domains import Interval
from symlik.derive.declaration import Declaration
from symlik.derive.evaluation import Point, evaluate
from symlik.derive.mass import Density, Mass, mass, spoilt
from symlik.derive.reading import require_bounded
from symlik.errors import DeclarationError, listed

# Parameters and known values are passed by keyword, beside these options of `fit`, `fit_many` and `sample`.
_OF_ROWS = ("data", "response", "offset", "freq_weights", "weights", "censored", "event", "upper", "entry")
RESERVED = (*_OF_ROWS, "family", "links", "start", "by", "rng")

_TOLERANCE = 1e-6
_ENOUGH, _MOST = 6, 40  # parameter points at which the mass is to be 1, and points to try


def check_form(declaration: Declaration) -> None:
    """The checks that need no numbers."""
    name, parameters = declaration.name, declaration.parameters
    if not parameters:
        raise DeclarationError(f"{name} has no parameter to estimate. Its arguments after the response are those.")
    if len(parameters) > limits.PARAMETERS:
        raise DeclarationError(f"{name} has {len(parameters)} parameters; the limit is {limits.PARAMETERS}.")
    require_bounded(declaration.density, f"The density of {name}")
    names = [each.name for each in declaration.domains]
    for each in names:
        if not each.isidentifier() or keyword.iskeyword(each) or names.count(each) > 1:
            raise DeclarationError(f"{each!r} cannot name an argument of {name}: it must be a distinct identifier.")
        if each in RESERVED and each != names[0]:
            raise DeclarationError(
                f"The name {each!r} is reserved for an option of fit or sample. Rename it in {name}."
            )
    for theta, domain in parameters.items():
        if domain.discrete:
            raise DeclarationError(
                f"{theta} takes whole numbers, so the likelihood has no derivative in it. "
                "If it comes with the data, declare it as sl.Known[sl.Count]."
            )
        if not declaration.density.has(theta):
            raise DeclarationError(f"{theta} cannot be identified: the density of {name} does not depend on it.")


def check_numbers(declaration: Declaration) -> None:
    """Check the mass, regularity, identifiability and any declared cdf, at generic values of the parameters."""
    density = Density(declaration)
    _require_fixed_counts(density)
    sound = _require_unit_mass(density)
    with np.errstate(all="ignore"):
        _require_vanishing_ends(density, sound)
        _require_smooth_breaks(density, sound)
        _require_identified(density, sound)
        if declaration.cdf is not None:
            _require_matching_cdf(density, sound)


def with_point_masses(declaration: Declaration) -> Declaration:
    """Read a continuous density's branches for Eq(y, number) as probabilities, if only that makes its mass 1."""
    equations = (each for each in declaration.density.atoms(sympy.Eq) if declaration.y in each.args)
    response = declaration.response
    numbers = {float(side) for each in equations for side in each.args if side.is_number}
    places = sorted(at for at in numbers if response.low <= at <= response.high)
    if response.discrete or not places:
        return declaration
    closed = response.closed or bool({response.low, response.high} & numbers)
    for reading in (declaration, replace(declaration, masses=tuple(places), response=replace(response, closed=closed))):
        with contextlib.suppress(DeclarationError):
            _require_unit_mass(Density(reading))
            return reading
    return declaration


def _points(declaration: Declaration) -> Iterator[Point]:
    """Moderate values first, with both signs and shapes on both sides of 1, then ever wider ones."""
    rng = np.random.default_rng(0)
    domains, k = declaration.parameters | declaration.known, len(declaration.parameters)

    def drawn(domain: Interval, index: int) -> float:
        spread = 1 + max(0, index - _ENOUGH) / 6
        if domain.discrete:  # enough trials to identify a mixture of binomials
            return min(max(domain.low, 0) + 2 * k + round(rng.uniform(3, 9 * spread)), domain.high)
        if math.isfinite(domain.high - domain.low):
            return domain.low + (domain.high - domain.low) * rng.uniform(0.25 / spread, 1 - 0.25 / spread)
        if domain == Interval():
            return (rng.choice([-1, 1]) if index > 1 else (-1) ** index) * rng.uniform(0.1, 0.6) * spread**2
        size = rng.uniform(2.5, 4.5) if index < 2 else math.exp(0.4 + spread * rng.uniform(-0.9, 0.9))
        return domain.low + size if math.isfinite(domain.low) else domain.high - size

    for index in range(_MOST):
        yield {each: float(drawn(domain, index)) for each, domain in domains.items()}


def _described(point: Point) -> str:
    return ", ".join(f"{each} = {value:.4g}" for each, value in point.items())


def _require_unit_mass(density: Density) -> list[Mass]:
    """The rules at points where the mass is 1. A point at which the formula is no density at all is passed over."""
    declaration = density.declaration
    verb = "sum" if declaration.response.discrete else "integrate"
    opening = f"The density of {declaration.name} does not {verb} to 1 over {declaration.response}"
    sound, unsettled = [], []
    for point in _points(declaration):
        found = mass(density, point)
        error = abs(found.total - 1)
        if error <= _TOLERANCE + found.doubt and found.doubt < 100 * _TOLERANCE:
            sound.append(found)
        elif found.total > 0 and error > _TOLERANCE + 100 * found.doubt:
            if spoilt(density, found):
                continue
            advice = (
                "It does at other values, so narrow the domains." if sound else "Check its constant and the domains."
            )
            raise DeclarationError(f"{opening}: its mass is {found.total:.7g} at {_described(point)}. {advice}")
        elif found.total > 0:
            unsettled.append(found)
        if len(sound) == _ENOUGH:
            break
    if sound:
        return sound
    # A tail as heavy as the log-Cauchy's keeps some of its mass beyond the reach of any rule.
    rough = [each for each in unsettled if abs(each.total - 1) < 10 * each.doubt < 0.2]
    if len(rough) > _MOST / 2:
        return rough[:_ENOUGH]
    if unsettled:
        found = unsettled[0]
        raise DeclarationError(f"{opening}: its mass is {found.total:.7g} and unsettled at {_described(found.point)}.")
    raise DeclarationError(
        f"{opening}: wherever tried, it has no mass, or is negative or not real for some {declaration.y}. "
        "Where the support is narrower than the domain, say so: Piecewise((f, y > loc), (0, True))."
    )


def _movers(expr: sympy.Expr, density: Density, point: Point) -> list[sympy.Symbol]:
    """The parameters that move a value."""
    here = evaluate(expr, point)
    moves = [
        each for each in density.declaration.parameters if evaluate(expr, {**point, each: point[each] * 1.001}) != here
    ]
    return moves if np.isfinite(here) else []


def _require_fixed_counts(density: Density) -> None:
    declaration = density.declaration
    moving = [each for each in declaration.parameters if any(at.has(each) for at in (*density.ends, *density.breaks))]
    if declaration.response.discrete and moving:
        raise _irregular(declaration, f"the counts on which a branch of it holds depend on {listed(moving)}")


def _require_vanishing_ends(density: Density, sound: list[Mass]) -> None:
    for end, inward, side in zip(density.ends, (1, -1), ("lower", "upper"), strict=True):
        moved = [(each.point, movers) for each in sound if (movers := _movers(end, density, each.point))]
        heights = [density.log(point, evaluate(end, point) + inward * np.array([1e-6, 1e-12])) for point, _ in moved]
        if moved and not any(nearer == -np.inf or nearer < near - 0.1 for near, nearer in heights):
            cause = f"the {side} end of its support depends on {listed(moved[0][1])}, and the density is not zero there"
            raise _irregular(density.declaration, cause)


def _require_smooth_breaks(density: Density, sound: list[Mass]) -> None:
    steps = np.array([1e-3, 1e-7])
    for at in density.breaks:
        faults = []
        for point in (each.point for each in sound if _movers(at, density, each.point)):
            far_left, left, right, far_right = np.exp(
                density.log(point, evaluate(at, point) + np.outer([-2, -1, 1, 2], steps))
            )
            gaps = {"jump": abs(right - left), "kink": abs(far_right - right - left + far_left) / steps}
            if left[0] + right[0] > 0:
                lasting = (kind for kind, gap in gaps.items() if gap[1] > max(gap[0] / 2, 1e-5 * (left[0] + right[0])))
                faults.append(next(lasting, None))
        if faults and all(faults):
            raise _irregular(density.declaration, f"it has a {faults[0]} at {density.declaration.y} = {at}")


def _irregular(declaration: Declaration, cause: str) -> DeclarationError:
    return DeclarationError(
        f"{declaration.name} is not a regular family: {cause}. Its likelihood is not smooth at the maximum, so "
        "Newton's method and the usual standard errors do not hold. If that place is known, declare it as sl.Known."
    )


def _require_identified(density: Density, sound: list[Mass]) -> None:
    """Refuse parameters whose scores are linearly dependent at every point."""
    thetas = list(density.declaration.parameters)
    for found in sound:
        kept, window = found.masses > 1e-14, density.declaration.window
        seen = kept & (window.low <= found.nodes) & (found.nodes <= window.high) if window else kept
        cut = bool(window) and seen.sum() > 2 * len(thetas)  # generic values may put too little in a window to judge
        kept = seen if cut else kept
        point, nodes = found.point, found.nodes[kept]
        columns = []
        for theta in thetas:
            step = 1e-5 * min(abs(point[theta]), 1)
            above, below = (density.log({**point, theta: point[theta] + side * step}, nodes) for side in (1, -1))
            score = (above - below) / 2e-5
            columns.append(score - np.nanmedian(score) if cut else score)
        scores = np.column_stack(columns) * found.masses[kept, None] ** 0.25
        scores = np.vstack([scores[np.isfinite(scores).all(axis=1)], np.zeros((len(thetas), len(thetas)))])
        _, singular, directions = np.linalg.svd(scores, full_matrices=False)
        # Central differences are good to about 1e-10.
        if singular[-1] > 1e-8 * max(singular[0], 1):
            return
    tied = [theta for theta, share in zip(thetas, directions[-1], strict=True) if abs(share) > 1e-4]
    cause = "the density does not depend on it" if len(tied) == 1 else "a change in one can be undone by the others"
    raise DeclarationError(f"In {density.declaration.name}, {listed(tied)} cannot be identified: {cause}.")


def _require_matching_cdf(density: Density, sound: list[Mass]) -> None:
    declaration = density.declaration
    for found in sound:
        shares = np.cumsum(found.masses)
        for at in found.nodes[np.searchsorted(shares, [0.2, 0.5, 0.8])]:
            expected = mass(density, found.point, up_to=float(at))
            stated = float(density.at(declaration.cdf, found.point, at))
            if not abs(stated - expected.total) <= _TOLERANCE + 100 * expected.doubt:
                raise DeclarationError(
                    f"The cdf of {declaration.name} does not match its density: at {declaration.y} = {at:.4g} and "
                    f"{_described(found.point)} it is {stated:.7g}, but the mass up to there is {expected.total:.7g}."
                )
