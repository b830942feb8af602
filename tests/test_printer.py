"""Printed kernels compute their expressions, share their work and let constant parameters leave the loop."""

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from symlik.emit.printer import DATA, FIRST, LATER, KernelSpec, printed, variables

y, a, b = sympy.symbols("y a b", real=True)
AT = {y: 0.73, a: -1.21, b: 1.87}
LEVELS = {y: DATA, a: FIRST, b: LATER}
NAMES = {"select": np.where, "absolute": abs, "sin": np.sin, "sqrt": np.sqrt, "nan": np.nan, "inf": np.inf}


def compound(parts):
    pairs = st.tuples(parts, parts)
    return st.one_of(
        pairs.map(lambda p: p[0] + p[1]),
        pairs.map(lambda p: p[0] - p[1]),
        pairs.map(lambda p: p[0] * p[1]),
        pairs.map(lambda p: p[0] / (p[1] - sympy.Rational(1, 7))),
        pairs.map(lambda p: sympy.Piecewise((p[0], (y < b) & ~(a > y) | (a > 0)), (p[1], True))),
        st.tuples(parts, st.sampled_from([-3, -1, 2, 5])).map(lambda p: (p[0] - a) ** p[1]),
        parts.map(lambda x: sympy.sin(x) / sympy.sqrt(2 + x**2)),
    )


expressions = st.recursive(st.sampled_from([y, a, b, sympy.S(-3), sympy.pi]), compound, max_leaves=7)


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(st.lists(expressions, min_size=1, max_size=3))
def test_printed_lines_compute_their_expressions(exprs):
    expected = [expr.evalf(30, subs=AT) for expr in exprs]
    assume(all(value.is_real for value in expected))
    kernel = printed(KernelSpec("k", "", LEVELS, {str(row): expr for row, expr in enumerate(exprs)}))
    scope = NAMES | {symbol.name: np.float64(value) for symbol, value in AT.items()}
    for name, value in kernel.shared:
        scope[name] = eval(value, scope)
    assert [eval(value, scope) for _, value in kernel.outputs] == pytest.approx(list(map(float, expected)), 1e-9, 1e-9)


def test_what_varies_least_is_multiplied_first():
    kernel = printed(KernelSpec("k", "", LEVELS, {"value": 2 * y * a / b}))
    assert kernel.outputs == [("value", "2.0 / b * a * y")]


def test_a_negated_difference_is_not_computed_again():
    kernel = printed(KernelSpec("k", "", LEVELS, {"one": (y - a) * b, "other": (a - y) ** 3}))
    assert sum(value.count(" - ") for _, value in kernel.shared + kernel.outputs) == 1


def test_variables_collide_with_nothing():
    names = variables(["exp", "exp_", "t0", "i", "eta[mu]", "eta_mu", "θ", "φ", "class", "[1 x]"])
    assert len(set(names)) == len(names)
    assert all(name.isidentifier() and name not in ("exp", "t0", "i", "class") for name in names)
