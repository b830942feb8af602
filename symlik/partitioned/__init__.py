"""Fits to Dask frames and arrays. The partitions' sums are added where the rows lie, so the answer is the exact one."""

from symlik.partitioned.groups import fit_many
from symlik.partitioned.result import predict
from symlik.partitioned.single import fit

__all__ = ["fit", "fit_many", "predict"]
