"""Graphs as Dask chunks of whole samples, which are checked to be symmetric floats."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from tlz import partition_all
from xxhash import xxh3_128

from graphstats_dask.execution.arrays import lazy_array
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.digest import digest
from graphstats_dask.execution.tasks import DaskRunner, TaskResult
from graphstats_dask.graphs.views import CACHED_WEIGHTS, view_behind
from graphstats_dask.numerics.symmetry import symmetric
from graphstats_dask.schema import sample_ids

# The most connectivity that one task takes in.
CHUNK_BYTES = 2**25
# The results of so many tasks are merged by one.
MERGED_AT_ONCE = 4
# The digests of the last arrays found symmetric, each with whether it has a NaN. Hashing again is
# several times quicker than checking.
_CHECKED: deque[tuple[str, bool]] = deque(maxlen=64)


def symmetric_chunks(
    graphs: xr.DataArray, sizes: Sequence[int] | None = None, symmetrize: str | None = None
) -> da.Array:
    """Return validated graphs as symmetric floats, in chunks of ``sizes`` whole samples."""
    sizes = tuple(sizes or chunk_sizes(graphs.shape))
    ends, runner = np.cumsum(sizes)[:-1], DaskRunner()
    if isinstance(graphs.data, da.Array):
        weights = graphs.data.rechunk((sizes, *graphs.shape[1:]), method="tasks")
        if symmetrize is None and view_behind(graphs, whole_matrices=True):
            return weights.copy()  # They were checked when they were stored.
        chunks, cost = runner.chunks_of(weights), chunk_cost(weights, steps=3)
        ids = np.split(sample_ids(graphs), ends)
        parts = [
            runner.add(as_symmetric, chunk, own_ids, symmetrize, cost=cost)
            for chunk, own_ids in zip(chunks.flat, ids, strict=True)
        ]
    else:
        values, content, _ = symmetric_copy(graphs, symmetrize)
        parts = [
            runner.shared(part, token=digest(content, sizes, number))
            for number, part in enumerate(np.split(values, ends))
        ]
    return lazy_samples(runner, parts, sizes, graphs.shape, _float(graphs.dtype), "graphs")


def lazy_samples(
    runner: DaskRunner,
    parts: Sequence[TaskResult],
    sizes: Sequence[int],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    prefix: str,
    token: str | None = None,
) -> da.Array:
    """Return the array of this ``shape`` whose chunks are ``parts`` of ``sizes`` whole samples."""
    return lazy_array(runner, parts, [sizes, *((n,) for n in shape[1:])], dtype, prefix, token)


def chunk_cost(weights: da.Array, steps: float, copies: float = 0) -> Cost:
    """Return the cost of a task that makes a new chunk, in so many steps for each weight.

    On the way it holds so many float64 ``copies`` of the chunk.
    """
    per_weight = Cost(steps=steps, scratch=8 * copies, result=weights.dtype.itemsize)
    return math.prod(weights.chunksize) * per_weight


def merged(add: Callable[..., Any], merge: Callable[..., Any], parts: list[Any], each: Cost) -> Any:
    """Return the parts merged in a tree of tasks, none of which holds more than a few of them.

    ``add`` adds a task, and ``each`` is the cost of making one part from another.
    """
    while len(parts) > 1:
        parts = [
            add(merge, list(few), cost=each + (len(few) - 1) * each.work) if few[1:] else few[0]
            for few in partition_all(MERGED_AT_ONCE, parts)
        ]
    return parts[0]


def as_symmetric(chunk: np.ndarray, ids: np.ndarray, symmetrize: str | None = None) -> np.ndarray:
    """Some samples as symmetric floats, copied only if that changes them."""
    chunk = np.ascontiguousarray(chunk, dtype=_float(chunk.dtype))
    return symmetric(chunk, [f"Sample {name}" for name in ids], symmetrize)


def symmetric_copy(graphs: xr.DataArray, symmetrize: str | None) -> tuple[np.ndarray, str, bool]:
    """Return symmetric weights that no later edit can reach, their digest, and if any is NaN."""
    values, content = _copy_with_digest(graphs.to_numpy())
    if symmetrize is None and content in (checked := dict(_CHECKED.copy())):
        return values, content, checked[content]
    result = as_symmetric(values, sample_ids(graphs), symmetrize)
    if result is not values:
        del values
        result, content = _copy_with_digest(result)
    _CHECKED.append((content, has_nan := bool(np.isnan(result.max()))))
    return result, content, has_nan


def chunk_sizes(shape: tuple[int, ...]) -> list[int]:
    """The number of samples in each chunk of graphs of this shape."""
    return even_sizes(shape[0], max(1, CHUNK_BYTES // (8 * math.prod(shape[1:]))))


def even_sizes(total: int, most: int) -> list[int]:
    """The fewest parts of at most ``most``, all equal but for a smaller last one.

    >>> even_sizes(11, 5)
    [4, 4, 3]
    """
    size = math.ceil(total / math.ceil(total / most))
    return [min(size, total - start) for start in range(0, total, size)]


def _float(dtype: np.dtype) -> type:
    return np.float32 if dtype == np.float32 else np.float64


def _copy_with_digest(given: np.ndarray) -> tuple[np.ndarray, str]:
    """Return a copy as floats, and its digest. Each piece is hashed while it is in the cache."""
    copy: np.ndarray = np.empty(given.shape, _float(given.dtype))
    content, at_once = xxh3_128(), max(1, CACHED_WEIGHTS // given[0].size)
    for start in range(0, len(given), at_once):
        piece = copy[start : start + at_once]
        piece[...] = given[start : start + at_once]
        content.update(piece.data)
    return copy, digest(content.hexdigest(), copy.dtype.str, copy.shape)
