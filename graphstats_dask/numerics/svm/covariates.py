"""Covariates are regressed out of the kernel in each training set, by a change of low rank.

Each is made orthonormal on the training samples, as e. Let f be e on them and zero elsewhere.
With a = Kf − (fᵀKf) e / 2, removing that covariate takes e aᵀ + a eᵀ away from K.

The active set forms that kernel. ADMM keeps its shared matrices, which have the covariates
projected out of all samples, and corrects each product with them.
"""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.folds import TRAIN
from graphstats_dask.numerics.jit import inlined
from graphstats_dask.numerics.simd import (
    LANES,
    Single,
    add_scaled,
    dot,
    largest,
    load,
    maximum,
    padded,
    store,
)


class Basis(NamedTuple):
    """The covariates, and what they become in one split. Each is ``(covariate, sample)``."""

    covariates: np.ndarray
    e: np.ndarray
    f: np.ndarray
    scratch: np.ndarray  # (sample,)


class Corrections(NamedTuple):
    """ADMM's arrays ``(covariate, row, sample)`` in single precision, without the intercept."""

    e: np.ndarray
    f: np.ndarray
    u: np.ndarray  # a shared matrix times f, and then what is made of that
    basis: Basis


def allocate_basis(covariates: np.ndarray, n: int) -> Basis:
    e, f = padded(2, len(covariates), n)
    return Basis(covariates, e, f, padded(n))


def allocate_corrections(covariates: np.ndarray, n_rows: int, n: int) -> Corrections:
    e, f, u = padded(3, max(len(covariates) - 1, 0), n_rows, n, dtype=np.float32)
    return Corrections(e, f, u, allocate_basis(covariates, n))


@inlined
def orthonormalise(basis: Basis, role: np.ndarray) -> bool:
    """Fill e and f by Gram–Schmidt, and return whether each covariate adds to those before it.

    One that does not gets rows of zeros.
    """
    n, is_trained, all_independent = len(role), basis.scratch, True
    for i in range(n):
        is_trained[i] = role[i] == TRAIN
    for k in range(len(basis.covariates)):
        covariate, e, f = basis.covariates[k], basis.e[k], basis.f[k]
        for i in range(0, n, LANES):
            store(e, i, load(covariate, i))
        for earlier in range(k):
            add_scaled(e, -dot(e, basis.f[earlier], n), basis.e[earlier], n)
        for i in range(0, n, LANES):
            store(f, i, load(e, i) * load(is_trained, i))
        squared_length = dot(f, f, n)
        is_independent = squared_length > 1e-12 * dot(covariate, covariate, n)
        all_independent = all_independent and is_independent
        scale = 1 / np.sqrt(squared_length) if is_independent else 0.0
        for i in range(0, n, LANES):
            store(e, i, load(e, i) * scale)
            store(f, i, load(f, i) * scale)
    return all_independent


@inlined
def regress_out(kernel: np.ndarray, basis: Basis, out: np.ndarray) -> None:
    """Write K − e aᵀ − a eᵀ, for one covariate after another."""
    n, a = len(kernel), basis.scratch
    for k in range(len(basis.e)):
        source, e, f = out if k else kernel, basis.e[k], basis.f[k]
        for i in range(n):
            a[i] = dot(source[i], f, n)
        add_scaled(a, -dot(f, a, n) / 2, e, n)
        for i in range(n):
            for j in range(0, n, LANES):
                store(out[i], j, load(source[i], j) - load(a, j) * e[i] - load(e, j) * a[i])


@inlined
def load_split(corrections: Corrections, row: int, role: np.ndarray) -> bool:
    """Set a row's e and f, and return whether ADMM can correct for them."""
    basis = corrections.basis
    all_independent = orthonormalise(basis, role)
    for k in range(len(corrections.e)):
        for i in range(len(role)):
            corrections.e[k, row, i] = basis.e[k + 1, i]
            corrections.f[k, row, i] = basis.f[k + 1, i]
    return all_independent


@inlined
def correct_kernel_product(
    corrections: Corrections, row: int, beta: np.ndarray, product: np.ndarray, n: int
) -> float:
    """Given u = Kf, turn ``product`` = Kβ into that of the kernel without the covariates.

    Return a bound on how much wider the range of that kernel's entries is.
    """
    widening = 0.0
    for k in range(len(corrections.e)):
        e, f, a = corrections.e[k, row], corrections.f[k, row], corrections.u[k, row]
        for earlier in range(k):
            add_scaled(a, -dot(corrections.u[earlier, row], f, n), corrections.e[earlier, row], n)
        add_scaled(a, -dot(f, a, n) / 2, e, n)
        add_scaled(product, -dot(a, beta, n), e, n)
        add_scaled(product, -dot(e, beta, n), a, n)
        widening += 4 * _largest_magnitude(e, n) * _largest_magnitude(a, n)
    return widening


@inlined
def correct_trade(
    corrections: Corrections,
    row: int,
    fitted: np.ndarray,
    first: int,
    rise: float,
    second: int,
    fall: float,
    n: int,
) -> None:
    """Given u = a, add the covariates' part of a change in Kβ, as two coefficients move."""
    for k in range(len(corrections.e)):
        e, a = corrections.e[k, row], corrections.u[k, row]
        along_e, along_a = a[first] * rise - a[second] * fall, e[first] * rise - e[second] * fall
        for i in range(0, n, LANES):
            store(fitted, i, load(fitted, i) - load(e, i) * along_e - load(a, i) * along_a)


@inlined
def lost_curvature(corrections: Corrections, row: int, first: int, second: int) -> Single:
    """Given u = a, return what the covariates take from two samples' squared distance."""
    half = np.float32(0)
    for k in range(len(corrections.e)):
        e, a = corrections.e[k, row], corrections.u[k, row]
        half += (e[first] - e[second]) * (a[first] - a[second])
    return half + half


@inlined
def change_units(corrections: Corrections, row: int, factors: np.ndarray, n: int) -> None:
    """Multiply each f, along which β will move, by the factors that give β its units."""
    for k in range(len(corrections.e)):
        f = corrections.f[k, row]
        for i in range(0, n, LANES):
            store(f, i, load(f, i) * load(factors, i))


@inlined
def factor_update(corrections: Corrections, row: int, n: int) -> None:
    """Given u = Pf, make P + Σ u uᵀ the matrix P of the kernel without the covariates.

    β moves along each f at no cost, which adds (I − P) F (Fᵀ (I − P) F)⁻¹ Fᵀ (I − P) to P.
    """
    for k in range(len(corrections.e)):
        f, u = corrections.f[k, row], corrections.u[k, row]
        for i in range(0, n, LANES):
            store(u, i, load(f, i) - load(u, i))
        for earlier in range(k):
            earlier_u = corrections.u[earlier, row]
            add_scaled(u, -dot(earlier_u, f, n), earlier_u, n)
        add_scaled(u, 1 / np.sqrt(dot(u, f, n)) - 1, u, n)  # divides u by √(uᵀf)


@inlined
def correct_step(corrections: Corrections, row: int, w: np.ndarray, x: np.ndarray, n: int) -> None:
    """Add Σ u uᵀw to ``x`` = Pw."""
    for k in range(len(corrections.e)):
        u = corrections.u[k, row]
        add_scaled(x, dot(u, w, n), u, n)


@inlined
def _largest_magnitude(row: np.ndarray, n: int) -> float:
    peak = abs(load(row, 0))
    for i in range(LANES, n, LANES):
        peak = maximum(abs(load(row, i)), peak)
    return largest(peak)
