"""The Weisfeiler–Lehman (WL) subtree kernel."""

from functools import partial

import numpy as np
import xarray as xr

from graphstats_dask.graphs.validation import validate_graphs
from graphstats_dask.kernels.batch import Batch, label_coordinate
from graphstats_dask.kernels.gram import build
from graphstats_dask.kernels.parameters import Sweep
from graphstats_dask.kernels.spec import KernelSpec, register
from graphstats_dask.kernels.topology import (
    check_cut,
    histogram_kernel,
    histograms,
    neighbour_lists,
    walk_cost,
)
from graphstats_dask.schema import check_count

MAX_ITERATIONS = 100


def wl_features(
    batch: Batch, threshold: float | None = None, density: float | None = None, iterations: int = 1
) -> np.ndarray:
    """Return each graph's histogram of neighbourhoods."""
    from graphstats_dask.numerics.subtrees import subtree_counts

    graphs = neighbour_lists(batch, threshold, density)
    return histograms([subtree_counts(*graph, iterations) for graph in graphs])


def _define(
    threshold: float | None, density: float | None, iterations: int, labels: str | bool | None
) -> KernelSpec:
    check_cut(threshold, density)
    iterations = check_count("iterations", iterations, 0, MAX_ITERATIONS)
    features = partial(wl_features, threshold=threshold, density=density, iterations=iterations)
    per_node = max(8, 2 * (iterations + 1))  # A node can have its own key and count at each depth.
    return histogram_kernel(features, labels, per_node, partial(walk_cost, passes=iterations))


@register(_define, estimator="WL")
def wl(
    graphs: xr.DataArray,
    *,
    threshold: Sweep[float | None] = None,
    density: Sweep[float | None] = None,
    iterations: Sweep[int] = 1,
    labels: str | bool = True,
) -> xr.DataArray:
    """Compare binary graphs by their counts of neighbourhoods.

    Parameters
    ----------
    graphs : xarray.DataArray
        Graphs, with or without node correspondence.
    threshold : float or list, optional
        An edge is a weight above it. Weighted graphs need this or ``density``.
    density : float or list, optional
        An edge is a positive weight in this strongest share. Ties at the cut are all kept.
    iterations : int or list
        The depth of the neighbourhoods. All depths from 0 count.
    labels : bool or str
        True uses the coordinate ``node_label`` if the graphs have it. A name uses that coordinate,
        so ``"node"`` uses the regions' names. Without labels, a node starts with its degree.

    Returns
    -------
    xarray.DataArray
        The lazy, cosine-normalised kernel ``(..., sample, sample_2)``. Each list adds a dimension.

    References
    ----------
    Shervashidze N, Schweitzer P, van Leeuwen EJ, Mehlhorn K, Borgwardt KM (2011). Weisfeiler-Lehman
    graph kernels. Journal of Machine Learning Research 12, 2539–2561.

    Examples
    --------
    A path and a triangle share only the degree 2, which they have once and three times:

    >>> import graphstats_dask as gs
    >>> from graphstats_dask import as_connectomes
    >>> gs.kernels.wl(as_connectomes([[1, 0, 1], [1, 1, 1]])).values.round(4).tolist()
    [[1.0, 0.2236], [0.2236, 1.0]]
    """
    graphs = validate_graphs(graphs)
    parameters = {"threshold": threshold, "density": density, "iterations": iterations}
    return build(graphs, "wl", _define, {**parameters, "labels": label_coordinate(graphs, labels)})
