"""Changes to the weights, made for each matrix on its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr

from graphstats_dask.errors import InputError, check_choice
from graphstats_dask.execution.tasks import DaskRunner
from graphstats_dask.graphs.chunks import as_symmetric, chunk_cost, lazy_samples, symmetric_chunks
from graphstats_dask.graphs.history import with_step_recorded
from graphstats_dask.graphs.validation import real_nodes, validate_graphs
from graphstats_dask.graphs.views import Place, StoreView, view_behind, with_view
from graphstats_dask.schema import sample_ids

# So many samples are read by one task, to find the range and the total of their weights.
MEASURED_AT_ONCE = 512

# A change takes the weights of one matrix that are not missing, and returns the new ones. All but
# the ranks change each weight on its own, and leave a NaN as it is.
Change = Callable[[np.ndarray], np.ndarray]


def _unchanged(weights: np.ndarray) -> np.ndarray:
    return weights


def _positive_part(weights: np.ndarray) -> np.ndarray:
    return np.maximum(weights, 0)


def _ranks(weights: np.ndarray) -> np.ndarray:
    """Return what ``scipy.stats.rankdata`` does, in a third of the time."""
    _, value_of_weight, n_tied = np.unique(weights, return_inverse=True, return_counts=True)
    last_rank = np.cumsum(n_tied)
    return (last_rank - (n_tied - 1) / 2)[value_of_weight].reshape(weights.shape)


def _binary(weights: np.ndarray) -> np.ndarray:
    return np.sign(np.maximum(weights, 0))


def _extent(weights: np.ndarray) -> np.ndarray:
    """Return the lowest weight, the highest, and the sum of their sizes, along the last axis."""
    low = np.fmin.reduce(weights, axis=-1, initial=np.inf)
    high = np.fmax.reduce(weights, axis=-1, initial=-np.inf)
    sizes = np.abs(weights)
    return np.stack([low, high, np.fmax(sizes, 0, out=sizes).sum(axis=-1)], axis=-1)


NEGATIVE: dict[str, Change] = {"keep": _unchanged, "zero": _positive_part, "abs": np.abs}
TRANSFORM: dict[str | None, Change] = {
    None: _unchanged,
    "log1p": np.log1p,
    "fisher_z": np.arctanh,
    "inverse_fisher_z": np.tanh,
    "rank": _ranks,
    "binary": _binary,
}
SCALE = (None, "minmax", "total")
# The weights that a transform needs, if not all will do.
DOMAIN: dict[str | None, str] = {"log1p": "above -1", "fisher_z": "strictly between -1 and 1"}


@dataclass(frozen=True)
class Preprocessing:
    """The options of `preprocess`."""

    negative: str
    transform: str | None
    scale: str | None

    @property
    def steps(self) -> float:
        """The `Cost` of `apply`, for each entry of a matrix."""
        return 40 if self.transform == "rank" else 6

    def apply(self, weights: np.ndarray, sample: str) -> None:
        """Change, in place, all the float64 edges of one matrix of this sample."""
        is_known = ~np.isnan(weights)
        if not is_known.any():
            return
        transformed = self.transformed(weights[is_known][None], [sample])[0]
        if self.scale is not None:
            self.rescale(transformed, _extent(transformed))
        weights[is_known] = transformed

    def transformed(self, weights: np.ndarray, ids: Sequence[str] | np.ndarray) -> np.ndarray:
        """Return these samples' weights ``(sample, edge)`` as they are before scaling."""
        with np.errstate(divide="ignore", invalid="ignore"):
            transformed = TRANSFORM[self.transform](NEGATIVE[self.negative](weights))
        if self.transform in DOMAIN and not np.isfinite(transformed).all():
            for sample, edge in np.argwhere(~np.isfinite(transformed) & ~np.isnan(weights)):
                raise InputError(
                    f"{self.transform} needs weights {DOMAIN[self.transform]}, but sample "
                    f"{ids[sample]} has {weights[sample, edge]:g}. "
                    "Check that the weights are what you expect, or choose another transform."
                )
        return transformed

    def rescale(self, weights: np.ndarray, extent: np.ndarray) -> None:
        """Scale weights in place, given the `_extent` of the matrices that they come from."""
        low, high, size = np.split(extent, 3, axis=-1)
        if self.scale == "minmax":
            weights -= low
            size = high - low
        weights /= np.where(size > 0, size, 1)


