"""The test samples' distances from the boundary, from fits that have converged.

A distance is a decision value f over the length of the boundary's normal. As Σβ = 0, the square of
that length, βᵀKβ, is βᵀf whatever the intercept is. So it takes no further product with K.

At a small C, the heavier of two groups wins everywhere, and f differs from its sign by too little
for single precision. But while all of the lighter group is at its bound, β and that difference are
both in proportion to C. So such a fit is made at a larger C, and scaled down.
"""

from collections.abc import Iterator

import numpy as np

from graphstats_dask.numerics.folds import TRAIN
from graphstats_dask.numerics.svm.admm import schedule
from graphstats_dask.numerics.svm.admm.copies import NO_COPIES
from graphstats_dask.numerics.svm.admm.factorization import Operators
from graphstats_dask.numerics.svm.admm.step import FAR
from graphstats_dask.numerics.svm.one_vs_one import BinaryProblems

LARGEST_ERROR = 1e-4  # as a share of the standard deviation of the test samples' decision values
LARGER_C = 0.4, 0.1, 0.025  # are tried in turn, for a mean diagonal of 1
BOUND_RTOL = 1e-6  # Single precision leaves a coefficient so far from its bound.


def solve(
    operators: Operators,
    kernel: np.ndarray,
    problems: BinaryProblems,
    C: np.ndarray,
    role: np.ndarray,
    covariate_rows: np.ndarray,
) -> np.ndarray:
    """Fill the problems' distances, and return which problems are left to the active set."""
    every_problem = np.ones(len(problems.sign), bool)
    for problem, beta, values in _fits(operators, problems, every_problem, C, role, covariate_rows):
        # Without the mean, a large intercept would magnify the rounding in Σβ.
        _write(problems, problem, values, beta @ (values - values.mean()))

    n, wanted_C = len(kernel), C[problems.C_start]
    heavier_side = np.sign(problems.sign.sum(axis=1)) * (problems.weight == 1).all(axis=1)
    operators = operators._replace(copies=NO_COPIES)  # All of β is wanted now.
    for larger_C in LARGER_C:
        is_tried = np.isnan(problems.distances[:, 0]) & (heavier_side != 0) & (wanted_C < larger_C)
        fits = _fits(operators, problems, is_tried, C.clip(larger_C), role, covariate_rows)
        for problem, beta, values in fits:
            side, is_trained = heavier_side[problem], role[problems.split[problem]] == TRAIN
            shares, is_lighter = np.abs(beta) / larger_C, problems.sign[problem] == -side
            is_at_bound = shares > 1 - BOUND_RTOL
            is_free = (shares > 0) & ~is_at_bound
            if is_free.any() and is_at_bound[is_lighter].all():
                beta[is_at_bound] = larger_C * np.sign(beta[is_at_bound])
                covariates = (covariate_rows[:, :n] * is_trained).T
                squared_length = _exact_squared_length(kernel[:, :n], beta, is_free, covariates)
                values += side * (larger_C / wanted_C[problem] - 1)
                _write(problems, problem, values, squared_length)
    return np.isnan(problems.distances[:, 0])


def _exact_squared_length(
    kernel: np.ndarray, beta: np.ndarray, is_free: np.ndarray, covariates: np.ndarray
) -> float:
    """Return βᵀKβ in double precision, as a large intercept magnifies any error in it.

    It is what the fit minimises. So once Σβ is exactly zero, it has twice as many digits as β.
    """
    beta = beta - is_free * beta.sum() / is_free.sum()
    beta -= covariates @ np.linalg.lstsq(covariates, beta)[0]
    return float(beta @ kernel @ beta)


def _fits(
    operators: Operators,
    problems: BinaryProblems,
    is_tried: np.ndarray,
    C: np.ndarray,
    role: np.ndarray,
    covariate_rows: np.ndarray,
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each problem that ADMM solves accurately, with its β and all decision values."""
    if not is_tried.any():
        return
    n_problems, n = problems.sign.shape
    solutions = np.full((n_problems, 3, n), np.nan)
    problems = problems._replace(C_stop=problems.C_start + is_tried, solutions=solutions)
    # Clear signs are no reason to stop.
    operators = operators._replace(safety=FAR)
    schedule.solve(operators, problems, C, role, covariate_rows)
    for problem in np.flatnonzero(is_tried).tolist():
        beta, values, errors = solutions[problem]
        if errors.max() < LARGEST_ERROR * values[_tested(problems, problem)].std():
            yield problem, beta, values


def _tested(problems: BinaryProblems, problem: int) -> np.ndarray:
    split = problems.split[problem]
    return problems.test_samples[split, : problems.n_test[split]]


def _write(
    problems: BinaryProblems, problem: int, values: np.ndarray, squared_length: float
) -> None:
    if squared_length > 0:
        tested = _tested(problems, problem)
        problems.distances[problem, : len(tested)] = values[tested] / np.sqrt(squared_length)
