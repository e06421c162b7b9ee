"""Covariates are regressed out of the kernel in each training set, by a change of low rank.

Each is made orthonormal on the training samples, as e. Let f be e on them and zero elsewhere.
With a = Kf − (fᵀKf) e / 2, removing that covariate takes e aᵀ + a eᵀ away from K.

The exact solver forms that kernel. The fast one keeps its shared matrices, which have the
covariates projected out of all samples, and corrects each product with them.
"""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.folds import TRAIN
from graphstats_dask.numerics.jit import inlined
from graphstats_dask.numerics.simd import (
    LANES,
    add_scaled,
    dot,
    largest,
    load,
    maximum,
    padded,
    store,
)


class Corrections(NamedTuple):
    """The fast solver's ``(covariate, contest, sample)`` arrays, which leave the intercept out."""

    e: np.ndarray
    f: np.ndarray
    u: np.ndarray  # a shared matrix times f, and then what is made of that
    covariates: np.ndarray
    basis: np.ndarray  # e and f of one split, in double precision


def corrections(covariates: np.ndarray, rows: int, n: int) -> Corrections:
    e, f, u = padded(3, max(len(covariates) - 1, 0), rows, n, dtype=np.float32)
    return Corrections(e, f, u, covariates, padded(3, len(covariates), n))


@inlined
def orthonormalise(covariates: np.ndarray, role: np.ndarray, basis: np.ndarray) -> bool:
    """Fill ``basis`` with e and f. Returns whether each covariate adds to those before it.

    One that does not gets rows of zeros. The third part of ``basis`` is room to work in.
    """
    n, trained, independent = len(role), basis[2, 0], True
    for i in range(n):
        trained[i] = role[i] == TRAIN
    for k in range(len(covariates)):
        covariate, e, f = covariates[k], basis[0, k], basis[1, k]
        for i in range(0, n, LANES):
            store(e, i, load(covariate, i))
        for earlier in range(k):
            add_scaled(e, -dot(e, basis[1, earlier], n), basis[0, earlier], n)
        for i in range(0, n, LANES):
            store(f, i, load(e, i) * load(trained, i))
        square = dot(f, f, n)
        adds = square > 1e-12 * dot(covariate, covariate, n)
        scale, independent = 1 / np.sqrt(square) if adds else 0.0, independent and adds
        for i in range(0, n, LANES):
            store(e, i, load(e, i) * scale)
            store(f, i, load(f, i) * scale)
    return independent


@inlined
def remove(kernel: np.ndarray, basis: np.ndarray, out: np.ndarray) -> None:
    """Write the kernel of what the covariates leave."""
    n, e, f, a = len(kernel), basis[0], basis[1], basis[2, 0]
    for k in range(len(e)):
        source = out if k else kernel
        for i in range(n):
            a[i] = dot(source[i], f[k], n)
        add_scaled(a, -dot(f[k], a, n) / 2, e[k], n)
        for i in range(n):
            for j in range(0, n, LANES):
                store(out[i], j, load(source[i], j) - load(a, j) * e[k, i] - load(e[k], j) * a[i])


@inlined
def enter(c: Corrections, row: int, role: np.ndarray) -> bool:
    """Set a contest's e and f. Returns whether the fast solver can correct for them."""
    independent = orthonormalise(c.covariates, role, c.basis)
    for k in range(len(c.e)):
        for i in range(len(role)):
            c.e[k, row, i], c.f[k, row, i] = c.basis[0, k + 1, i], c.basis[1, k + 1, i]
    return independent


@inlined
def correct_kernel(c: Corrections, row: int, beta: np.ndarray, image: np.ndarray, n: int) -> float:
    """Given u = Kf, turn ``image`` = Kβ into that of the kernel without the covariates.

    Returns a bound on how much wider the range of that kernel's entries is.
    """
    wider = 0.0
    for k in range(len(c.e)):
        e, f, a = c.e[k, row], c.f[k, row], c.u[k, row]
        for earlier in range(k):
            add_scaled(a, -dot(c.u[earlier, row], f, n), c.e[earlier, row], n)
        add_scaled(a, -dot(f, a, n) / 2, e, n)
        add_scaled(image, -dot(a, beta, n), e, n)
        add_scaled(image, -dot(e, beta, n), a, n)
        wider += 4 * _peak(e, n) * _peak(a, n)
    return wider


@inlined
def factor(c: Corrections, row: int, n: int) -> None:
    """Given u = Pf, make P + Σ u uᵀ the matrix P of the kernel without the covariates.

    β moves along each f at no cost, which adds (I − P) F (Fᵀ (I − P) F)⁻¹ Fᵀ (I − P) to P.
    """
    for k in range(len(c.e)):
        f, u = c.f[k, row], c.u[k, row]
        for i in range(0, n, LANES):
            store(u, i, load(f, i) - load(u, i))
        for earlier in range(k):
            add_scaled(u, -dot(c.u[earlier, row], f, n), c.u[earlier, row], n)
        add_scaled(u, 1 / np.sqrt(dot(u, f, n)) - 1, u, n)


@inlined
def correct_step(c: Corrections, row: int, w: np.ndarray, x: np.ndarray, n: int) -> None:
    """Add Σ u uᵀw to ``x`` = Pw."""
    for k in range(len(c.e)):
        add_scaled(x, dot(c.u[k, row], w, n), c.u[k, row], n)


@inlined
def _peak(row: np.ndarray, n: int) -> float:
    peak = abs(load(row, 0))
    for i in range(LANES, n, LANES):
        peak = maximum(abs(load(row, i)), peak)
    return largest(peak)
