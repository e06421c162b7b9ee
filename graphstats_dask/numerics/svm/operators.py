"""The matrices that the fast solver shares among all SVMs on a kernel, and products with them."""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import compiled
from graphstats_dask.numerics.simd import SINGLES, fma, load, padded, splat, store

LADDER = 1.5  # between two values of ρ


class Operators(NamedTuple):
    """The matrices for one kernel and list of C, each in panels one vector wide."""

    kernel: np.ndarray
    spread: float  # the range of the kernel's entries, off the diagonal
    matrices: np.ndarray  # each distinct P
    matrix: np.ndarray  # which of them each C uses
    rho: np.ndarray  # for each C
    safety: np.ndarray  # for each C: how many residuals a decision value must be from zero


def spectrum(
    kernel: np.ndarray, fixed: np.ndarray, n_strata: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The eigenpairs of a kernel with a mean diagonal of 1, if it suits the fast solver.

    ``fixed`` are orthonormal columns in its null space, along which P must not move.
    """
    # Rounding first makes every later bit independent of how the kernel was summed.
    values, vectors = np.linalg.eigh(np.round(kernel * 2.0**24) / 2.0**24)
    # All but a few must be well above zero. With more samples, more iterations are worth it.
    n = len(values)
    if values[min(fixed.shape[1] + n_strata + n // 10, n // 2)] < min(0.02, 2 / n):
        return None
    return values.clip(0), (vectors - fixed @ (fixed.T @ vectors)).astype(np.float32)


def operators(values: np.ndarray, vectors: np.ndarray, C: np.ndarray) -> Operators:
    """Choose ρ for each C, on a ladder so that few matrices are needed, and form them.

    Free coefficients converge fastest with ρ near a typical eigenvalue, held ones near 1/C.
    """
    n, typical = len(values), values[len(values) // 2]
    rungs = np.round(np.emath.logn(LADDER, 1 + np.minimum(1 / C, 10) / typical))
    rungs, matrix = np.unique(rungs, return_inverse=True)
    rho = typical * LADDER**rungs
    panels = padded(len(rho) + 1, -(-n // SINGLES) * n * SINGLES, dtype=np.float32)
    right, left, square = (padded(rows, n, dtype=np.float32) for rows in (n, n + 3, n + 3))
    right[:, :n] = vectors.T
    _pack(right, panels[-1], n)
    right = padded(panels.shape[1], dtype=np.float32)
    right[: panels.shape[1]] = panels[-1]
    for out, scaling in zip(panels, [*(r / (values + r) for r in rho), values], strict=True):
        left[:n, :n] = vectors * scaling.astype(np.float32)
        product(left, right, square, np.arange(n + 3), n, n)
        _pack(square, out, n)
    np.fill_diagonal(square[:n], 0)
    # A residual hides more of the error, the further the large eigenvalues lie above ρ.
    safety = 2 + np.mean(values**2) / (2 * rho[matrix])
    return Operators(panels[-1], float(np.ptp(square)), panels[:-1], matrix, rho[matrix], safety)


def _pack(matrix: np.ndarray, out: np.ndarray, n: int) -> None:
    panels = matrix[:n].reshape(n, -1, SINGLES)[:, : -(-n // SINGLES)].swapaxes(0, 1)
    out[: panels.size].reshape(panels.shape)[:] = panels


@compiled
def product(
    rows: np.ndarray, panels: np.ndarray, out: np.ndarray, active: np.ndarray, count: int, n: int
) -> None:
    """``out[i] = rows[i] @ matrix`` for the first ``count`` of ``active``, rounded up to fours."""
    for start in range(0, n, SINGLES):
        panel = panels[start * n :]
        for k in range(0, count, 4):
            a, b, c, d = (
                rows[active[k]],
                rows[active[k + 1]],
                rows[active[k + 2]],
                rows[active[k + 3]],
            )
            sum_a = sum_b = sum_c = sum_d = splat(np.float32(0))
            for j in range(n):
                line = load(panel, j * SINGLES)
                sum_a, sum_b = fma(line, a[j], sum_a), fma(line, b[j], sum_b)
                sum_c, sum_d = fma(line, c[j], sum_c), fma(line, d[j], sum_d)
            store(out[active[k]], start, sum_a)
            store(out[active[k + 1]], start, sum_b)
            store(out[active[k + 2]], start, sum_c)
            store(out[active[k + 3]], start, sum_d)
