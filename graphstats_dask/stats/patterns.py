"""The edges that go with a model's predictions (Haufe et al. 2014).

A model's own weights do not say where the effect lies. It also gives weight to edges that carry
only noise, to cancel that noise in others, and a kernel model has no weights for edges at all. The
covariance of each edge with the predictions has neither fault. Each map here is one weighted sum
over the samples, so the graphs are read once, a chunk at a time.
"""

import math
from collections.abc import Hashable

import numpy as np
import xarray as xr

from graphstats_dask.attributes import portable
from graphstats_dask.errors import InputError, format_list
from graphstats_dask.execution.arrays import as_dask_array, lazy_entries
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import DaskRunner, TaskResult
from graphstats_dask.graphs.chunks import symmetric_chunks
from graphstats_dask.graphs.validation import validate_graphs
from graphstats_dask.kernels.blocks import spans
from graphstats_dask.numerics.regression import centred_within, indicators
from graphstats_dask.schema import N_NODES, NODE, NODE_2, REPEAT, SAMPLE, sample_ids
from graphstats_dask.stats.results import to_zarr_dtype, versions

NETWORK, NETWORK_2 = "network", "network_2"
DIMENSIONS: dict[str, tuple[str, ...]] = {  # of each variable, after those of the maps
    "pattern": (NODE, NODE_2),
    "correlation": (NODE, NODE_2),
    "stability": (NODE, NODE_2),
    "node_correlation": (NODE,),
}
MOST_FOLDS = 50  # Stability is taken over the first repeats, as many as have this many folds.
FEWEST_IN_FOLD = 4  # Smaller folds are merged, as a single sample has no covariance.
# Each chunk of graphs gives maps × folds × edges sums. Repeats are left out to keep them few.
USUAL_SUMS, MAX_SUMS = 8_000_000, 100_000_000


