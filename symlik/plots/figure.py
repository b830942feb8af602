"""The diagnostic figure: the panels that suit a fit."""

from typing import TYPE_CHECKING, Any

from symlik.plots import canvas, checks, curves, marginal
from symlik.plots.covariates import Covariates

if TYPE_CHECKING:
    from symlik.result import Fit


def diagnostics(fit: "Fit", rng: Any = 0) -> Any:
    """The figure of `fit.plot()`: two views of the data against the model, above the QQ and worm plots.

    >>> import symlik as sl
    >>> len(diagnostics(sl.fit("poisson", [2, 4, 6, 4])).axes)
    4
    """
    fitted = canvas.fitted_of(fit)
    local, columns, scores = fitted.likelihood.local, Covariates(fitted), checks.scores_of(fitted, rng)
    figure, ((first, second), (third, fourth)) = canvas.pyplot().subplots(2, 2, figsize=(10, 7.5), layout="constrained")
    if not any(local.plan.varies):
        marginal.density(fit, first)
        marginal.survival(fit, ax=second)
    else:
        # A matrix or an exposure moves each row's mean in a way that no one curve can show.
        inputs = (*fitted.recipe.arrays, *fitted.recipe.texts)
        plain = not any(key.startswith(("design:", "offset:")) for key in inputs)
        along_one = plain and len(columns.numeric) == 1 and (not columns.factors or columns.only_factor())
        if fitted.model.kinds and fitted.model.code.response.low == 0:
            marginal.survival(fit, ax=first)
        elif along_one and not fitted.boundary.any():
            curves.curve(fit, method="wald", ax=first)
        else:
            curves.draw_against_fitted(fitted, first)
        checks.draw_residuals(fitted, scores, columns.numeric[0] if along_one else None, second)
    checks.draw_ordered(scores, third, detrended=False)
    checks.draw_ordered(scores, fourth, detrended=True)
    figure.suptitle(f"{fit.family} fit of {fitted.recipe.response}", fontweight="bold", parse_math=False)
    return figure
