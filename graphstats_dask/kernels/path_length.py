"""A base kernel on the characteristic path length."""

from typing import Any

import numpy as np
import xarray as xr

from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.measures import measure_kernel, networks
from graphstats_dask.kernels.topology import neighbour_lists


def path_length(
    graphs: xr.DataArray,
    *,
    threshold: Any = None,
    density: Any = None,
    base: Any = "gaussian",
    bandwidth: Any = None,
    reference: Any = None,
) -> xr.DataArray:
    """Compare graphs by one number: the mean shortest distance between their nodes.

    An edge is 1 / weight long, and a weight of 0 or less is no edge. Pairs of nodes that no path
    joins are left out, and a graph without edges has the length 0.

    Parameters
    ----------
    graphs
        Graphs, with or without node correspondence.
    threshold, density : float or list, optional
        Make the graphs binary first, as ``wl`` does, so that distances count hops.
    base, bandwidth, reference
        As in ``dce``, on that number.

    Returns
    -------
    xarray.DataArray
        The lazy kernel ``(..., sample, sample_2)``.

    Examples
    --------
    Two edges of weight 1/3 in a row give the distances 3, 3 and 6:

    >>> from graphstats_dask import as_connectomes
    >>> path_length(as_connectomes([[1 / 3, 0, 1 / 3], [1, 1, 1]]), base="linear").values.tolist()
    [[16.0, 4.0], [4.0, 1.0]]
    """
    parameters = {"threshold": threshold, "density": density, "base": base, "bandwidth": bandwidth}
    return measure_kernel(graphs, "path_length", path_features, parameters, reference, False)


def path_features(batch: Batch, threshold: float | None, density: float | None) -> np.ndarray:
    from graphstats_dask.numerics.hops import path_counts
    from graphstats_dask.numerics.measures import characteristic_path_length

    if threshold is None and density is None:
        return np.array([[characteristic_path_length(w)] for w in networks(batch, None, None)])
    lists = neighbour_lists(batch, threshold, density)
    counts = (path_counts(starts, neighbours, None).T for starts, neighbours, _ in lists)
    return np.array([[hops @ pairs / max(pairs.sum(), 1)] for hops, pairs in counts])
