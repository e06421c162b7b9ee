"""Labelled graphs from what users hold: arrays, lists, DataFrames and networkx."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from graphstats_dask.errors import InputError, format_list
from graphstats_dask.graphs.chunks import symmetric_chunks, symmetric_copy
from graphstats_dask.graphs.coordinates import beside_table, with_coordinates
from graphstats_dask.graphs.validation import check_shape, unfold, validate_graphs
from graphstats_dask.numerics.symmetry import check_symmetrize
from graphstats_dask.schema import (
    MAX_SAMPLES,
    N_NODES,
    NODE,
    NODE_2,
    NODE_LABEL,
    SAMPLE,
    check_count,
)

if TYPE_CHECKING:
    import networkx as nx

# The coordinates that a list of graphs brings along, as keywords of `as_connectomes`.
Keywords = dict[str, list[Any]]
_UNALIGNED = "Fix that, or pass aligned=False if the nodes do not correspond."


def as_connectomes(
    data: ArrayLike | Sequence[object],
    *,
    symmetrize: str | None = None,
    aligned: bool = True,
    **coords: Any,
) -> xr.DataArray:
    """Label connectivity matrices, and make them symmetric.

    Parameters
    ----------
    data
        An ``(N, ..., V, V)`` NumPy or Dask array, ``(N, E)`` rows of upper triangles in the order
        of ``np.triu_indices(V, 1)``, a list of matrices or networkx graphs, or a DataArray.
        Data in memory are checked now, and Dask arrays when they are computed.
    symmetrize : {"mean", "max", "min", "sum", "upper", "lower", "magnitude"}, optional
        How to combine triangles that truly differ. One filled triangle needs no choice.
    aligned
        False if node i of one graph is not node i of the next. Sizes may then differ.
    **coords
        One value per sample, such as ``diagnosis=[...]``. ``sample`` gives the IDs, ``node`` the
        region names and ``node_label`` one label per node of each graph. A pair such as
        ``network=("node", values)`` lies along another dimension. A pandas Series that is
        indexed by sample ID is joined by it, and one with shuffled row numbers is refused. A
        MultiIndex on ``sample`` gives IDs such as ``"p1_pre"``, and its levels become columns.

    Returns
    -------
    xarray.DataArray
        ``connectivity(sample, ..., node, node_2)``, lazy if ``data`` is.

    Examples
    --------
    >>> import graphstats_dask as gs
    >>> graphs = gs.as_connectomes([[1, 2, 3], [4, 5, 6]], group=["a", "b"])
    >>> graphs.sel(sample="1").values.tolist()
    [[0.0, 4.0, 5.0], [4.0, 0.0, 6.0], [5.0, 6.0, 0.0]]
    """
    check_symmetrize(symmetrize)
    if isinstance(data, pd.DataFrame):
        coords = beside_table(data, coords)
    weights: object = data
    if isinstance(data, list | tuple):
        weights, found = _from_list(data, aligned, coords.get(SAMPLE))
        coords = found | coords
        if N_NODES in found and NODE_LABEL in coords:
            _check_label_counts(coords[NODE_LABEL], found[N_NODES])
    graphs = (
        _named_dimensions(weights) if isinstance(weights, xr.DataArray) else _from_array(weights)
    )
    graphs = validate_graphs(with_coordinates(graphs, coords))
    if not aligned and N_NODES not in graphs.coords:
        positions = np.arange(graphs.sizes[NODE])
        sizes = np.full(len(graphs), len(positions))
        graphs = graphs.assign_coords(
            {N_NODES: (SAMPLE, sizes), NODE: positions, NODE_2: positions}
        )
    if isinstance(graphs.data, da.Array):
        return graphs.copy(data=symmetric_chunks(graphs, symmetrize=symmetrize))
    values, *_ = symmetric_copy(graphs, symmetrize)
    return graphs.copy(data=values)


def _check_label_counts(labels: Iterable[object], sizes: list[int]) -> None:
    for number, (row, size) in enumerate(zip(labels, sizes, strict=False)):
        if isinstance(row, list | np.ndarray) and len(row) not in (size, max(sizes)):
            raise InputError(f"Graph {number} has {size} nodes, but {len(row)} labels.")


def _named_dimensions(data: xr.DataArray) -> xr.DataArray:
    """Name whichever of the three dimensions are not named yet: the first and the last two."""
    if data.ndim == 2:  # Each row holds a sample's edges.
        rows = data if SAMPLE in data.dims else data.rename({data.dims[0]: SAMPLE})
        rows = rows.transpose(SAMPLE, ...)
        of_samples = rows.isel({rows.dims[1]: 0}, drop=True).coords
        return _from_array(rows.data).assign_coords(of_samples).assign_attrs(data.attrs)
    unnamed = [dim for dim in data.dims if dim not in (SAMPLE, NODE, NODE_2)]
    names = {}
    for name, position in ((NODE_2, -1), (NODE, -1), (SAMPLE, 0)):
        if name not in data.dims and unnamed:
            names[unnamed.pop(position)] = name
    return data.rename(names).transpose(SAMPLE, ..., NODE, NODE_2, missing_dims="ignore")


def as_numbers(data: object) -> np.ndarray:
    """Return anything like an array as numbers in memory. Masked entries become NaN."""
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(float), np.nan)
    try:
        values = np.asarray(data.toarray() if hasattr(data, "toarray") else data)
        return values if values.dtype.kind in "biufc" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Weights must be an array of numbers ({error}). To load files, use read."
        ) from error


def _from_array(data: object) -> xr.DataArray:
    values = data if isinstance(data, da.Array) else as_numbers(data)
    if values.ndim < 2:
        raise InputError(f"Expected (N, V, V) matrices or (N, E) edge rows; got {values.shape}.")
    if values.ndim == 2:
        values = _from_edge_rows(values)
    middle = [f"dim_{axis}" for axis in range(1, values.ndim - 2)]
    return xr.DataArray(values, dims=(SAMPLE, *middle, NODE, NODE_2))


def _from_edge_rows(rows: np.ndarray | da.Array) -> np.ndarray | da.Array:
    """Return the matrices whose upper triangles are these rows."""
    n_rows, n_edges = rows.shape
    n_nodes = (1 + math.isqrt(1 + 8 * n_edges)) // 2
    is_square_in_memory = isinstance(rows, np.ndarray) and n_rows == n_edges > 1
    if is_square_in_memory and np.array_equal(rows, rows.T, equal_nan=True):
        raise InputError(
            f"This is one {n_rows} × {n_rows} matrix. Pass a list with one matrix per sample."
        )
    if math.comb(n_nodes, 2) != n_edges:
        raise InputError(
            f"Rows of {n_edges:,} values are not upper triangles: {n_nodes} nodes have "
            f"{math.comb(n_nodes, 2):,} edges, and {n_nodes + 1} have "
            f"{math.comb(n_nodes + 1, 2):,}."
        )
    check_shape(n_rows, n_nodes)
    if isinstance(rows, np.ndarray):
        return unfold(rows, n_nodes)
    whole_rows = rows.rechunk({1: -1})
    chunks = (whole_rows.chunks[0], (n_nodes,), (n_nodes,))
    meta = np.empty((0, 0, 0), rows.dtype)
    return whole_rows.map_blocks(unfold, n_nodes, new_axis=2, chunks=chunks, meta=meta)


def _from_list(
    items: Sequence[Any], aligned: bool, ids: Iterable[object] | None
) -> tuple[np.ndarray | da.Array | xr.DataArray, Keywords]:
    """Return the items as one array, and the coordinates that they carry."""
    check_count("The number of samples", len(items), 1, MAX_SAMPLES)
    names = [f"Sample {name}" for name in (range(len(items)) if ids is None else ids)]
    if len(names) != len(items):
        raise InputError(f"There are {len(items)} graphs, but {len(names)} sample IDs.")
    if all(isinstance(item, da.Array) for item in items):
        return da.stack(items), {}
    if all(isinstance(item, xr.DataArray) and item.ndim > 2 for item in items):
        try:
            return xr.concat(items, SAMPLE, coords="different", compat="equals", join="exact"), {}
        except ValueError as error:
            raise InputError(f"The graphs must have the same coordinates: {error}") from error

    items = [item.to_pandas() if _is_labelled_matrix(item) else item for item in items]
    found: Keywords = {}
    if all(hasattr(item, "adj") for item in items):  # This spares other users networkx's import.
        items, found = _from_networkx(items, names, aligned)
    elif aligned and all(isinstance(item, pd.DataFrame) for item in items):
        found[NODE] = _shared_nodes([list(item.columns) for item in items], names)
        items = [_in_node_order(item, found[NODE]) for item in items]
    matrices = [as_numbers(item) for item in items]
    if aligned:
        return _stacked(matrices, names), found
    return _padded(matrices, names), found | {N_NODES: [len(matrix) for matrix in matrices]}


def _stacked(matrices: list[np.ndarray], names: list[str]) -> np.ndarray:
    for name, matrix in zip(names, matrices, strict=True):
        if matrix.shape != matrices[0].shape:
            raise InputError(
                f"{name} has the shape {matrix.shape}, but {names[0]} has {matrices[0].shape}. "
                f"{_UNALIGNED}"
            )
    return np.stack(matrices)


def _padded(matrices: list[np.ndarray], names: list[str]) -> np.ndarray:
    """Return the matrices as one array, with zeros after the last node of the smaller ones."""
    for name, matrix in zip(names, matrices, strict=True):
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"{name} must be a square matrix; got the shape {matrix.shape}.")
    n_nodes = max(map(len, matrices))
    check_shape(len(matrices), n_nodes)
    return np.stack([np.pad(matrix, (0, n_nodes - len(matrix))) for matrix in matrices])


def _is_labelled_matrix(item: object) -> bool:
    return isinstance(item, xr.DataArray) and item.ndim == 2


def _in_node_order(table: pd.DataFrame, nodes: list[Hashable]) -> np.ndarray:
    """Return a table's matrix with its regions as in ``nodes``. Unnamed rows follow the columns."""
    if table.shape[0] != table.shape[1] or not table.columns.is_unique:
        return table.to_numpy()
    if set(table.index) != set(nodes):
        table = table.set_axis(table.columns)
    return table.loc[nodes, nodes].to_numpy()


