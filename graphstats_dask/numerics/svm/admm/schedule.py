"""Which problems iterate together, so that one matrix product serves them all.

A sample that is not trained on is one whose bounds are both zero, so every fold and permutation
shares the same two matrices. No problem's result depends on which others iterate beside it.
"""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined
from graphstats_dask.numerics.svm import covariates
from graphstats_dask.numerics.svm.admm import acceleration, start, step, stopping, trades
from graphstats_dask.numerics.svm.admm.factorization import Operators
from graphstats_dask.numerics.svm.admm.product import multiply_rows
from graphstats_dask.numerics.svm.admm.step import State
from graphstats_dask.numerics.svm.covariates import Corrections
from graphstats_dask.numerics.svm.one_vs_one import BinaryProblems

N_ROWS = 256  # problems that iterate together: their state stays in the processor's cache
RESIDUAL_ROUNDING = 5e-8  # in single precision, over √N / ρ
MAX_ITERATIONS = 300  # at one C, and one more for each sample


class _Job(NamedTuple):
    """What one call of `solve` works on."""

    operators: Operators
    problems: BinaryProblems
    C: np.ndarray
    role: np.ndarray  # (split, sample)
    unsolved: np.ndarray  # for each problem, whether ADMM gave it up
    history: acceleration.History


def solve(
    operators: Operators,
    problems: BinaryProblems,
    C: np.ndarray,
    role: np.ndarray,
    covariate_rows: np.ndarray,
) -> np.ndarray:
    """Fill the problems' decisions, and return which problems are left to the active set."""
    n_problems, n = problems.sign.shape
    unsolved, history = np.zeros(n_problems, bool), acceleration.allocate_history(N_ROWS, n)
    job = _Job(operators, problems, C, role, unsolved, history)
    corrections = covariates.allocate_corrections(covariate_rows, N_ROWS + 1, n)
    _solve(job, step.allocate_state(N_ROWS, operators.unit), corrections)
    return unsolved


@compiled
def _solve(job: _Job, state: State, corrections: Corrections) -> None:
    """Keep the rows at least half full, as a product is quickest with many."""
    n_problems, n_started = len(job.unsolved), 0
    while n_started < n_problems:
        count = min(_list_rows(state, False), n_problems - n_started)
        _start_problems(job, state, corrections, n_started, count)
        n_started += count
        count = _list_rows(state, True)
        while count > (N_ROWS // 2 if n_started < n_problems else 0):
            count = _iterate(job, state, corrections, count)


@inlined
def _list_rows(state: State, is_busy: bool) -> int:
    """Make the busy rows the active ones, or the others. Return their number."""
    count = 0
    for row in range(N_ROWS):
        state.active[count] = row
        count += state.is_busy[row] == is_busy
    return count


@inlined
def _start_problems(
    job: _Job, state: State, corrections: Corrections, first_problem: int, count: int
) -> None:
    """Give the active rows new problems, and take each to the first C at which it must iterate."""
    operators, problems, n = job.operators, job.problems, job.problems.sign.shape[1]
    for k in range(count):
        row, problem = state.active[k], first_problem + k
        start.load_problem(state, row, problems, problem)
        role = job.role[problems.split[problem]]
        if len(corrections.e) and not covariates.load_split(corrections, row, role):
            job.unsolved[problem] = True
    _multiply(state.w, operators.kernel, state.x, state.active, count, n)
    for k in range(len(corrections.e)):
        _multiply(corrections.f[k], operators.kernel, corrections.u[k], state.active, count, n)
    for row in state.active[:count]:
        if not job.unsolved[state.problem[row]]:
            _start_problem(job, state, corrections, row)
    for k in range(len(corrections.e)):
        _multiply(corrections.f[k], operators.matrix, corrections.u[k], state.active, count, n)
    for row in state.active[:count]:
        covariates.factor_update(corrections, row, n)


@inlined
def _start_problem(job: _Job, state: State, corrections: Corrections, row: int) -> None:
    """Go through the values of C by the closed form, then by trades. Leave the rest to ADMM."""
    operators, problems, C, n = job.operators, job.problems, job.C, job.problems.sign.shape[1]
    wider = covariates.correct_kernel_product(corrections, row, state.w[row], state.x[row], n)
    closed_form = start.settle_small_C(state, row, problems, C, operators.kernel_range + wider)
    C_stop = problems.C_stop[state.problem[row]]
    if state.C_index[row] >= C_stop:
        return
    present_C, intercept = trades.follow(
        operators, state, row, problems, corrections, C, closed_form
    )
    if state.C_index[row] < C_stop:
        start.hand_over(operators, state, row, problems, C, present_C, intercept)
        covariates.change_units(corrections, row, state.per_unit, n)


@inlined
def _iterate(job: _Job, state: State, corrections: Corrections, count: int) -> int:
    """Iterate the active rows once. Those that are not done stay active: return how many."""
    operators, n, n_staying = job.operators, job.problems.sign.shape[1], 0
    rounding = np.float32(RESIDUAL_ROUNDING * np.sqrt(n) / operators.rho)
    _multiply(state.w, operators.matrix, state.x, state.active, count, n)
    # The loops of `update` and `shift` have no branch, so the processor overlaps several rows.
    for row in state.active[:count]:
        covariates.correct_step(corrections, row, state.w[row], state.x[row], n)
        step.update(state, row, n)
    if len(job.history.n_changes):
        for row in state.active[:count]:
            acceleration.accelerate(job.history, state, row, n)
    for row in state.active[:count]:
        step.shift(state, row, n, operators.rho, step.newton_shift(state, row))
    for row in state.active[:count]:
        stopping.check_convergence(operators, state, row, job.problems, job.C, rounding)
        if state.n_iterations[row] > MAX_ITERATIONS + n:
            job.unsolved[state.problem[row]], state.is_busy[row] = True, False
        state.active[n_staying] = row
        n_staying += state.is_busy[row]
    return n_staying


@inlined
def _multiply(
    rows: np.ndarray, panels: np.ndarray, out: np.ndarray, active: np.ndarray, count: int, n: int
) -> None:
    for k in range(count, count + 3):
        active[k] = N_ROWS  # the row of zeros, to round the list up to fours
    multiply_rows(rows, panels, out, active, count, n)
