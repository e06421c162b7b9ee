"""Direct connection embedding: a base kernel on the edge weights."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from graphstats_dask.kernels.bases import (
    Base,
    base_pairs,
    learns_nothing,
    named_base_pairs,
)
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.blocks import Pairs
from graphstats_dask.kernels.gram import build, chosen
from graphstats_dask.kernels.samples import Samples


def dce(
    graphs: xr.DataArray, *, base: Any = "gaussian", bandwidth: Any = None, reference: Any = None
) -> xr.DataArray:
    """Compare graphs by the weights of their upper triangles.

    Parameters
    ----------
    graphs
        Graphs with node correspondence.
    base : {"gaussian", "laplacian", "linear"}, callable or list
        exp(−d²/σ²), exp(−d/σ) or x·y, with d the Euclidean distance. A callable takes two arrays
        of rows, as scikit-learn's pairwise kernels do.
    bandwidth : float or list, optional
        σ. By default, the median distance between distinct ``reference`` samples.
    reference : IDs or booleans, optional
        The samples that fix the default bandwidth; all by default.

    Returns
    -------
    xarray.DataArray
        The lazy kernel ``(..., sample, sample_2)``.

    Examples
    --------
    >>> from graphstats_dask import as_connectomes
    >>> dce(as_connectomes([[0, 0, 0], [3, 4, 0]]), bandwidth=10).values.round(4).tolist()
    [[1.0, 0.7788], [0.7788, 1.0]]
    """
    recipe = partial(_recipe, reference=chosen(graphs, "reference", reference))
    parameters = {"base": base, "bandwidth": bandwidth}
    free = learns_nothing(base, bandwidth)
    return build(graphs, "dce", recipe, parameters, label_free=free, reference=reference)


def _recipe(samples: Samples, base: Base, bandwidth: float | None, reference: np.ndarray) -> Pairs:
    if isinstance(base, str):
        return named_base_pairs(samples.compare_edges, base, bandwidth, reference)
    return base_pairs(samples.features(Batch.vectors), samples.n_edges, base, bandwidth, reference)
