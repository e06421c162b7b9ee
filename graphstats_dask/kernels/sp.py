"""The shortest-path (SP) kernel."""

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


def sp_features(
    batch: Batch, threshold: float | None = None, density: float | None = None
) -> np.ndarray:
    """Return each graph's histogram of shortest paths."""
    from graphstats_dask.numerics.hops import path_counts

    return histograms([path_counts(*graph) for graph in neighbour_lists(batch, threshold, density)])


def _define(
    threshold: float | None, density: float | None, labels: str | bool | None
) -> KernelSpec:
    check_cut(threshold, density)
    features = partial(sp_features, threshold=threshold, density=density)
    per_node = None if labels else 8  # With labels, each pair of nodes can have its own key.
    cost = partial(walk_cost, passes=100 if labels else 4)
    return histogram_kernel(features, labels, per_node, cost)


@register(_define, estimator="SP")
def sp(
    graphs: xr.DataArray,
    *,
    threshold: Sweep[float | None] = None,
    density: Sweep[float | None] = None,
    labels: str | bool = True,
) -> xr.DataArray:
    """Compare binary graphs by how many pairs of nodes lie at each number of hops.

    Parameters
    ----------
    graphs : xarray.DataArray
        Graphs, with or without node correspondence.
    threshold : float or list, optional
        An edge is a weight above it. Weighted graphs need this or ``density``.
    density : float or list, optional
        An edge is a positive weight in this strongest share. Ties at the cut are all kept.
    labels : bool or str
        True uses the coordinate ``node_label`` if the graphs have it. A name uses that coordinate,
        so ``"node"`` uses the regions' names. Two paths match only if their ends' labels do.

    Returns
    -------
    xarray.DataArray
        The lazy, cosine-normalised kernel ``(..., sample, sample_2)``. Each list adds a dimension.

    References
    ----------
    Borgwardt KM, Kriegel HP (2005). Shortest-path kernels on graphs. IEEE International Conference
    on Data Mining, 74–81.

    Examples
    --------
    A path has the hop counts (2, 1), and a triangle (3, 0):

    >>> import graphstats_dask as gs
    >>> from graphstats_dask import as_connectomes
    >>> gs.kernels.sp(as_connectomes([[1, 0, 1], [1, 1, 1]])).values.round(4).tolist()
    [[1.0, 0.8944], [0.8944, 1.0]]
    """
    graphs = validate_graphs(graphs)
    parameters = {"threshold": threshold, "density": density}
    return build(graphs, "sp", _define, {**parameters, "labels": label_coordinate(graphs, labels)})
