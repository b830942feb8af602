"""Declare a distribution that is in no catalogue, and fit it to the lengths of 62 strikes in US manufacturing.

The data are in the public domain. They come from the US Bureau of Labor Statistics, by way of J. Kennan (1985), "The
duration of contract strikes in US manufacturing", Journal of Econometrics 28, 5-28, and statsmodels' datasets.
`production` is the unanticipated part of industrial production.
"""

from pathlib import Path

import pandas as pd
from sympy import Expr, exp

import symlik as sl


@sl.family
def generalized_exponential(y: sl.Positive, scale: sl.Positive, shape: sl.Positive) -> Expr:
    return shape / scale * (1 - exp(-y / scale)) ** (shape - 1) * exp(-y / scale)


strikes = pd.read_csv(Path(__file__).resolve().parent.parent / "docs" / "examples" / "strikes.csv")
fit = generalized_exponential.fit("days ~ production", strikes)
print(fit.summary())
print("\n95% profile-likelihood intervals", fit.confint().round(2), sep="\n")
print("\nThe median length in days, in a slump and in a boom")
print(fit.predict_interval(pd.DataFrame({"production": [-0.05, 0.05]}, ["slump", "boom"]), what=0.5).round(1))
