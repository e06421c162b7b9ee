"""From lazy graphs to lazy features: chunks of whole samples, less what any sample lacks."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import TaskRef

from graphstats_dask.graphs import checked_chunks, real_nodes
from graphstats_dask.io.chunks import Stored
from graphstats_dask.io.store import source_key, stored
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.blocks import (
    Features,
    Pairs,
    Span,
    block_spans,
    spans,
    upper_pairs,
)
from graphstats_dask.numerics.distances import Comparison, compare
from graphstats_dask.numerics.gaps import Gaps, Usable, find_gaps, merge_gaps, usable
from graphstats_dask.runtime.tasks import Tasks
from graphstats_dask.schema import N_NODES, sample_ids

# Lazy graphs above this size are read twice, rather than held while their gaps are sought.
HOLD_BYTES = 2**28
# A sum over a store's edges is split among tasks of at least this many multiplications.
TASK_PRODUCTS = 2**34

# A position in each middle dimension, or None for one that the features take in whole.
Layer = tuple[int | None, ...]


class Source:
    """The chunks of standard graphs, and the task that finds their gaps."""

    def __init__(self, graphs: xr.DataArray) -> None:
        self.graphs, self.tasks, self.store = graphs, Tasks(), stored(graphs)
        self.ids, self.nodes = sample_ids(graphs), real_nodes(graphs)
        self.array = graphs.data if self.store else checked_chunks(graphs)
        self.name = self.array.name
        if self.store:
            self.gaps = self.tasks.add(_recorded_gaps, TaskRef(source_key(self.name)))
            return
        found = [self.tasks.add(find_gaps, chunk, span[0]) for span, chunk in self.chunks()]
        self.gaps = found[0] if len(found) == 1 else self.tasks.add(merge_gaps, found)
        if isinstance(graphs.data, da.Array) and graphs.nbytes > HOLD_BYTES:
            self.name = self.tasks.repeat(self.array, after=self.gaps)

    def chunks(self) -> Iterator[tuple[Span, TaskRef]]:
        for i, span in enumerate(spans(self.array.chunks[0])):
            yield span, TaskRef((self.name, i, *(0,) * (self.array.ndim - 1)))

    def layers(self, whole: Sequence[Hashable]) -> Iterator["Samples"]:
        """One set of samples for each position in the middle dimensions not kept ``whole``."""
        dims, shape = self.graphs.dims[1:-2], self.graphs.shape[1:-2]
        numbers = np.arange(math.prod(shape)).reshape(shape)
        aligned = N_NODES not in self.graphs.coords
        for index in np.ndindex(
            *(1 if d in whole else n for d, n in zip(dims, shape, strict=True))
        ):
            layer = tuple(None if d in whole else i for d, i in zip(dims, index, strict=True))
            flat = numbers[layer_index(layer)].ravel()
            kept = self.tasks.add(usable, self.gaps, flat, self.array.shape[-1], self.ids, aligned)
            yield Samples(self, layer, kept)


@dataclass(frozen=True)
class Samples:
    """One graph per sample: what a kernel's recipe starts from."""

    source: Source
    layer: Layer
    usable: TaskRef

    @property
    def n_edges(self) -> int:
        return math.comb(self.source.array.shape[-1], 2)

    def features(
        self, function: Callable[..., np.ndarray], *args: Any, labels: np.ndarray | None = None
    ) -> Features:
        """``function(batch, *args)`` on each chunk, giving an array with one row per sample."""
        source, parts = self.source, {}
        for (a, b), chunk in source.chunks():
            own = source.nodes[a:b], None if labels is None else labels[a:b]
            parts[a, b] = source.tasks.add(
                graph_features, chunk, self.layer, self.usable, *own, function, args
            )
        return Features(source.tasks, parts)

    def compare_edges(self, comparison: Comparison) -> Pairs:
        """Compare the upper triangles. From a store they stream, and are never held whole."""
        store, tasks = self.source.store, self.source.tasks
        if store is None:
            return self.features(Batch.vectors).compare(compare, comparison, width=self.n_edges)
        tiles = [(i, j) for j in range(store.layout.n_tiles) for i in range(j + 1)]
        source, parts = TaskRef(source_key(self.source.name)), {}
        for a, b in upper_pairs(block_spans(store.layout.shape[0])):
            # A block with itself is half the work. Each further task adds a block to hold.
            halves = 1 if a == b else 2
            work = (a[1] - a[0]) * (b[1] - b[0]) * self.n_edges * halves // 2
            n_tasks = min(2 * halves, len(tiles), work // TASK_PRODUCTS + 1)
            terms = [
                tasks.add(_stream_edges, source, self.layer, self.usable, a, b, share, comparison)
                for share in _shares(tiles, n_tasks)
            ]
            parts[a, b] = terms[0] if n_tasks == 1 else tasks.add(_add_terms, terms)
        return Pairs(tasks, parts)


def _shares(tiles: list[tuple[int, int]], n: int) -> list[list[tuple[int, int]]]:
    """Deal out the whole tiles, then those on the diagonal, which hold half as many edges."""
    ordered = sorted(tiles, key=lambda tile: tile[0] == tile[1])
    return [ordered[k::n] for k in range(n)]


def layer_index(layer: Layer) -> tuple[Any, ...]:
    return tuple(slice(None) if i is None else i for i in layer)


def _recorded_gaps(store: Stored) -> Gaps:
    return store.gaps


def graph_features(
    chunk: np.ndarray,
    layer: Layer,
    kept: Usable,
    nodes: np.ndarray,
    labels: np.ndarray | None,
    function: Callable[..., np.ndarray],
    args: tuple[Any, ...],
) -> np.ndarray:
    matrices = chunk[slice(None), *layer_index(layer)]
    return function(Batch(matrices, nodes & kept.nodes, kept.edges, labels), *args)


def _stream_edges(
    store: Stored,
    layer: tuple[int, ...],
    kept: Usable,
    a: Span,
    b: Span,
    tiles: list[tuple[int, int]],
    comparison: Comparison,
) -> np.ndarray:
    upper = np.triu(kept.edges)
    left, right = (np.empty((stop - start) * store.layout.tile**2) for start, stop in (a, b))

    def slab(tile: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        keep = upper[store.layout.span(tile[0]), store.layout.span(tile[1])]
        x = store.edges(*a, layer, tile, keep, left)
        return x, x if a == b else store.edges(*b, layer, tile, keep, right)

    return comparison(map(slab, tiles), (a[1] - a[0], b[1] - b[0]))


def _add_terms(terms: list[np.ndarray]) -> np.ndarray:
    total = terms[0] + terms[1]
    for term in terms[2:]:
        total += term
    return total
