"""Pictures of a fit. Each draws on the `ax` that it is given, or on a new figure, and returns the axes.

>>> import symlik as sl
>>> from symlik import plots
>>> plots.qq(sl.fit("normal", [4.1, 5.2, 6.3, 4.4])).get_title("left")
'Normal QQ plot'
"""

from symlik.plots.checks import qq, residuals, worm
from symlik.plots.curves import centiles, curve
from symlik.plots.figure import diagnostics
from symlik.plots.marginal import density, survival
from symlik.plots.profiles import likelihood, region

__all__ = ["centiles", "curve", "density", "diagnostics", "likelihood", "qq", "region", "residuals", "survival", "worm"]