def preprocess(
    graphs: xr.DataArray,
    *,
    negative: str = "keep",
    transform: str | None = None,
    scale: str | None = None,
) -> xr.DataArray:
    """Treat negative weights, then transform, then scale, each matrix on its own.

    The diagonal takes no part and becomes zero. Missing weights take no part and stay missing.

    Parameters
    ----------
    graphs
        The graphs, as from `read`, `open_store` or `as_connectomes`.
    negative : {"keep", "zero", "abs"}
        Whether a negative weight is kept, set to zero, or replaced by its absolute value.
    transform : {"log1p", "fisher_z", "inverse_fisher_z", "rank", "binary"}, optional
        ``log1p`` is log(1 + w), which suits streamline counts. ``fisher_z`` turns correlations
        into Fisher's z, and ``inverse_fisher_z`` turns those back into correlations. ``rank``
        counts from 1 and gives ties their mean. ``binary`` is 1 for a positive weight, and else 0.
    scale : {"minmax", "total"}, optional
        ``minmax`` makes each matrix span [0, 1]. ``total`` makes its edges' absolute weights sum
        to 1.

    Returns
    -------
    xarray.DataArray
        Graphs in double precision, lazy if ``graphs`` is. ``attrs["preprocessing"]`` lists what
        was done.

    Examples
    --------
    >>> import graphstats_dask as gs
    >>> from graphstats_dask import as_connectomes
    >>> graphs = gs.preprocess(as_connectomes([[-1, 2, 4]]), negative="zero", scale="minmax")
    >>> graphs.values[0].tolist()
    [[0.0, 0.0, 0.5], [0.0, 0.0, 1.0], [0.5, 1.0, 0.0]]
    """
    check_choice("negative", negative, NEGATIVE)
    check_choice("transform", transform, TRANSFORM)
    check_choice("scale", scale, SCALE)
    options = Preprocessing(negative, transform, scale)
    graphs = validate_graphs(graphs)
    ids, nodes = sample_ids(graphs), real_nodes(graphs)
    weights: np.ndarray | da.Array
    if isinstance(graphs.data, da.Array):
        weights = _preprocess_lazily(symmetric_chunks(graphs), ids, nodes, options)
    else:
        weights = _preprocess_chunk(as_symmetric(graphs.to_numpy(), ids), ids, nodes, options)
    result = with_step_recorded(graphs.copy(data=weights), asdict(options))
    view = view_behind(graphs, whole_matrices=True)
    if view is None or not nodes.all():
        return result
    return with_view(result, _preprocessed_view(view, ids, options))


def _preprocessed_view(view: StoreView, ids: np.ndarray, options: Preprocessing) -> StoreView:
    """Return the view of the new weights. A scale needs a first pass, for each matrix's extent."""
    if options.transform == "rank" or not view.streams_edges:
        change = partial(_preprocess_edges, ids=ids, options=options)
        return view.changed(change, float, options.steps, whole_matrices=True)
    view = view.changed(partial(_transform_edges, ids=ids, options=options), float, steps=3)
    if options.scale is None:
        return view
    runner, in_store_order = DaskRunner(), np.argsort(view.positions[0])
    reader, n_weights = view.in_tasks(runner), math.prod(view.shape[1:]) / 2
    parts = [
        runner.add(_extents, reader, own, cost=view.cost_of_reading(len(own) * n_weights))
        for own in np.array_split(in_store_order, math.ceil(len(ids) / MEASURED_AT_ONCE))
    ]
    extents = runner.add(_in_sample_order, parts, in_store_order)
    return view.changed(partial(_scale_edges, options=options), float, 1, (runner, extents))


def _preprocess_edges(
    weights: np.ndarray, place: Place, _: None, ids: np.ndarray, options: Preprocessing
) -> None:
    for edges, sample in zip(weights, ids[place.samples], strict=True):
        options.apply(edges, sample)


def _transform_edges(
    weights: np.ndarray, place: Place, _: None, ids: np.ndarray, options: Preprocessing
) -> None:
    weights[:] = options.transformed(weights, ids[place.samples])


def _scale_edges(
    weights: np.ndarray, place: Place, extents: np.ndarray, options: Preprocessing
) -> None:
    options.rescale(weights, extents[place.samples, *place.layer])


def _extents(view: StoreView, samples: np.ndarray) -> np.ndarray:
    """Return the `_extent` of each of these samples' matrices, as ``(sample, ..., 3)``."""
    extents = np.empty((len(samples), *view.shape[1:-2], 3))
    for layer in np.ndindex(view.shape[1:-2]):
        by_tile = [_extent(view.edges(samples, layer, *view.ends(tile))) for tile in view.tiles]
        low, high, size = np.transpose(by_tile)
        extents[:, *layer] = np.column_stack([low.min(axis=1), high.max(axis=1), size.sum(axis=1)])
    return extents


def _in_sample_order(parts: list[np.ndarray], samples: np.ndarray) -> np.ndarray:
    return np.concatenate(parts)[np.argsort(samples)]


def _preprocess_lazily(
    weights: da.Array, ids: np.ndarray, nodes: np.ndarray, options: Preprocessing
) -> da.Array:
    runner, sizes = DaskRunner(), weights.chunks[0]
    ends = np.cumsum(sizes)[:-1]
    inputs = runner.chunks_of(weights).flat, np.split(ids, ends), np.split(nodes, ends)
    cost = chunk_cost(weights, options.steps, copies=1)
    parts = [
        runner.add(_preprocess_chunk, chunk, own_ids, own_nodes, options, cost=cost)
        for chunk, own_ids, own_nodes in zip(*inputs, strict=True)
    ]
    return lazy_samples(runner, parts, sizes, weights.shape, float, "preprocess")


def _preprocess_chunk(
    matrices: np.ndarray, ids: np.ndarray, nodes: np.ndarray, options: Preprocessing
) -> np.ndarray:
    """Return ``(n, ..., V, V)`` symmetric matrices changed, given their ``(n, V)`` real nodes."""
    result = np.zeros(matrices.shape)
    above_diagonal = ~np.tri(matrices.shape[-1], dtype=bool)
    for index in np.ndindex(matrices.shape[:-2]):
        sample = index[0]
        is_edge = above_diagonal & np.outer(nodes[sample], nodes[sample])
        weights = matrices[index][is_edge].astype(float)
        options.apply(weights, ids[sample])
        result[index][is_edge] = result[index].T[is_edge] = weights
    return result