def _shared_nodes(nodes: list[list[Any]], names: list[str]) -> list[Any]:
    """Return the first graph's nodes, which every other graph must have, in any order."""
    first = set(nodes[0])
    for name, own in zip(names, nodes, strict=True):
        if own != nodes[0] and (set(own) != first or len(own) != len(first)):
            difference = format_list(sorted(map(str, set(own) ^ first))) or "names repeat"
            raise InputError(
                f"{name} and {names[0]} do not have the same nodes ({difference}). {_UNALIGNED}"
            )
    return nodes[0]


def _from_networkx(
    graphs: Sequence["nx.Graph"], names: list[str], aligned: bool
) -> tuple[list[np.ndarray], Keywords]:
    """Return the graphs' adjacency matrices, and the names and labels of their nodes."""
    import networkx as nx

    orders = [list(graph) for graph in graphs]
    check_shape(len(graphs), max(map(len, orders)))
    found: Keywords = {}
    if aligned:
        nodes = _shared_nodes(orders, names)
        if all(isinstance(node, int) for node in nodes):
            found[NODE] = nodes = sorted(nodes)
        else:
            found[NODE] = [str(node) for node in nodes]
        orders = [nodes] * len(graphs)
    in_order = list(zip(graphs, orders, strict=True))
    labels = [
        [graph.nodes[node].get(NODE_LABEL, graph.nodes[node].get("label")) for node in order]
        for graph, order in in_order
    ]
    if any(label is not None for row in labels for label in row):
        if partly := [name for name, row in zip(names, labels, strict=True) if None in row]:
            raise InputError(f"{format_list(partly)}: some nodes have no label. Label all or none.")
        found[NODE_LABEL] = labels
    for name, graph in zip(names, graphs, strict=True):
        attributes = {key for *_, edge in graph.edges(data=True) for key in edge}
        if attributes and "weight" not in attributes:
            raise InputError(
                f"The edges of {name} have {format_list(sorted(attributes))} but no 'weight'. "
                "Pass networkx.to_numpy_array(graph, weight=...) to say which is the weight."
            )
    return [nx.to_numpy_array(graph, order) for graph, order in in_order], found
