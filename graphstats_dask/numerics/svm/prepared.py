"""The work that all splits of a kernel share."""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.folds import TEST, TRAIN, Splits
from graphstats_dask.numerics.simd import padded
from graphstats_dask.numerics.svm.admm import factorization, schedule
from graphstats_dask.numerics.svm.admm.factorization import Operators
from graphstats_dask.numerics.svm.admm.product import aligned
from graphstats_dask.numerics.svm.one_vs_one import make_problems
from graphstats_dask.numerics.svm.projection import StratumMeans, project_out

# Each covariate adds a direction in which ADMM converges slowly.
FEWEST_SAMPLES_PER_COVARIATE = 8
TRIAL_FITS = 4
TRIAL_C = np.logspace(-3, 4, 18)


class Nuisance(NamedTuple):
    """What is taken out of a kernel. An intercept alone is left out, as it changes no SVM."""

    strata: np.ndarray | None = None  # codes, whose means over all samples are taken out
    training_strata: np.ndarray | None = None  # codes, whose means in each training set are
    # Columns to regress out in each training set, of which the first is the intercept.
    covariates: np.ndarray | None = None


class PreparedKernel(NamedTuple):
    """A kernel as the solvers want it. Neither centring nor scaling changes what an SVM decides."""

    kernel: np.ndarray  # padded and centred, with a mean diagonal of 1, or zero if it was constant
    scale: float  # what it was divided by
    covariates: np.ndarray  # a padded row for each
    training_strata: np.ndarray | None
    admm: Operators | None = None  # None if only the active set can fit it

    @property
    def is_constant(self) -> bool:
        return not self.kernel.diagonal().any()


def prepare_kernel(kernel: np.ndarray, nuisance: Nuisance, allow_admm: bool) -> PreparedKernel:
    """Return the kernel centred and scaled, and with all that ADMM needs but its matrix P."""
    n, (strata, training_strata, covariates) = len(kernel), nuisance
    intercept = np.full((n, 1), n**-0.5)
    covariates = np.empty((n, 0)) if covariates is None else covariates
    covariate_rows = padded(covariates.shape[1], n)
    covariate_rows[:, :n] = covariates.T
    if strata is None:
        centred = padded(n, n)
        project_out(intercept, kernel, out=centred[:, :n])
    else:
        centred = StratumMeans(strata, np.ones(n)).out_of_kernel(kernel)
    scale = float(np.trace(centred)) / n
    if scale <= 1e-13 * abs(np.trace(kernel)) / n:  # Only rounding is left.
        return PreparedKernel(padded(n, n), 1.0, covariate_rows, training_strata)
    centred /= scale
    prepared = PreparedKernel(centred, scale, covariate_rows, training_strata)
    has_many_covariates = FEWEST_SAMPLES_PER_COVARIATE * len(covariate_rows) > n
    if not allow_admm or has_many_covariates or training_strata is not None:
        return prepared
    constraints = np.linalg.qr(covariates)[0] if covariates.size else intercept
    n_strata = 1 if strata is None else int(strata.max()) + 1
    operators = factorization.plan_operators(centred[:, :n], constraints, n_strata)
    return prepared._replace(admm=operators)


def step_matrix(prepared: PreparedKernel) -> np.ndarray | None:
    """Return ADMM's matrix P, or None if the kernel does not suit ADMM."""
    return None if prepared.admm is None else factorization.step_matrix(prepared.admm)


def with_matrix(prepared: PreparedKernel, matrix: np.ndarray | None) -> PreparedKernel:
    """Return the kernel with its `step_matrix`, or left to the active set if ADMM stalls on it."""
    if prepared.admm is None or matrix is None:
        return prepared._replace(admm=None)
    operators = prepared.admm._replace(matrix=aligned(matrix))
    if operators.is_doubtful and _stalls(operators, prepared.covariates):
        return prepared._replace(admm=None)
    return prepared._replace(admm=operators)


def factorized(prepared: PreparedKernel) -> PreparedKernel:
    """Return the kernel `with_matrix`, which is made here unless it has one."""
    if prepared.admm is None or len(prepared.admm.matrix):
        return prepared
    return with_matrix(prepared, step_matrix(prepared))


def _stalls(operators: Operators, covariate_rows: np.ndarray) -> bool:
    """Return whether ADMM gives up any of a few fits to random labels.

    Zero eigenvalues do no harm if the groups can still be separated, which they alone do not tell.
    """
    rng, shape = np.random.default_rng(0), (TRIAL_FITS, len(operators.constraints))
    role = np.where(rng.random(shape) < 0.8, TRAIN, TEST).astype(np.int8)
    splits = Splits(rng.integers(2, size=shape, dtype=np.int8), role)
    C_start, C_stop = np.zeros(TRIAL_FITS, np.int64), np.full(TRIAL_FITS, len(TRIAL_C))
    problems = make_problems(splits, 2, C_start, C_stop, balanced=False)
    return bool(schedule.solve(operators, problems, TRIAL_C, role, covariate_rows).any())
