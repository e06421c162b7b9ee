"""Graphs that can be read straight from a store, also after a selection or a change of weights.

A store is cut into tiles of nodes, so a few edges of many samples can be read without the rest.
A Dask array of whole matrices cannot do that. So the array carries a `StoreView`, which says where
its weights lie in the store and what was done to them. Any other operation gives an array without
a view, which is read as usual.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from graphstats_dask.execution.arrays import lazy_array, record_of, with_record
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.digest import digest
from graphstats_dask.execution.tasks import DaskRunner, TaskResult, identity
from graphstats_dask.numerics.gaps import Gaps

# Weights are changed about this many at a time, so that they stay in the processor's cache.
CACHED_WEIGHTS = 2**17

# Where some graphs lie within others: the positions along each axis of those others. An axis that
# is gone has one position, with no dimension.
Positions = tuple[np.ndarray, ...]
Tile = tuple[int, int]


class Place(NamedTuple):
    """Some edges of some samples, at one position in the middle dimensions."""

    samples: np.ndarray
    layer: tuple[int, ...]
    first: np.ndarray  # For each edge, the lower of its two nodes.
    second: np.ndarray

    def within(self, positions: Positions) -> "Place":
        """Return the same place in the graphs from which these ``positions`` were selected."""
        samples, *middle, nodes, _ = positions
        own = iter(self.layer)
        layer = tuple(int(axis[next(own)] if axis.ndim else axis) for axis in middle)
        ends = nodes[self.first], nodes[self.second]
        return Place(samples[self.samples], layer, np.minimum(*ends), np.maximum(*ends))


class Store(Protocol):
    """What a view needs of a store. `io.store.chunks.Stored` explains each part."""

    @property
    def layout(self) -> Any: ...

    @property
    def gaps(self) -> Gaps: ...

    def samples(self, row: int) -> np.ndarray: ...

    def read_edges(self, place: Place, out: np.ndarray) -> None: ...


@dataclass(frozen=True)
class Change:
    """A change in which no sample needs another, and a missing weight stays missing."""

    # It changes (sample, edge) weights in place, given their `Place` and what was ``fitted``.
    function: Callable[[np.ndarray, Place, Any], None]
    fitted: Any  # None, or a Dask array whose one chunk gives the value. A task has that value.
    steps: float  # The `Cost` for each weight.
    positions: Positions  # Within the graphs that the change was made to.
    # None if each weight changes on its own. Else the function needs all edges of so many nodes.
    n_nodes: int | None = None


@dataclass(frozen=True)
class StoreView:
    """A selection from a store, and the changes to its weights."""

    store: Store
    content: str  # A digest of the weights.
    dtype: np.dtype
    positions: Positions
    changes: tuple[Change, ...] = ()

    @classmethod
    def of(cls, store: Store, content: str) -> Self:
        """Return the view of a whole store."""
        positions = tuple(map(np.arange, store.layout.shape))
        return cls(store, content, np.dtype(store.layout.dtype), positions)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.positions if axis.ndim)

    def selected(self, indices: list[np.ndarray]) -> Self:
        """Return the view of a selection, which has one index for each of the present axes."""

        def narrowed(positions: Positions) -> Positions:
            own = iter(indices)
            return tuple(np.asarray(axis[next(own)]) if axis.ndim else axis for axis in positions)

        changes = tuple(replace(each, positions=narrowed(each.positions)) for each in self.changes)
        content = digest(self.content, indices)
        return replace(self, content=content, positions=narrowed(self.positions), changes=changes)

    def changed(
        self,
        function: Callable[[np.ndarray, Place, Any], None],
        dtype: DTypeLike,
        steps: float,
        fitted: tuple[DaskRunner, TaskResult] | None = None,
        whole_matrices: bool = False,
    ) -> Self:
        """Return the view after one more `Change`. ``fitted`` is a task, with its runner."""
        lazy = fitted and lazy_array(fitted[0], [fitted[1]], [], object, "fitted")
        n_nodes = self.shape[-1] if whole_matrices else None
        change = Change(function, lazy, steps, tuple(map(np.arange, self.shape)), n_nodes)
        content = digest(self.content, identity(function), fitted and fitted[1].key)
        changes = (*self.changes, change)
        return replace(self, content=content, dtype=np.dtype(dtype), changes=changes)

    @property
    def streams_edges(self) -> bool:
        """Whether `edges` can give some edges without the others. If not, use `matrices`."""
        return all(change.n_nodes is None for change in self.changes)

    def in_tasks(self, runner: DaskRunner) -> TaskResult:
        """Return the view for tasks to read from, once all that it needs is fitted."""
        lazy = [change.fitted for change in self.changes]
        fitted = [None if each is None else runner.chunks_of(each).item() for each in lazy]
        bare = runner.shared(_with_fitted(self, [None] * len(lazy)), digest(self.content))
        return runner.add(_with_fitted, bare, fitted) if any(fitted) else bare

    @cached_property
    def gaps(self) -> Gaps | None:
        """The missing weights, or None if they must be looked for.

        A store records which sample lacks a region, but not which lacks a single edge.
        """
        (regions, edges), shape = self.store.gaps, self.store.layout.shape
        if not len(regions) and not len(edges):
            return self.store.gaps
        if len(edges) and (self.shape[0], self.shape[-1]) != (shape[0], shape[-1]):
            return None
        layers = np.arange(math.prod(shape[1:-2])).reshape(shape[1:-2])
        layer = _inverse(_taken(layers, self.positions[1:-2]).ravel(), layers.size)
        sample, node = (_inverse(self.positions[axis], shape[axis]) for axis in (0, -1))
        return Gaps(
            _renumbered(regions, layer, sample, node), _renumbered(edges, layer, node, node)
        )

    @property
    def chunk_sizes(self) -> list[int] | None:
        """How many samples each of the store's chunks gives, or None if they are out of order."""
        rows = self.positions[0] // self.store.layout.rows
        if (np.diff(rows) < 0).any():
            return None
        return np.unique(rows, return_counts=True)[1].tolist()

    def matrices(self, start: int, stop: int) -> np.ndarray:
        """Return the samples of one of the `chunk_sizes`. Their diagonals have no meaning."""
        rows, within_row = np.divmod(self.positions[0][start:stop], self.store.layout.rows)
        matrices = _taken(self.store.samples(int(rows[0])), (within_row, *self.positions[1:]))
        matrices = np.ascontiguousarray(matrices, self.dtype)
        if self.changes:
            is_edge = ~np.tri(self.shape[-1], dtype=bool)
            ends = is_edge.nonzero()
            for layer in np.ndindex(self.shape[1:-2]):
                own = matrices[slice(None), *layer]
                weights = np.array([matrix[is_edge] for matrix in own], float)
                self._change(weights, Place(np.arange(start, stop), layer, *ends))
                for matrix, edges in zip(own, weights, strict=True):
                    matrix[is_edge] = matrix.T[is_edge] = edges
        return matrices

    @cached_property
    def node_tiles(self) -> list[np.ndarray]:
        """For each of the store's tiles along one side, its nodes in the store's order."""
        in_order = np.argsort(self.positions[-1])
        side = self.positions[-1][in_order] // self.store.layout.tile
        return [in_order[side == number] for number in np.unique(side)]

    @property
    def tiles(self) -> list[Tile]:
        """All pairs of `node_tiles`. The last, on the diagonal, hold half as many edges."""
        sides = range(len(self.node_tiles))
        return [*itertools.combinations(sides, 2), *((side, side) for side in sides)]

    def ends(self, tile: Tile, keep: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and the higher node of a tile's edges, or of those in a (V, V) mask."""
        rows, columns = (self.node_tiles[side] for side in tile)
        is_edge = self.positions[-1][rows, None] < self.positions[-1][columns]
        i, j = np.nonzero(is_edge if keep is None else is_edge & keep[np.ix_(rows, columns)])
        return np.minimum(rows[i], columns[j]), np.maximum(rows[i], columns[j])

    def edges(
        self,
        samples: np.ndarray,
        layer: tuple[int, ...],
        first: np.ndarray,
        second: np.ndarray,
        buffer: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the float64 weights ``(sample, edge)``. Each tile that they touch is read whole.

        They are written into the flat ``buffer``, if there is one.
        """
        place, shape = Place(samples, layer, first, second), (len(samples), len(first))
        weights = np.empty(shape) if buffer is None else buffer[: math.prod(shape)].reshape(shape)
        if weights.size:
            self.store.read_edges(place.within(self.positions), weights)
            self._change(weights, place)
        return weights

    def cost_of_reading(self, n_weights: float) -> Cost:
        """Return the work of reading and changing so many weights."""
        steps = 1 + sum(change.steps for change in self.changes)
        return n_weights * Cost(read=np.dtype(self.store.layout.dtype).itemsize, steps=steps)

    def _change(self, weights: np.ndarray, place: Place) -> None:
        at_once = max(16, CACHED_WEIGHTS // weights.shape[1])
        for change in self.changes:
            own = place.within(change.positions)
            for start in range(0, len(weights), at_once):
                rows = slice(start, start + at_once)
                part = own._replace(samples=own.samples[rows])
                change.function(weights[rows], part, change.fitted)


def view_behind(graphs: xr.DataArray, whole_matrices: bool = False) -> StoreView | None:
    """Return the view that gives exactly the weights of validated graphs, if there is one.

    It `streams_edges`, unless ``whole_matrices`` are all that is wanted of it.
    """
    view = record_of(graphs.data, StoreView)
    if view is None or any(len(np.unique(axis)) < axis.size for axis in view.positions):
        return None
    samples, *_, nodes, nodes_2 = view.positions
    possible = (None, nodes.size) if whole_matrices else (None,)
    if any(change.n_nodes not in possible for change in view.changes):
        return None
    return view if samples.ndim == nodes.ndim == 1 and np.array_equal(nodes, nodes_2) else None


def with_view(graphs: xr.DataArray, view: StoreView) -> xr.DataArray:
    """Return lazy graphs from which `view_behind` gets this view, also after a selection."""
    weights = _ViewedWeights(graphs.dims, with_record(graphs.data, view), graphs.attrs)
    return xr.Dataset({graphs.name: weights}, graphs.coords)[graphs.name]


class _ViewedWeights(xr.Variable):
    """The values of a DataArray. All of xarray's ways to select pass through this one method."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Self:
        result, view = super().__getitem__(key), record_of(self.data, StoreView)
        is_one_for_each_axis = isinstance(key, tuple) and len(key) == self.ndim
        if view is None or not is_one_for_each_axis or result.data.name == self.data.name:
            return result
        if any(
            part is Ellipsis or isinstance(getattr(part, "chunks", None), tuple) for part in key
        ):
            return result
        axes = [xr.Variable(dim, np.arange(size)) for dim, size in self.sizes.items()]
        indices = [axis[part] for axis, part in zip(axes, key, strict=True)]
        if tuple(dim for index in indices for dim in index.dims) != result.dims or any(
            index.ndim > 1 for index in indices
        ):
            return result  # A selection of single points.
        selected = view.selected([index.to_numpy() for index in indices])
        return type(self)(result.dims, with_record(result.data, selected), result.attrs)


def as_slice(positions: np.ndarray) -> slice | np.ndarray:
    """Return consecutive positions as a slice, which copies nothing, and others as they are."""
    if positions.ndim and (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions


def _with_fitted(view: StoreView, fitted: list[Any]) -> StoreView:
    pairs = zip(view.changes, fitted, strict=True)
    return replace(view, changes=tuple(replace(change, fitted=own) for change, own in pairs))


def _taken(array: np.ndarray, positions: Positions) -> np.ndarray:
    for axis, own in reversed(list(enumerate(positions))):
        index = as_slice(own)
        array = array[*[slice(None)] * axis, index] if index is not own else array.take(own, axis)
    return array


def _inverse(positions: np.ndarray, size: int) -> np.ndarray:
    """Return each old position's new one, or −1 if it is not selected."""
    inverse = np.full(size, -1)
    inverse[positions] = np.arange(len(positions))
    return inverse


def _renumbered(rows: np.ndarray, *inverses: np.ndarray) -> np.ndarray:
    """Return the rows whose entries are all selected, with their new positions."""
    rows = np.column_stack([new[old] for new, old in zip(inverses, rows.T, strict=True)])
    return rows[(rows >= 0).all(axis=1)]
