"""The pieces into which log-gamma terms are split so that large arguments do not cancel."""

import sympy as sp
from sympy import Expr, S, exp, log, pi

from symlik.derive.stable_functions import (
    Differential,
    Log1p,
    OnLogScale,
    Primitive,
    Ratio,
    Times,
    antilog,
    relative,
)


class LogGamma(Primitive):
    """log(gamma(x)) for x > 0."""

    compiled = "special.loggamma_positive"
    definition = staticmethod(sp.loggamma)
    slope = staticmethod(lambda x: Digamma(x))


class Digamma(Primitive):
    compiled = "special.digamma_positive"
    definition = staticmethod(lambda x: sp.polygamma(0, x))
    slope = staticmethod(lambda x: Trigamma(x))


class Trigamma(Primitive):
    compiled = "special.trigamma_positive"
    definition = staticmethod(lambda x: sp.polygamma(1, x))
    slope = staticmethod(lambda x: sp.polygamma(2, x))


class Stirling(OnLogScale):
    """The remainder of Stirling's formula for log(gamma(x))."""

    compiled = "special.stirling"
    definition = staticmethod(lambda x: sp.loggamma(x) - (x - S.Half) * log(x) + x - log(2 * pi) / 2)
    slope = staticmethod(lambda x: StirlingSlope(x))


class StirlingSlope(OnLogScale):
    compiled = "special.stirling_slope"
    definition = staticmethod(lambda x: x * (sp.polygamma(0, x) - log(x)) + S.Half)
    slope = staticmethod(lambda x: StirlingCurve(x))


class StirlingCurve(Primitive):
    compiled = "special.stirling_curve"
    definition = staticmethod(lambda x: x * (sp.polygamma(0, x) - log(x) + x * sp.polygamma(1, x) - 1))


class StirlingAboveOne(Stirling):
    """The same for x >= 1, where it is cheaper."""

    compiled = "special.stirling_above_one"
    slope = staticmethod(lambda x: StirlingSlopeAboveOne(x))


class StirlingSlopeAboveOne(StirlingSlope):
    compiled = "special.stirling_slope_above_one"
    slope = staticmethod(lambda x: StirlingCurveAboveOne(x))


class StirlingCurveAboveOne(StirlingCurve):
    compiled = "special.stirling_curve_above_one"


class FactorialRest(Primitive):
    """log(n!) - n log(n) + n."""

    compiled = "special.factorial_rest"
    definition = staticmethod(lambda n: sp.loggamma(n + 1) - Times(n, log(n)) + n)
    slope = staticmethod(lambda n: Digamma(n + 1) - log(n))


class CountDeviance(Primitive):
    """n log(n/m) - n + m, for a count n that is data, given the mean m and its logarithm."""

    definition = staticmethod(lambda n, mean, log_mean: Times(n, log(n) - log_mean) - n + mean)

    def derivative(self, d: Differential) -> Expr:
        n, mean, log_mean = self.args
        # Under a plain logarithm the mean can be 0, and with it the count.
        by_mean = d(mean) - Times(n, d(log_mean)) if log_mean.has(log) else (mean - n) * d(log_mean)
        return by_mean + Times(d(n), log(n) - log_mean)


class SplitDeviance(Primitive):
    """a log(a/(np)) + b log(b/(nq)), where n = a + b and p + q = 1, given a, b, log(p) and log(q)."""

    definition = staticmethod(
        lambda a, b, log_p, log_q: -Times(a, LogFitted(a, b, log_p, log_q)) - Times(b, LogFitted(b, a, log_q, log_p))
    )

    def derivative(self, d: Differential) -> Expr:
        a, b, log_p, log_q = self.args
        for side in ((a, b, log_p, log_q), (b, a, log_q, log_p)):
            count, other, log_share, _ = side
            odds = -log_share
            if d(other) == 0 and d(count) != 0 and isinstance(odds, Log1p) and d(count * odds.args[0]) == 0:
                # The mean of the other side stays as it is, and the first-order terms below cancel.
                return d(count) * FittedGap(*side)
        counts = d(a) * LogFitted(a, b, log_p, log_q) + d(b) * LogFitted(b, a, log_q, log_p)
        return -counts - Times(a, d(log_p)) - Times(b, d(log_q))


class LogFitted(Primitive):
    """log(np/a), in the terms of SplitDeviance."""

    definition = staticmethod(lambda a, b, log_p, log_q: log(a + b) + log_p - log(a))

    def derivative(self, d: Differential) -> Expr:
        a, b, log_p, _ = self.args
        return d(log_p) + Ratio(d(b) - b * relative(d, a), a + b)


class FittedGap(Primitive):
    """exp(t) - 1 - t, where t is LogFitted."""

    definition = staticmethod(lambda *side: exp(LogFitted(*side)) - 1 - LogFitted(*side))

    def derivative(self, d: Differential) -> Expr:
        a, b, log_p, log_q = self.args
        return Ratio(b * antilog(log_p) - a * antilog(log_q), a) * d(LogFitted(*self.args))
