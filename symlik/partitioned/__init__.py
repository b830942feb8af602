"""Fits whose rows lie in Dask partitions."""
