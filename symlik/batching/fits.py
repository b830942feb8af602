"""The result of many fits."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from symlik.errors import DataError, FitError
from symlik.progress import tracked
from symlik.result import Fit

STATUSES = ("converged", "aliased", "boundary", "invalid", "failed")
CONVERGED, ALIASED, BOUNDARY, INVALID, FAILED = range(len(STATUSES))
_PENDING = -1

# Makes the fit at a position by itself, from further starting values.
Single = Callable[[int, Mapping[str, float]], Fit]


class Results:
    """The numbers of many fits, as they are filled in."""

    def __init__(self, count: int, names: Sequence[str]) -> None:
        self.names = list(names)
        self.values, self.se = np.full((2, count, len(names)), np.nan)
        self.loglik, self.nobs = np.full((2, count), np.nan)
        self.status = np.full(count, _PENDING, dtype=np.int8)
        self.messages: dict[int, str] = {}

    def enter(self, places: Any, which: np.ndarray, *columns: Any) -> None:
        """Record `values`, `se`, `loglik`, `nobs` and `status` at some of the places."""
        if not which.all():
            places, columns = places[which], tuple(column[which] for column in columns)
        elif len(places) and places[-1] - places[0] == len(places) - 1:
            places = slice(places[0], places[-1] + 1)
        for target, column in zip((self.values, self.se, self.loglik, self.nobs, self.status), columns, strict=True):
            target[places] = column

    def finish(self, single: Single) -> "Results":
        """Make the remaining fits one by one, so that each gets the diagnosis of a single fit."""
        pending = np.flatnonzero(self.status == _PENDING).tolist()
        for place in tracked(pending, "Diagnosing", len(pending)):
            try:
                fit = single(place, {})
            except (DataError, FitError) as error:
                self.status[place] = INVALID if isinstance(error, DataError) else FAILED
                self.messages[place] = str(error)
                continue
            self.values[place], self.se[place] = fit._fitted.values, fit._fitted.se
            self.loglik[place], self.nobs[place] = fit.loglik, fit.nobs
            self.status[place] = BOUNDARY if fit.boundary else ALIASED if fit.aliased else CONVERGED
        return self

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        whole, offset = cls(0, parts[0].names), 0
        for name in ("values", "se", "loglik", "nobs", "status"):
            setattr(whole, name, np.concatenate([getattr(part, name) for part in parts]))
        for part in parts:
            whole.messages |= {offset + place: message for place, message in part.messages.items()}
            offset += len(part.status)
        return whole


class Fits:
    """Many fits of one model, by key. Tables have a row for each fit, and `fits[key]` is a full result.

    >>> import symlik as sl
    >>> fits = sl.fit_many("bernoulli", [[1, 1, 0], [1, 1, 1], [1, 2, 0]])
    >>> fits.status.tolist()
    ['converged', 'boundary', 'invalid']
    >>> fits[0].confint().round(3)
       lower  upper
    p  0.161  0.977
    """

    def __init__(self, keys: pd.Index, results: Results, single: Single) -> None:
        self._keys, self._results, self._single = keys, results, single

    @property
    def params(self) -> pd.DataFrame:
        """The estimates; NaN for a fit that failed."""
        return pd.DataFrame(self._results.values, self._keys, self._results.names, copy=True)

    @property
    def se(self) -> pd.DataFrame:
        """Standard errors, from the observed information."""
        return pd.DataFrame(self._results.se, self._keys, self._results.names, copy=True)

    @property
    def loglik(self) -> pd.Series:
        """Each maximised log-likelihood."""
        return pd.Series(self._results.loglik, self._keys, name="loglik", copy=True)

    @property
    def nobs(self) -> pd.Series:
        """Each fit's number of observations."""
        return pd.Series(self._results.nobs, self._keys, name="nobs", copy=True)

    @property
    def status(self) -> pd.Series:
        """How each fit ended: "converged", "aliased", "boundary", "invalid" (a DataError) or "failed" (a FitError)."""
        return pd.Series(pd.Categorical.from_codes(self._results.status.copy(), STATUSES), self._keys, name="status")

    @property
    def errors(self) -> pd.Series:
        """The diagnosis of each fit that is "invalid" or "failed"."""
        places = sorted(self._results.messages)
        return pd.Series([self._results.messages[place] for place in places], self._keys[places], object, "error")

    def keys(self) -> pd.Index:
        return self._keys

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._keys)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._keys

    def __getitem__(self, key: Hashable) -> Fit:
        """One fit in full. For one that failed, this raises its error."""
        results, place = self._results, self._keys.get_loc(key)
        if not isinstance(place, int | np.integer):
            raise KeyError(f"{key!r} does not pick out one fit.")
        if results.status[place] in (INVALID, FAILED):
            raise (DataError if results.status[place] == INVALID else FitError)(results.messages[int(place)])
        converged = results.status[place] == CONVERGED
        fit = self._single(
            int(place), dict(zip(results.names, results.values[place], strict=True)) if converged else {}
        )
        if not abs(fit.loglik - results.loglik[place]) <= 1e-5 + 1e-9 * abs(fit.loglik):
            raise DataError("The data have changed since these fits, which did not copy them. Fit again.")
        return fit

    def _heading(self) -> str:
        counts = np.bincount(self._results.status, minlength=len(STATUSES))
        found = ", ".join(f"{count:,} {name}" for name, count in zip(STATUSES, counts, strict=True) if count)
        return f"{len(self):,} fits: {found}" + (". See .errors for the causes." if self._results.messages else "")

    def _table(self) -> pd.DataFrame:
        return pd.concat([self.params, self.loglik, self.status], axis=1)

    def __repr__(self) -> str:
        return f"{self._heading()}\n\n{self._table().to_string(max_rows=12)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self._table().to_html(max_rows=12)}"
