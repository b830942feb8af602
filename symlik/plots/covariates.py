"""The columns behind a fit, and new rows that run along one of them with the others held."""

from typing import Any

import numpy as np

from symlik.declare.predictors import Fixed
from symlik.errors import DataError, unknown
from symlik.infer.fitted import Fitted
from symlik.model.table import Field
from symlik.plots.canvas import COLOURS


class Covariates:
    """The frame's columns on the fitted rows."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._table, recipe = fitted, fitted.table, fitted.recipe
        self.used: list[str] = []  # by a prediction
        self.explanatory: list[str] = []  # by a formula or a curve
        if self._table is not None:
            self._table = self._table if fitted.reading.kept is None else self._table.take(fitted.reading.kept)
            self.used = recipe.columns(self._table, observed=False)
            found = (name for design in recipe.designs.values() for name in design.columns(self._table))
            self.explanatory = list(dict.fromkeys(found))
        labels = [label for design in recipe.designs.values() for label in getattr(design, "levels", ())]
        self.factors = [
            name
            for name in self.explanatory
            if self.field(name).levels is not None
            or any(label == name or label.startswith((f"C({name})", f"C({name},", f"C(`{name}`")) for label in labels)
        ]
        self.numeric = [name for name in self.explanatory if name not in self.factors]

    def field(self, name: str) -> Field:
        if self._table is None:
            raise DataError(f"This fit has no frame in which to find {name!r}.")
        return self._table.field(name)

    def numbers(self, name: str) -> np.ndarray:
        return self.field(name).numbers(f"column {name!r}")

    def groups(self, by: str | None) -> list[tuple[Any, np.ndarray]]:
        """Each level of a column with its rows; without one, all the rows."""
        if by is None:
            return [(None, np.arange(self._fitted.likelihood.local.n))]
        field = self.field(by)
        present = np.arange(len(field.values)) if field.missing is None else np.flatnonzero(~field.missing)
        codes, levels = field.take(present).coded()
        if len(levels) > len(COLOURS):
            raise DataError(f"{by} has {len(levels):,} levels, and a picture can tell {len(COLOURS)} apart.")
        return [(level, present[codes == code]) for code, level in enumerate(levels)]

    def only_factor(self) -> str | None:
        """The model's factor, if it has just one and that has few levels."""
        few = len(self.factors) == 1 and len(self.field(self.factors[0]).coded()[1]) <= len(COLOURS)
        return self.factors[0] if few else None

    def axis(self, x: str | None) -> str:
        """The column to draw along."""
        if not self.numeric:
            raise DataError("This picture needs a fit whose formula or curve uses a numeric column of a frame.")
        if x is not None and x not in self.numeric:
            raise unknown("numeric column of the model", x, self.numeric)
        return x or self.numeric[0]

    def typical(self, name: str) -> Any:
        """A factor's commonest level, or a number's median."""
        if name in self.factors or self.field(name).levels is not None:
            codes, levels = self.field(name).coded()
            return levels[np.bincount(codes).argmax()]
        return np.quantile(self.numbers(name), 0.5, method="lower")

    def along(self, x: str, grid: np.ndarray, held: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The data and the keywords of a prediction along `x`."""
        data = {name: [held[name] if name in held else self.typical(name)] * len(grid) for name in self.used}
        rows, code = self._fitted.likelihood.local.rows, self._fitted.model.code
        inputs: dict[str, Any] = {}
        for key in self._fitted.recipe.arrays:  # what came as an array is held at its median too
            kind, _, name = key.partition(":")
            if kind == "known":
                inputs[name] = np.quantile(rows[key], 0.5, method="lower")
            elif kind == "offset":
                inputs.setdefault("offset", {})[name] = np.median(rows[key])
            elif kind == "fixed":
                a, eta = [each.name for each in code.parameters].index(name), np.median(rows[f"offset:{name}"])
                inputs[name] = Fixed(float(code.inverse_link(*[eta] * len(code.parameters))[a]))
        return data | {x: grid}, inputs
