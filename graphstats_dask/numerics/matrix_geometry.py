"""Logarithms of correlation matrices, and the geometric mean of many such matrices."""

from dataclasses import dataclass

import numpy as np

from graphstats_dask.errors import InputError
from graphstats_dask.numerics.sized import Sized

# A matrix counts as singular if its smallest eigenvalue is below this share of its largest.
SINGULAR = 1e-10
# Negative eigenvalues above this are those of a singular matrix, after rounding.
ROUNDING = 1e-12
# The geometric mean is found once a `MeanEstimate` has an error below this.
TOLERANCE = 1e-8


def shrunk_logarithm(correlations: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return log((1 − s) C₊ + s I), where C₊ is C with its negative eigenvalues set to 0.

    Two nodes with r = 1 have the eigenvalues 0 and 2, which shrink to 0.1 and 1.9. So their edge
    is (log 1.9 − log 0.1) / 2:

    >>> float(shrunk_logarithm(np.ones((2, 2)), 0.1)[0, 1].round(4))
    1.4722
    """
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    return _logarithm((1 - shrinkage) * np.maximum(eigenvalues, 0) + shrinkage, eigenvectors)


def shrunk(correlations: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return (1 − s) C₊ + s I, where C₊ is C with its negative eigenvalues set to 0."""
    identity = np.eye(len(correlations))
    try:  # This finds that there are none in a tenth of the time that the eigenvalues take.
        np.linalg.cholesky(correlations + ROUNDING * identity)
    except np.linalg.LinAlgError:
        eigenvalues, eigenvectors = np.linalg.eigh(correlations)
        correlations = _from_spectrum(np.maximum(eigenvalues, 0), eigenvectors)
    return (1 - shrinkage) * correlations + shrinkage * identity


def whitened_logarithm(matrix: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Return log(W C Wᵀ) for a positive definite matrix C and an invertible W."""
    return _logarithm(*np.linalg.eigh(whitening @ matrix @ whitening.T))


def _logarithm(eigenvalues: np.ndarray, eigenvectors: np.ndarray) -> np.ndarray:
    if eigenvalues.min() <= SINGULAR * eigenvalues.max():
        raise InputError(
            "A correlation matrix is singular, as when a scan has fewer time points than regions, "
            "so it has no logarithm. Raise shrinkage, for example to its default of 0.1."
        )
    return _from_spectrum(np.log(eigenvalues), eigenvectors)


def _from_spectrum(eigenvalues: np.ndarray, eigenvectors: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix that has these eigenvalues and eigenvectors."""
    return (eigenvectors * eigenvalues) @ eigenvectors.T


@dataclass(frozen=True)
class MeanEstimate(Sized):
    """An estimate M of the geometric mean of positive definite matrices, held as W M Wᵀ = I.

    At the geometric mean, the matrices' ``whitened_logarithm`` averages to zero. Elsewhere that
    average is the direction in which M should move, so each pass over the matrices gives one step
    of gradient descent.

    Examples
    --------
    The geometric mean of 2 and 8 is 4, which is whitened by 1/2:

    >>> matrices, estimate = [np.array([[2.0]]), np.array([[8.0]])], MeanEstimate(np.eye(1))
    >>> while not estimate.converged:
    ...     logarithms = [whitened_logarithm(matrix, estimate.whitening) for matrix in matrices]
    ...     estimate = estimate.improved(np.mean(logarithms, axis=0))
    >>> estimate.inverse_square_root().round(6).tolist()
    [[0.5]]
    """

    whitening: np.ndarray
    last_direction: np.ndarray | None = None
    last_step_size: float = 1.0
    error: float = np.inf  # The root mean square of the eigenvalues of the last direction.

    @property
    def converged(self) -> bool:
        return self.error < TOLERANCE

    def improved(self, mean_logarithm: np.ndarray) -> "MeanEstimate":
        """Return the next estimate, given the mean of the logarithms under this one's whitening."""
        step_size = self._step_size(mean_logarithm)
        eigenvalues, eigenvectors = np.linalg.eigh(mean_logarithm)
        change = _from_spectrum(np.exp(-step_size * eigenvalues / 2), eigenvectors)
        error = float(np.sqrt(np.mean(eigenvalues**2)))
        return MeanEstimate(change @ self.whitening, mean_logarithm, step_size, error)

    def inverse_square_root(self) -> np.ndarray:
        """Return M^(−1/2), the one whitening that is symmetric and so keeps the nodes' meaning."""
        _, singular_values, right_vectors = np.linalg.svd(self.whitening)
        return _from_spectrum(singular_values, right_vectors.T)

    def _step_size(self, direction: np.ndarray) -> float:
        """Return the Barzilai–Borwein step size: one over the curvature along the last step.

        The usual step size of 1 overshoots when the matrices lie far apart, as connectomes do.
        The curvature is never below 1, except by rounding.
        """
        if self.last_direction is None:
            return 1.0
        last_step = self.last_step_size * self.last_direction
        change_in_gradient = self.last_direction - direction
        curvature = np.vdot(last_step, change_in_gradient) / np.vdot(last_step, last_step)
        return 1 / max(float(curvature), 1.0)
