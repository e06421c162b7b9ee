"""The matrices that the fast solver shares among all SVMs on a kernel, and products with them."""

from typing import Any, NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined
from graphstats_dask.numerics.simd import LANES, fma, load, padded, splat, store

NULL = 1e-5  # An eigenvalue below this is rounding.
LADDER = 1.5  # between two values of ρ


class Spectrum(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    step: float  # ρ over the eigenvalue that it follows
    peak: float  # the kernel's largest diagonal entry


class Operators(NamedTuple):
    """The matrices for one kernel, each in panels one vector wide."""

    kernel: np.ndarray
    spread: float  # the range of the kernel's entries, off the diagonal
    matrices: np.ndarray  # each distinct P
    rho: np.ndarray  # for each P
    safety: np.ndarray  # for each P: how many residuals a decision value must be from zero
    rung: np.ndarray  # for each number of free coefficients, the P that suits it

    def __reduce__(self) -> tuple[Any, ...]:
        return _realigned, tuple(self)


def _realigned(kernel: np.ndarray, spread: float, matrices: np.ndarray, *rest: Any) -> Operators:
    """Arrays reach another worker at any address, and products are slower off a cache line."""
    panels = padded(len(matrices) + 1, len(kernel) - 1, dtype=np.float32)
    panels[:-1], panels[-1] = matrices, kernel
    return Operators(panels[-1], spread, panels[:-1], *rest)


def spectrum(kernel: np.ndarray, fixed: np.ndarray, n_strata: int, peak: float) -> Spectrum | None:
    """The eigenpairs of a kernel with a mean diagonal of 1, if it suits the fast solver.

    ``fixed`` are orthonormal columns in its null space, along which P must not move.
    """
    # Rounding first makes every later bit independent of how the kernel was summed.
    values, vectors = np.linalg.eigh(np.round(kernel * 2.0**24) / 2.0**24)
    # All but a few must be well above zero. With more samples, more iterations are worth it.
    n = len(values)
    if values[min(fixed.shape[1] + n_strata + n // 10, n // 2)] < min(0.02, 2 / n):
        return None
    vectors -= fixed @ (fixed.T @ vectors)
    # β must travel far along a covariate, and a smaller ρ gets it there sooner.
    return Spectrum(
        values.clip(0), vectors.astype(np.float32), 1.6 if fixed.shape[1] == 1 else 1, peak
    )


def form(found: Spectrum) -> Operators:
    """Choose ρ for each number of free coefficients, on a ladder so that few matrices are needed.

    With m of them, the iteration is quickest for a ρ near the m-th largest eigenvalue. The
    factors were fitted to counts of iterations on nine kernels of 40 to 600 samples.
    """
    values, vectors, step, peak = found
    n, typical = len(values), values[len(values) // 2]
    suited = step * np.quantile(
        values[values > NULL], np.maximum(0.98 - 1.4 * np.arange(n + 1) / n, 0.15)
    )
    steps = np.emath.logn(LADDER, np.maximum(suited / typical, 0.1))
    rungs, rung = np.unique(np.round(steps), return_inverse=True)
    rho = typical * LADDER**rungs
    left, square = padded(2, n + 3, n, dtype=np.float32)
    right, panels = _blank(1, n)[0], _blank(len(rho) + 1, n)
    square[:n, :n] = vectors.T
    _pack(square, right, n)
    for out, scaling in zip(panels, [*(r / (values + r) for r in rho), values], strict=True):
        np.multiply(vectors, scaling.astype(np.float32), out=left[:n, :n])
        product(left, right, square, np.arange(n + 3), n, n)
        _pack(square, out, n)
    np.fill_diagonal(square[:n], 0)
    # A residual hides more of the error, the further the large eigenvalues lie above ρ, and an
    # outlying sample magnifies it.
    rho, safety = np.array([rho, (4 + np.mean(values**2) / rho) * max(1, peak / 4)], np.float32)
    return Operators(panels[-1], float(np.ptp(square)), panels[:-1], rho, safety, rung)


def _blank(count: int, n: int) -> np.ndarray:
    return padded(count, padded(n).size * n, dtype=np.float32)


def _pack(matrix: np.ndarray, out: np.ndarray, n: int) -> None:
    panels = matrix[:n].reshape(n, -1, LANES).swapaxes(0, 1)
    out[: panels.size].reshape(panels.shape)[:] = panels


@compiled
def product(
    rows: np.ndarray, panels: np.ndarray, out: np.ndarray, active: np.ndarray, count: int, n: int
) -> None:
    """``out[i] = rows[i] @ matrix`` for the first ``count`` of ``active``, rounded up to fours."""
    start = 0
    while start < n:
        left = (n - start + LANES - 1) // LANES
        three = left == 3 or left > 4
        for k in range(0, count, 4):
            if three:
                _tile(rows, panels[start * n :], out, active[k:], start, n, True)
            else:
                _tile(rows, panels[start * n :], out, active[k:], start, n, False)
        start += (2 + three) * LANES


@inlined
def _tile(
    rows: np.ndarray,
    panels: np.ndarray,
    out: np.ndarray,
    active: np.ndarray,
    start: int,
    n: int,
    three: bool,
) -> None:
    """Four rows times two or three panels, whose sums all stay in registers."""
    zero = splat(np.float32(0))
    a = b = c = d = zero, zero, zero
    ra, rb, rc, rd = rows[active[0]], rows[active[1]], rows[active[2]], rows[active[3]]
    for j in range(n):
        third = load(panels, (2 * n + j) * LANES) if three else zero
        line = load(panels, j * LANES), load(panels, (n + j) * LANES), third
        a, b = _add(a, ra[j], line), _add(b, rb[j], line)
        c, d = _add(c, rc[j], line), _add(d, rd[j], line)
    _put(out[active[0]], start, a, three)
    _put(out[active[1]], start, b, three)
    _put(out[active[2]], start, c, three)
    _put(out[active[3]], start, d, three)


@inlined
def _add(sums: Any, by: float, line: Any) -> Any:
    return fma(line[0], by, sums[0]), fma(line[1], by, sums[1]), fma(line[2], by, sums[2])


@inlined
def _put(row: np.ndarray, start: int, sums: Any, three: bool) -> None:
    store(row, start, sums[0])
    store(row, start + LANES, sums[1])
    if three:
        store(row, start + 2 * LANES, sums[2])