def patterns(
    result: xr.Dataset, graphs: xr.DataArray, *, network: str | None = "auto"
) -> xr.Dataset:
    """Map the edges that go with a model's out-of-sample predictions, whatever its kernel.

    The map describes the model, and is no test. It means something only if the model predicts
    better than chance. To test single edges, use `localize`.

    Parameters
    ----------
    result : xarray.Dataset
        A result of `predict`, or of `cbt` for two groups. Of a prediction, only what the graphs add
        to the covariates counts. Edges are compared with it within each test fold.
    graphs : xarray.DataArray
        Graphs with node correspondence that have the result's samples. They need not be the ones
        behind its kernel. A dimension that the result has too, such as a band, is matched by label.
    network : str or None, default "auto"
        The node coordinate to summarise by. ``"auto"`` takes ``network`` if there is one.

    Returns
    -------
    xarray.Dataset
        A lazy result. ``pattern(..., node, node_2)`` is each edge's covariance with the
        predictions, which are scaled to a standard deviation of 1, so it is in the weights' units.
        ``correlation`` is that over the edge's standard deviation. ``stability`` is the share of
        the test folds in which the covariance has the same sign, where chance gives a little over
        a half. ``node_correlation`` is the mean absolute correlation of each node's edges, and
        ``network_correlation(..., network, network_2)`` the mean between two networks. The
        diagonal, and an edge that some sample lacks, are NaN.

    References
    ----------
    Haufe S, Meinecke F, Görgen K, et al. (2014). On the interpretation of weight vectors of linear
    models in multivariate neuroimaging. NeuroImage 87, 96–110.

    Examples
    --------
    >>> import graphstats_dask as gs
    >>> graphs = gs.datasets.cohort(200)
    >>> fit = gs.predict(gs.kernels.dce(graphs), "age", n_repeats=2, n_permutations=1)
    >>> pattern = gs.patterns(fit, graphs)
    >>> within = pattern.network_correlation.sel(network="visual", network_2="visual")
    >>> bool(within < -0.3)
    True
    """
    result = result.to_dataset() if isinstance(result, xr.DataTree) else result
    output = _model_output(result)
    graphs = _graphs_of(output, validate_graphs(graphs))
    n_folds = 1 if result.attrs["holdout"] else len(result.attrs.get("fold_sizes", ()))
    n_folds = min(
        n_folds or result.attrs["n_folds"], max(result.sizes[SAMPLE] // FEWEST_IN_FOLD, 1)
    )
    sizes, n_nodes = {**output.sizes, **graphs.sizes}, graphs.sizes[NODE]
    maps = {dim: size for dim, size in sizes.items() if dim not in (REPEAT, SAMPLE, NODE, NODE_2)}
    sums_per_fold = math.prod(maps.values()) * math.comb(n_nodes, 2)
    most_folds = min(MOST_FOLDS, USUAL_SUMS // sums_per_fold)
    n_repeats = min(result.sizes[REPEAT], max(most_folds // n_folds, 1))
    if sums_per_fold * n_folds > MAX_SUMS:
        raise InputError(
            f"{math.prod(maps.values())} maps of {n_nodes} nodes are too much at once. Select "
            "fewer outcomes or kernels of the result with sel."
        )
    names, codes = _networks(graphs, network)

    runner = DaskRunner()
    by_repeat = [
        runner.whole(as_dask_array(values.variable.set_dims([*maps, REPEAT, SAMPLE]).data))
        for values in (output, result["outer_fold"])
    ]
    n_weights = math.prod(maps.values()) * (2 + n_repeats * n_folds) * sizes[SAMPLE]
    cost = Cost(steps=40 * output.size + 5 * n_weights, result=8 * n_weights)
    order = output.indexes[SAMPLE].get_indexer(graphs.indexes[SAMPLE])
    weights = runner.add(_sample_weights, *by_repeat, n_repeats, n_folds, order, cost=cost)
    sums = _lazy_sums(runner, graphs, weights, maps, n_repeats * n_folds)
    cost = Cost(steps=sums_per_fold * 200, scratch=sums_per_fold * 100, result=sums_per_fold * 48)
    summary = runner.add(_describe_edges, sums, n_nodes, codes, cost=cost)

    own_dims = dict(DIMENSIONS)
    coords = _labels(output, graphs)
    if len(names):
        own_dims["network_correlation"] = NETWORK, NETWORK_2
        sizes |= {NETWORK: len(names), NETWORK_2: len(names)}
        coords |= {NETWORK: names, NETWORK_2: names, "node_network": (NODE, names[codes])}
    layout = {
        name: (tuple(sizes[dim] for dim in (*maps, *own)), float) for name, own in own_dims.items()
    }
    arrays = lazy_entries(runner, summary, layout)
    attrs = {key: result.attrs.get(key) for key in ("labels", "kernel", "group_sizes", "n_samples")}
    attrs |= {"method": "patterns", "model": result.method, "n_folds": n_repeats * n_folds}
    variables = {name: ((*maps, *own), arrays[name]) for name, own in own_dims.items()}
    return xr.Dataset(variables, coords, portable(attrs | versions()))


def _model_output(result: xr.Dataset) -> xr.DataArray:
    """Return what the graphs made the model say of each sample, as (..., repeat, sample)."""
    method = result.attrs.get("method") if isinstance(result, xr.Dataset) else None
    if method == "predict":
        output = result["prediction"] - result["baseline_prediction"]
    elif method == "cbt" and "decision" in result and len(result.group_sizes) == 2:
        output = result["decision"]
    else:
        raise InputError(
            "patterns needs the result of predict, or of cbt for two groups, with each sample's "
            "prediction. Give that first, and the graphs second. For more groups, test each pair."
        )
    if not {REPEAT, SAMPLE} <= set(output.dims):
        raise InputError("patterns needs the result's repeats and samples. Do not select one.")
    return output


def _graphs_of(output: xr.DataArray, graphs: xr.DataArray) -> xr.DataArray:
    """Return the graphs of the output's samples, lined up in every other dimension of both.

    The samples stay in the graphs' order. In another, each chunk would need pieces of all chunks.
    """
    if N_NODES in graphs.coords:
        raise InputError("Graphs without node correspondence have no common edges to map.")
    graphs = graphs.assign_coords({SAMPLE: sample_ids(graphs).astype(object)})
    for dim in graphs.dims[:-2]:
        if dim not in output.dims and dim not in output.coords:
            continue
        wanted = output[dim].to_numpy()
        absent = np.setdiff1d(wanted, graphs[dim].to_numpy())
        if len(absent):
            raise InputError(
                f"The graphs lack the result's {dim} {format_list(absent)}. Give the graphs that "
                "the kernel was built from."
            )
        if dim == SAMPLE:
            wanted = graphs[dim].to_numpy()[graphs.indexes[dim].isin(wanted)]
        if not np.array_equal(wanted, graphs[dim]):
            graphs = graphs.sel({dim: wanted})
    return graphs


def _sample_weights(
    output: np.ndarray, folds: np.ndarray, n_repeats: int, n_folds: int, order: np.ndarray
) -> np.ndarray:
    """Return the weights ``(..., sum, sample)`` of the sums that `_describe_edges` needs.

    The first gives an edge's mean, the second its covariance with the predictions, and each further
    one that covariance within one fold. A sample that was not scored weighs nothing. The samples
    are returned in this ``order``.
    """
    folds = np.broadcast_to(np.where(folds >= 0, folds % n_folds, -1), output.shape)
    scores = np.zeros(output.shape)
    for row in np.ndindex(output.shape[:-1]):
        scored = folds[row] >= 0
        # Each fold's model has an offset of its own, which says nothing about the edges.
        centred = centred_within(output[row][scored, None], folds[row][scored])[:, 0]
        scores[row][scored] = centred / (centred.std() or 1)
    is_scored = folds[..., 0, :] >= 0
    share = is_scored / is_scored.sum(axis=-1, keepdims=True)
    by_fold = [
        scores[..., repeat, :] * (folds[..., repeat, :] == fold)
        for repeat, fold in np.ndindex(n_repeats, n_folds)
    ]
    return np.stack([share, share * scores.mean(axis=-2), *by_fold], axis=-2).take(order, axis=-1)


def _lazy_sums(
    runner: DaskRunner,
    graphs: xr.DataArray,
    weights: TaskResult,
    maps: dict[Hashable, int],
    n_folds: int,
) -> TaskResult:
    """Return `_chunk_sums` over all graphs. None is read before the predictions are known."""
    chunks = xr.Variable(graphs.dims, symmetric_chunks(graphs))
    # A dimension that only the result has gets length 1, so the graphs are not repeated along it.
    lined_up = chunks.set_dims([SAMPLE, *maps, NODE, NODE_2]).data
    n_sums = math.prod(maps.values()) * (4 + n_folds) * math.comb(graphs.sizes[NODE], 2)
    parts, own_chunks = [], runner.chunks_again(lined_up, weights).flat
    for chunk, (start, stop) in zip(own_chunks, spans(lined_up.chunks[0]), strict=True):
        n_weights = (stop - start) * graphs.size // len(graphs)
        cost = Cost(
            products=(stop - start) * n_sums,
            steps=5 * n_weights + 2 * n_sums,
            scratch=8 * (n_weights + n_sums),
            result=8 * n_sums,
        )
        parts.append(runner.add(_chunk_sums, chunk, weights, start, cost=cost))
    cost = Cost(steps=2 * n_sums, result=8 * n_sums)
    while len(parts) > 1:  # Added in pairs, only a few sums are in memory at a time.
        pairs = (parts[at : at + 2] for at in range(0, len(parts), 2))
        parts = [runner.add(_add_sums, pair, cost=cost) for pair in pairs]
    return parts[0]


def _add_sums(parts: list[np.ndarray]) -> np.ndarray:
    return sum(parts[1:], parts[0])


def _chunk_sums(chunk: np.ndarray, weights: np.ndarray, start: int) -> np.ndarray:
    """Return ``(..., sum, edge)``: the share of gaps, the mean square, and each weighted sum."""
    upper = np.triu_indices(chunk.shape[-1], 1)
    edges = np.moveaxis(chunk[..., upper[0], upper[1]], 0, -2).astype(float, order="C")
    weights, is_gap = weights[..., start : start + len(chunk)], ~np.isfinite(edges)
    edges[is_gap] = 0
    share = weights[..., :1, :]
    return np.concatenate([share @ is_gap, share @ edges**2, weights @ edges], axis=-2)


def _describe_edges(sums: np.ndarray, n_nodes: int, network: np.ndarray) -> dict[str, np.ndarray]:
    """Return the variables of the result. ``network`` has a code for each node, or is empty."""
    gaps, mean_square, mean, covariance, *by_fold = np.moveaxis(sums, -2, 0)
    pattern, variance = np.where(gaps > 0, np.nan, covariance), mean_square - mean**2
    correlation = pattern / np.sqrt(np.where(variance > 1e-13 * mean_square, variance, np.nan))
    agreeing = np.mean([own * pattern > 0 for own in by_fold], axis=0)
    stability = np.where(np.isnan(correlation), np.nan, agreeing)

    variables, upper = {}, np.triu_indices(n_nodes, 1)
    by_edge = {"pattern": pattern, "correlation": correlation, "stability": stability}
    for name, values in by_edge.items():
        matrices = variables[name] = np.full((*values.shape[:-1], n_nodes, n_nodes), np.nan)
        matrices[..., upper[0], upper[1]] = matrices[..., upper[1], upper[0]] = values
    known, is_known = np.nan_to_num(variables["correlation"]), ~np.isnan(variables["correlation"])
    with np.errstate(invalid="ignore"):  # A mean of no edges is NaN.
        variables["node_correlation"] = np.abs(known).sum(axis=-1) / is_known.sum(axis=-1)
        if len(network):
            members = indicators(network)
            total, count = (members.T @ values @ members for values in (known, is_known))
            variables["network_correlation"] = total / count
    return variables


def _networks(graphs: xr.DataArray, network: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the networks' names, and each node's code. Both are empty if there are none."""
    columns = [str(name) for name, own in graphs.coords.items() if own.dims == (NODE,)]
    if network == "auto":
        network = next((name for name in columns if name.lower() == NETWORK), None)
    if network is not None and network not in columns:
        raise InputError(f"There is no node column {network!r}. They are {format_list(columns)}.")
    values = [] if network is None else list(map(str, graphs[network].to_numpy()))
    return np.unique(np.array(values, object), return_inverse=True)


def _labels(output: xr.DataArray, graphs: xr.DataArray) -> dict[Hashable, object]:
    """Return the coordinates of both that describe no sample."""
    columns = {**output.coords.variables, **graphs.coords.variables}
    return {
        name: (column.dims, to_zarr_dtype(column.data))
        for name, column in columns.items()
        if not {SAMPLE, REPEAT} & set(column.dims)
    }
