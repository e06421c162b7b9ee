"""Support vector machines for many splits of one kernel, at every value of C."""

from typing import Any, NamedTuple

import numpy as np

from graphstats_dask.numerics.folds import Splits
from graphstats_dask.numerics.simd import padded
from graphstats_dask.numerics.svm import exact, splitting
from graphstats_dask.numerics.svm.contests import Contests, pose
from graphstats_dask.numerics.svm.operators import Operators, Spectrum, form, spectrum

# Past this C, for a mean diagonal of 1, rounding in the kernel would decide the fit.
LARGEST_C = 1e9


class Prepared(NamedTuple):
    """A kernel as the solvers want it. Neither centring nor scaling changes what an SVM decides."""

    kernel: np.ndarray  # padded and centred, with a mean diagonal of 1, or zero if it was constant
    scale: float
    covariates: np.ndarray  # padded rows
    fast: Spectrum | Operators | None

    @property
    def constant(self) -> bool:
        return not self.kernel.diagonal().any()


def prepare(
    kernel: np.ndarray,
    strata: np.ndarray,
    covariates: np.ndarray,
    fast: bool = True,
    formed: bool = True,
) -> Prepared:
    """The work that is done once for a kernel.

    Parameters
    ----------
    strata
        Orthonormal columns, perhaps none, which are projected out now.
    covariates
        Columns, perhaps none, to regress out in each training set.
    fast
        Whether the fast solver may run. It needs the intercept as the first of any covariates.
    formed
        Whether its matrices are formed now. They take ten times the memory of the spectrum.
    """
    n = len(kernel)
    ones, square, rows = np.full((n, 1), n**-0.5), padded(n, n), padded(covariates.shape[1], n)
    centred, rows[:, :n] = _without(strata if strata.size else ones, kernel), covariates.T
    scale = float(np.trace(centred)) / n
    if scale <= 1e-13 * abs(np.trace(kernel)) / n:
        return Prepared(square, 1.0, rows, None)
    centred = np.divide(centred, scale, out=square[:, :n])
    fixed = np.linalg.qr(covariates)[0] if covariates.size else ones
    fast &= 8 * covariates.shape[1] <= n  # Each covariate adds a direction of slow convergence.
    peak = centred.diagonal().max()
    found = spectrum(_without(fixed, centred), fixed, strata.shape[1], peak) if fast else None
    return Prepared(square, scale, rows, form(found) if found and formed else found)


def _without(basis: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """The kernel of what is orthogonal to these orthonormal columns."""
    image = kernel @ basis
    image -= basis @ (basis.T @ image) / 2
    change = np.hstack([basis, image]) @ np.hstack([image, basis]).T
    return np.subtract(kernel, change, out=change)


class Machine:
    """Fits one kernel, at values of ``C`` that ascend."""

    def __init__(self, prepared: Prepared, C: np.ndarray, n_groups: int, balanced: bool) -> None:
        self.kernel, scale, self.covariates, fast = prepared
        self.C, self.n_groups, self.balanced = np.minimum(C * scale, LARGEST_C), n_groups, balanced
        self.operators = form(fast) if isinstance(fast, Spectrum) else fast

    def decide(self, splits: Splits, only: Any = None) -> tuple[Contests, np.ndarray]:
        """The verdicts of every contest, and the number of unconverged fits in each split.

        ``only`` has for each split the one C that is wanted. By default all are.
        """
        zeros = np.zeros(len(splits.role), np.int64)
        first, needed = (zeros, zeros + len(self.C)) if only is None else (only, only + 1)
        posed = pose(splits, self.n_groups, first, needed, self.balanced)
        left = np.ones(len(posed.sign), bool)
        if self.operators:
            left = splitting.decide(self.operators, posed, self.C, splits.role, self.covariates)
        failures = exact.decide(self.kernel, posed, self.C, left, splits.role, self.covariates)
        return posed, failures.reshape(len(splits.role), -1).sum(axis=1)
