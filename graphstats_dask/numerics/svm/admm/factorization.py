"""The matrix P = ρ(K + ρI)⁻¹ that all SVMs on a kernel share, and its step size ρ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.simd import Single
from graphstats_dask.numerics.svm.admm.copies import Copies, find_copies
from graphstats_dask.numerics.svm.admm.inverse import invert
from graphstats_dask.numerics.svm.admm.product import aligned, pack, unpack
from graphstats_dask.numerics.svm.admm.spectrum import eigenvalues_of
from graphstats_dask.numerics.svm.admm.units import choose_units
from graphstats_dask.numerics.svm.projection import ROWS_AT_A_TIME, projected_rows

ZERO_EIGENVALUE = 1e-5  # An eigenvalue below this is rounding.
FEWEST_SAMPLES_FOR_TRIAL = 300  # With fewer, the active set is as quick on a doubtful kernel.


class Operators(NamedTuple):
    """What the fits on one kernel share. The matrices are packed for `multiply_rows`."""

    kernel: np.ndarray
    kernel_range: float  # of its entries off the diagonal
    constraints: np.ndarray  # orthonormal columns in its null space, along which β must not move
    copies: Copies
    unit: np.ndarray  # the d of `units`
    is_doubtful: bool  # whether it has so many small eigenvalues that ADMM may stall
    rho: Single
    safety: Single  # how many of ADMM's residuals a decision value must be from zero
    trading_safety: Single  # and how many violations, for `trades`
    largest_traded_C: float
    matrix: np.ndarray  # P, which is empty until it is made

    def __reduce__(self) -> tuple[Callable[..., "Operators"], tuple[object, ...]]:
        return _received, tuple(self)


def _received(*fields: object) -> Operators:
    sent = Operators._make(fields)
    return sent._replace(kernel=aligned(sent.kernel), matrix=aligned(sent.matrix))


def plan_operators(kernel: np.ndarray, constraints: np.ndarray, n_strata: int) -> Operators | None:
    """Return all but the matrix P, for a mean diagonal of 1, or None if ADMM would be slow."""
    n, n_constraints = constraints.shape
    rounded = np.empty((n, n), np.float32)
    for rows, values in projected_rows(constraints, kernel):
        # Rounding makes every later bit independent of how the kernel was summed.
        rounded[rows] = np.rint(values * 2.0**24) / 2.0**24
    copies = find_copies(rounded, constraints)
    n_harmless_zeros = copies.n_redundant + n_strata - 1
    if n_harmless_zeros > n // 2:
        return None
    panels, unit, diagonal = pack(rounded), choose_units(rounded), rounded.diagonal().copy()
    np.fill_diagonal(rounded, 0)
    kernel_range = float(np.ptp(rounded))
    np.fill_diagonal(rounded, diagonal)
    in_units = _in_units(rounded, unit)

    all_eigenvalues = eigenvalues_of(in_units)
    eigenvalues = all_eigenvalues[n_harmless_zeros:].clip(0)
    # All but a few should be well above zero. With more samples, more iterations are worth it.
    n_small = np.count_nonzero(eigenvalues < min(0.02, 2 / n))
    is_doubtful = bool(n_small > n_constraints + len(eigenvalues) // 10)
    if n_small >= len(eigenvalues) // 2 or (is_doubtful and n < FEWEST_SAMPLES_FOR_TRIAL):
        return None
    rho = _choose_rho(eigenvalues, has_covariates=n_constraints > 1)
    if all_eigenvalues[0] < -rho / 2 * unit.min() ** 2:  # as a coarsely rounded kernel may have
        return None
    # A residual hides more of the error, the further the large eigenvalues lie above ρ, and an
    # outlying sample magnifies it.
    mean_squared_eigenvalue = np.einsum("ij,ij->i", in_units, in_units).mean(dtype=float)
    safety = (4 + mean_squared_eigenvalue / rho) * max(1, in_units.diagonal().max() / 4)
    # Most coefficients come free as C times a typical eigenvalue nears 1. Trades are quicker than
    # ADMM until then, and the more so in a large study.
    largest_traded_C = min(0.3 + n / 400, 0.8) / max(np.median(eigenvalues), 0.2)
    return Operators(
        kernel=panels,
        kernel_range=kernel_range,
        constraints=np.ascontiguousarray(constraints),
        copies=copies,
        unit=unit,
        is_doubtful=is_doubtful,
        rho=np.float32(rho),
        safety=np.float32(safety),
        trading_safety=np.float32(3 * max(1, diagonal.max() / 4)),
        largest_traded_C=float(largest_traded_C),
        matrix=np.empty(0, np.float32),
    )


def _in_units(kernel: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Overwrite the kernel with dᵢKᵢⱼdⱼ, and return it."""
    kernel *= unit
    kernel *= unit[:, None]
    return kernel


def _choose_rho(eigenvalues: np.ndarray, has_covariates: bool) -> float:
    """Return a ρ amid the eigenvalues. The factors were fitted to counts of iterations.

    β must travel far along a covariate, and a smaller ρ gets it there sooner.
    """
    low, high = np.quantile(eigenvalues[eigenvalues > ZERO_EIGENVALUE], [0.15, 0.7])
    low = max(low, 0.1 * np.median(eigenvalues))
    return float(np.sqrt(low * high)) * (0.85 if has_covariates else 1.35)


def step_matrix(operators: Operators) -> np.ndarray | None:
    """Return P in the samples' units, or None if K + ρI is not positive definite.

    It is found in double precision, and kept in single.
    """
    n, unit = len(operators.unit), operators.unit.astype(float)
    matrix = _in_units(unpack(operators.kernel, n), unit / np.sqrt(float(operators.rho)))
    matrix.flat[:: n + 1] += 1
    try:
        invert(matrix)
    except np.linalg.LinAlgError:  # An estimate of the eigenvalues may miss a negative one.
        return None
    # To keep the constraints Z, the inverse M loses M Z (Zᵀ M Z)⁻¹ Zᵀ M.
    constraints = operators.constraints * unit[:, None]
    left = matrix @ constraints
    right = np.linalg.solve(constraints.T @ left, left.T)
    for start in range(0, n, ROWS_AT_A_TIME):
        rows = slice(start, start + ROWS_AT_A_TIME)
        matrix[rows] -= left[rows] @ right
    return pack(matrix)
