"""The tangent kernel: matrix logarithms, after whitening by the reference samples' mean."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import xarray as xr

from graphstats_dask.errors import InputError
from graphstats_dask.execution.cost import Cost
from graphstats_dask.kernels.bases import Base, vector_kernel
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.correlations import (
    DEFAULT_SHRINKAGE,
    AsCorrelations,
    check_shrinkage,
    checked,
    correlation_matrices,
    correlation_reader,
    edge_features,
    logarithm_cost,
)
from graphstats_dask.kernels.gram import build
from graphstats_dask.kernels.parameters import SampleChoice, Sweep
from graphstats_dask.kernels.spec import KernelSpec, ReferenceGraphs, register
from graphstats_dask.numerics.matrix_geometry import MeanEstimate, shrunk, whitened_logarithm

# Real studies need about 10 passes at the default shrinkage. Those after that compute nothing.
USUAL_PASSES, N_PASSES = 10, 30
# Rounding can keep the mean of nearly singular matrices from converging. This much does no harm.
LARGEST_ERROR = 1e-4

Matrices = Callable[[Batch], Iterator[np.ndarray]]


def _shrunk_matrices(
    batch: Batch, shrinkage: float, as_correlations: AsCorrelations
) -> Iterator[np.ndarray]:
    return (shrunk(matrix, shrinkage) for matrix in correlation_matrices(batch, as_correlations))


def _fit_whitening(reference: ReferenceGraphs, matrices: Matrices) -> np.ndarray:
    """Return M^(−1/2) for the geometric mean M of the reference samples' matrices."""
    estimate = reference.apply(_first_estimate, reference.mean(_n_regions))
    for _ in range(N_PASSES):
        is_done = reference.apply(_has_converged, estimate)
        mean_logarithm = reference.mean(_logarithms, estimate, matrices, needless=is_done)
        estimate = reference.apply(_next_estimate, estimate, mean_logarithm)
    return reference.apply(_final_whitening, estimate)


def _n_regions(batch: Batch) -> np.ndarray:
    return batch.nodes.sum(axis=1)


def _first_estimate(n_regions: float) -> MeanEstimate:
    return MeanEstimate(np.eye(round(n_regions)))


def _has_converged(estimate: MeanEstimate) -> bool:
    return bool(estimate.converged)


def _logarithms(batch: Batch, estimate: MeanEstimate, matrices: Matrices) -> np.ndarray:
    if estimate.converged:
        return np.zeros(len(batch.matrices))
    return np.array([whitened_logarithm(matrix, estimate.whitening) for matrix in matrices(batch)])


def _next_estimate(estimate: MeanEstimate, mean_logarithm: np.ndarray) -> MeanEstimate:
    return estimate if estimate.converged else estimate.improved(mean_logarithm)


def _final_whitening(estimate: MeanEstimate) -> np.ndarray:
    if estimate.error > LARGEST_ERROR:
        raise InputError(
            "The correlation matrices are so near to singular that their mean could not be found. "
            f"Raise shrinkage, for example to its default of {DEFAULT_SHRINKAGE}."
        )
    return estimate.inverse_square_root()


def _features(batch: Batch, whitening: np.ndarray, matrices: Matrices) -> np.ndarray:
    return edge_features(batch, (whitened_logarithm(own, whitening) for own in matrices(batch)))


def _cost(n_nodes: int) -> Cost:
    return logarithm_cost(n_nodes) + Cost(products=2.5 * n_nodes**3, steps=20 * n_nodes**2)


def _define(
    shrinkage: float, base: Base, bandwidth: float | None, as_correlations: AsCorrelations = checked
) -> KernelSpec:
    check_shrinkage(shrinkage)
    matrices = partial(_shrunk_matrices, shrinkage=shrinkage, as_correlations=as_correlations)
    fit = partial(_fit_whitening, matrices=matrices)
    features = partial(_features, matrices=matrices)
    return vector_kernel(features, base, bandwidth, fit=fit, cost=_cost, costly_passes=USUAL_PASSES)


@register(_define, estimator="Tangent")
def tangent(
    graphs: xr.DataArray,
    *,
    shrinkage: Sweep[float] = DEFAULT_SHRINKAGE,
    base: Sweep[Base] = "gaussian",
    bandwidth: Sweep[float | None] = None,
    reference: SampleChoice | None = None,
) -> xr.DataArray:
    """Compare correlation matrices in the tangent space at their mean, as nilearn does.

    Each matrix is shrunk as in `log_euclidean`, which gives S. With M the geometric mean of the
    reference samples' S, a graph's features are the upper triangle, without the diagonal, of
    log(M^(−1/2) S M^(−1/2)). Finding M makes this about ten times the work of `log_euclidean`.

    Parameters
    ----------
    graphs : xarray.DataArray
        Correlations or coherences, as for `log_euclidean`.
    shrinkage : float or list
        The share of the identity matrix in S, from 0 to below 1.
    base : {"gaussian", "laplacian", "linear", "correlation"}, callable or list
        The kernel between two vectors of features, as in `dce`.
    bandwidth : float or list, optional
        By default, the median distance between distinct reference samples.
    reference : IDs or booleans, optional
        The samples that fix the mean and the default bandwidth; all by default.

    Returns
    -------
    xarray.DataArray
        The lazy kernel ``(..., sample, sample_2)``. Each list adds a dimension.

    References
    ----------
    Varoquaux G, Baronnet F, Kleinschmidt A, Fillard P, Thirion B (2010). Detection of brain
    functional-connectivity difference in post-stroke patients using group-level covariance
    modeling.

    Examples
    --------
    With two regions and no shrinkage, the one feature is Fisher's z less its mean. Here that is
    ±0.549 / 2:

    >>> import graphstats_dask as gs
    >>> from graphstats_dask import as_connectomes
    >>> graphs = as_connectomes([[[1, 0], [0, 1]], [[1, 0.5], [0.5, 1]]])
    >>> gs.kernels.tangent(graphs, shrinkage=0, base="linear").values.round(4).tolist()
    [[0.0754, -0.0754], [-0.0754, 0.0754]]
    """
    define = partial(_define, as_correlations=correlation_reader(graphs, "tangent"))
    parameters = {"shrinkage": shrinkage, "base": base, "bandwidth": bandwidth}
    return build(graphs, "tangent", define, parameters, reference=reference)
