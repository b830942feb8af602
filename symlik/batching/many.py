"""`fit_many`: from the arguments of a call to its fits."""

import warnings
from typing import Any

import numpy as np

from symlik.batching.fits import BOUNDARY, Fits, Results
from symlik.batching.groups import Groups
from symlik.batching.matrix import Matrix
from symlik.batching.stack import Stack, fit_stack
from symlik.errors import BoundaryWarning, DataError


def fit_many(family: Any, response: Any, data: Any = None, by: Any = None, **options: Any) -> Fits:
    """Fit one model to each row of a matrix, or to each group of a frame.

    `by` is a column's name, a list of names, or an array. The options are those of `fit`. With a matrix, `data` and
    designs are shared, and a per-row option is either shared too or a matrix like the response.

    >>> flows = {"flow": [1.0, 3.0, 10.0, 30.0], "station": ["Avon", "Avon", "Wye", "Wye"]}
    >>> fit_many("exponential", "flow", flows, by="station").params.round(3)
             rate
    station
    Avon     0.50
    Wye      0.05
    """
    if type(data).__module__.startswith("dask"):
        from symlik import partitioned

        fits = partitioned.fit_many(family, response, data, by, options)
    else:
        fits = _fitted(
            Matrix(family, response, data, options) if by is None else Groups(family, response, data, by, options)
        )
    if count := int(np.count_nonzero(fits._results.status == BOUNDARY)):
        message = f"{count:,} of {len(fits):,} fits have an estimate at the end of its domain: see .status."
        warnings.warn(message, BoundaryWarning, stacklevel=2)
    return fits


def _fitted(source: Matrix | Groups) -> Fits:
    stack = _readable(source)
    results = Results(len(source.keys), stack.model.names)
    if source.request.family.guess is None:  # a start function is Python, so it cannot run in the loop
        fit_stack(stack, source.request.start, results)
    return Fits(source.keys, results.finish(source.single), source.single)


def _readable(source: Matrix | Groups) -> Stack:
    """The stack of all the fits but those with a bad value, which are left to report it by themselves."""
    members = np.arange(len(source.keys))
    if not len(members):
        raise DataError("There are no rows to fit.")
    while True:
        try:
            return source.stack(members)
        except DataError as error:
            sound = members if error.rows is None else np.setdiff1d(members, source.owners(members, error.rows))
            if not 0 < len(sound) < len(members):
                raise
            members = sound
