"""Support vector machines for many splits of one kernel, at every value of C."""

from typing import Any, NamedTuple

import numpy as np

from graphstats_dask.numerics.folds import Splits
from graphstats_dask.numerics.simd import padded
from graphstats_dask.numerics.svm import exact, splitting
from graphstats_dask.numerics.svm.contests import Contests, pose
from graphstats_dask.numerics.svm.operators import operators, spectrum

# Past this C, for a mean diagonal of 1, rounding in the kernel would decide the fit.
LARGEST_C = 1e9


class Prepared(NamedTuple):
    """A kernel as the solvers want it. Neither centring nor scaling changes what an SVM decides."""

    kernel: np.ndarray  # centred, with a mean diagonal of 1, or all zero if it was constant
    scale: float
    covariates: np.ndarray
    spectrum: tuple[np.ndarray, np.ndarray] | None


def prepare(
    kernel: np.ndarray, strata: np.ndarray, covariates: np.ndarray, fast: bool = True
) -> Prepared:
    """The work that is done once for a kernel. Without ``fast``, only the exact solver runs.

    ``strata`` are orthonormal columns, which are projected out now, and ``covariates`` are
    regressed out in each training set. Either may have no columns. For the fast solver, the first
    covariate is the intercept.
    """
    n = len(kernel)
    ones = np.full((n, 1), n**-0.5)
    centred = _without(strata if strata.size else ones, kernel)
    scale = float(np.trace(centred)) / n
    if scale <= 1e-13 * abs(np.trace(kernel)) / n:
        return Prepared(np.zeros_like(centred), 1.0, covariates, None)
    centred /= scale
    if not fast:
        return Prepared(centred, scale, covariates, None)
    fixed = np.linalg.qr(covariates)[0] if covariates.size else ones
    found = spectrum(_without(fixed, centred), fixed, strata.shape[1])
    return Prepared(centred, scale, covariates, found)


def _without(basis: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """The kernel of what is orthogonal to these orthonormal columns."""
    image = kernel @ basis
    image -= basis @ (basis.T @ image) / 2
    change = np.hstack([basis, image]) @ np.hstack([image, basis]).T
    return np.subtract(kernel, change, out=change)


class Machine:
    """Fits one kernel, at values of ``C`` that ascend."""

    def __init__(self, prepared: Prepared, C: np.ndarray, n_groups: int, balanced: bool) -> None:
        n, covariates = len(prepared.kernel), prepared.covariates
        self.C = np.minimum(C * prepared.scale, LARGEST_C)
        self.n_groups, self.balanced = n_groups, balanced
        self.kernel, self.covariates = padded(n, n), padded(covariates.shape[1], n)
        self.kernel[:, :n], self.covariates[:, :n] = prepared.kernel, covariates.T
        self.operators = prepared.spectrum and operators(*prepared.spectrum)

    def decide(self, splits: Splits, needed: Any = None) -> tuple[Contests, np.ndarray]:
        """The verdicts of every contest, and the number of unconverged fits in each split.

        ``needed`` says for each split how many of the values of C, by default all.
        """
        needed = np.full(len(splits.role), len(self.C)) if needed is None else needed
        posed = pose(splits, self.n_groups, needed, self.balanced)
        left = np.ones(len(posed.sign), bool)
        if self.operators:
            left = splitting.decide(self.operators, posed, self.C, splits.role, self.covariates)
        failures = exact.decide(self.kernel, posed, self.C, left, splits.role, self.covariates)
        return posed, failures.reshape(len(splits.role), -1).sum(axis=1)
