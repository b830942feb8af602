"""One fit to all the partitions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from dask.array import Array

from symlik.fitting import check_rows, read_request, starts_for
from symlik.infer.fitted import Fitted
from symlik.model.conditioning import NotFinite
from symlik.model.recipe import Reading
from symlik.partitioned.blocks import Source, names_of
from symlik.partitioned.likelihood import Partitioned, Partitions
from symlik.partitioned.result import PartitionedFit
from symlik.partitioned.survey import survey
from symlik.partitioned.tasks import gathered, mapped
from symlik.solve.maximise import maximise


def fit(family: Any, response: Any, data: Any, options: Mapping[str, Any]) -> PartitionedFit:
    """What `symlik.fit` does when any of its arguments is a Dask collection."""
    request = read_request(family, response, names_of(data), options)
    recipe, source = request.recipe, Source(data, request.arrays)
    if isinstance(response, Array):
        recipe.response = "y"  # an array's name is that of its tasks
    blocks = source.blocks(recipe.columns(request.table))
    found = survey(recipe, blocks)
    partitions = Partitions(recipe, source, blocks, found)
    likelihood = Partitioned(partitions, found)
    sample = Reading(
        likelihood.model, likelihood.local.rows, likelihood.local.n, likelihood.local.n, None, found.dropped
    )
    with partitions.held():
        if request.family.guess is not None:  # it must see no bad value, and an error must name the true row
            _check(partitions)
        try:
            estimate = maximise(likelihood, starts_for(request, sample))
        except NotFinite as fault:
            _check(partitions)
            raise fault.args[0] from None
    return PartitionedFit(Fitted(recipe, sample, estimate, found.table, borrowed=True))


def _check(partitions: Partitions) -> None:
    gathered(mapped(partial(check_rows, partitions.recipe), partitions.readings()))
