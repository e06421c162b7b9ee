"""What the tasks of the classification-based test cost."""

import math
from enum import Enum, auto
from typing import NamedTuple

from graphstats_dask.design.cross_validation import NestedCV
from graphstats_dask.execution.cost import FREE, Cost
from graphstats_dask.kernels.origin import KernelOrigin
from graphstats_dask.numerics.svm.admm.spectrum import LANCZOS_STEPS, MOST_EXACT
from graphstats_dask.numerics.svm.svc import FEWEST_SAMPLES_FOR_FAST_DISTANCES


class Costs(NamedTuple):
    """The costs of one classifier in one cross-validation."""

    run: Cost
    call: Cost = FREE  # what a batch takes however few runs it has
    repeat: Cost = FREE  # what an observed repeat takes besides
    prepare: Cost = FREE
    observed_call: Cost = FREE  # what a batch of observed repeats takes besides


class Spectrum(Enum):
    """How a kernel's eigenvalues are expected to lie, which decides how long an SVM takes."""

    NARROW = auto()
    WIDE = auto()
    STEEP = auto()  # A radial kernel on a handful of edges is left to the exact solver.
    LOW_RANK = auto()

    @classmethod
    def of(cls, origin: KernelOrigin) -> "Spectrum":
        if origin.is_radial:
            return cls.NARROW
        return cls.LOW_RANK if origin.name in ("sp", "path_length") else cls.WIDE


class Factorization(Enum):
    """Where the matrix of the SVM's fast solver, ADMM, is made."""

    NEVER = auto()
    IN_PREPARE = auto()
    IN_OWN_TASKS = auto()
    IN_EACH_BATCH = auto()


def fits_per_run(cv: NestedCV) -> int:
    return cv.n_outer * (cv.n_inner + 1) * math.comb(cv.design.n_groups, 2)


def step_matrix_cost(n: int) -> Cost:
    """Return the cost of ADMM's matrix P."""
    return Cost(
        products=0.5 * n**3, steps=12 * n**2, calls=30 + n, scratch=9 * n**2, result=4 * n**2
    )


def svm_costs(cv: NestedCV, spectrum: Spectrum, n_candidates: int, when: Factorization) -> Costs:
    """Return the SVM's costs."""
    n = len(cv.design)
    uses_admm = when is not Factorization.NEVER and spectrum in (Spectrum.NARROW, Spectrum.WIDE)
    fit = _fast_fit(cv, spectrum) if uses_admm else _exact_fit(cv, spectrum)
    prepare = Cost(steps=12 * n**2, calls=100, result=8 * n**2)
    call, refit, observed_call = Cost(calls=550), _exact_fit(cv, spectrum), FREE
    if when is not Factorization.NEVER:
        eigenvalues = n**3 if n <= MOST_EXACT else 3 * LANCZOS_STEPS * n**2
        prepare += Cost(products=eigenvalues, steps=10 * n**2, calls=200)
    if uses_admm:
        matrix = step_matrix_cost(n)
        prepare += Cost(result=4 * n**2)
        if when is Factorization.IN_PREPARE:
            prepare += matrix.work + Cost(result=matrix.result)
        if when is Factorization.IN_EACH_BATCH:
            call += matrix.work
        call += 30 * fit  # ADMM reaches its speed only with a few hundred fits to hand.
        if n >= FEWEST_SAMPLES_FOR_FAST_DISTANCES:
            refit = fit  # To converge at one C takes about as long as to find the signs at all.
            if when is Factorization.IN_EACH_BATCH:  # Any candidate may be chosen, and set up anew.
                observed_call = n_candidates * matrix.work
    # The exact solver copies a training set's kernel, and its rows for the test samples.
    exact_scratch = Cost(scratch=(8 + 8 * (cv.design.covariates.size > 0)) * n**2)
    outer_fits = fits_per_run(cv) // (cv.n_inner + 1)
    return Costs(
        run=n_candidates * fits_per_run(cv) * fit,
        call=n_candidates * call + exact_scratch,
        repeat=outer_fits * refit,
        prepare=n_candidates * prepare + Cost(scratch=12 * n**2),
        observed_call=observed_call,
    )


def _fast_fit(cv: NestedCV, spectrum: Spectrum) -> Cost:
    """Return the cost of one training set's path through the values of C, by ADMM."""
    n = len(cv.design)
    n_covariates = cv.design.covariates.shape[1]
    n_iterations = 4 * n**0.25  # The trades count as the iterations that take as long.
    if spectrum is Spectrum.WIDE:
        n_iterations = min(12 * n**0.25, 14 + 0.17 * n)
    if n_covariates:
        n_iterations *= 2
    iteration = Cost(products=0.25 * n**2, steps=n + 50 * n_covariates)
    return n_iterations * iteration + Cost(steps=1000)


def _exact_fit(cv: NestedCV, spectrum: Spectrum) -> Cost:
    """Return the same by the active set, which frees up to as many coefficients as the rank."""
    n = len(cv.design)
    steps = 3000 + 50 * n + (0.9 + 0.5 * cv.design.covariates.shape[1]) * n**2
    if spectrum is not Spectrum.LOW_RANK:  # A large set of directions no longer fits the cache.
        steps += (0.02 + 1e-5 * n) * n**3
    return Cost(steps=steps)
