"""The scores of clusters that may span partitions."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from symlik.errors import DataError
from symlik.infer.covariance import scores_by
from symlik.model.recipe import Recipe
from symlik.model.structure import Basis
from symlik.model.sweep import Sweep
from symlik.model.table import field_of
from symlik.partitioned.blocks import Block, Source
from symlik.partitioned.likelihood import Partitioned, read
from symlik.partitioned.tasks import mapped, reduced

Scores = tuple[pd.Index, Any]  # the clusters, and a sparse row of summed scores for each


def _of_partition(recipe: Recipe, basis: Basis, theta: np.ndarray, column: Any, block: Block, count: int) -> Scores:
    reading = read(recipe, block.without("cluster"), count)
    clusters = block.arrays["cluster"] if column is None else block.data[column]
    if isinstance(clusters, pd.Series) and not clusters.index.equals(getattr(block.data, "index", clusters.index)):
        raise DataError("The indexes of the data and of cluster disagree. Make cluster a column of the frame.")
    field = field_of(clusters)
    if len(field.values) != reading.total:
        raise DataError(f"Lengths differ: a partition has {reading.total} rows, cluster has {len(field.values)} there.")
    rows = np.arange(reading.n) if reading.kept is None else reading.kept
    field = field.take(rows)
    if field.missing is not None and field.missing.any():
        raise DataError(f"cluster has no value in row {rows[field.missing.argmax()]}.")
    codes, levels = field.coded()
    sweep = Sweep(reading.model, basis, reading.rows, reading.n)
    return pd.Index(levels, tupleize_cols=False), sparse.csr_array(scores_by(sweep, theta, codes, len(levels)))


def _merged(parts: list[Scores]) -> Scores:
    codes, clusters = parts[0][0].append([part[0] for part in parts[1:]]).factorize()
    gather = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    return clusters, gather @ sparse.vstack([part[1] for part in parts], "csr")


def cluster_scores(likelihood: Partitioned, theta: np.ndarray, cluster: Any) -> Any:
    """The gradient summed within each cluster. `cluster` is a column's name, or has a value for each row."""
    partitions, column = likelihood.partitions, cluster if isinstance(cluster, str) else None
    recipe, source = partitions.recipe, partitions.source
    used = recipe.columns(source.names)
    if column is None:
        source = Source(source.data, source.arrays | {"cluster": cluster}, partitions.totals)
    elif source.names is None:
        raise DataError(f"This fit has no frame in which to find {cluster!r}. Pass the clusters as an array.")
    blocks = source.blocks(used if column is None or column in used else [*used, column])
    if len(blocks) != len(partitions.totals):
        raise DataError("cluster is not partitioned as the data are.")
    task = partial(_of_partition, recipe, likelihood.basis, theta, column)
    tasks = mapped(task, {place: blocks[place] for place in partitions.counts}, partitions.counts)
    clusters, scores = reduced(_merged, list(tasks.values())).compute()
    if len(clusters) < 2:
        raise DataError("A clustered covariance needs at least two clusters.")
    return scores.toarray() if scores.nnz > 0.2 * scores.shape[0] * scores.shape[1] else scores
