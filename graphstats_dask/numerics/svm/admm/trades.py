"""The first values of C past the closed form, by sequential minimal optimisation (SMO).

Few coefficients are free there, which is where ADMM is at its slowest. SMO instead takes the two
samples that violate the optimality conditions most, and trades between their coefficients. That
reads two rows of the kernel, where an iteration of ADMM reads all (Keerthi and others 2001).

Until ADMM takes the row over, its v holds β, and its x holds Kβ. Write r = y − Kβ.
"""

import numpy as np

from graphstats_dask.numerics.jit import inlined
from graphstats_dask.numerics.simd import (
    LANES,
    Single,
    dot,
    fma,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)
from graphstats_dask.numerics.svm import covariates
from graphstats_dask.numerics.svm.admm.factorization import Operators
from graphstats_dask.numerics.svm.admm.product import squared_distance
from graphstats_dask.numerics.svm.admm.start import ClosedForm
from graphstats_dask.numerics.svm.admm.step import FAR, HALF, ZERO, State
from graphstats_dask.numerics.svm.admm.stopping import CENTRED_CLEARANCE, DECISION_ATOL
from graphstats_dask.numerics.svm.covariates import Corrections
from graphstats_dask.numerics.svm.one_vs_one import BinaryProblems

LEAST_VIOLATION = np.float32(1e-6)  # Below this, it is rounding.
LEAST_CURVATURE = np.float32(1e-6)
BOUND_RTOL = np.float32(1e-5)  # A coefficient so close to a bound, for its range, is put on it.
MAX_TRADES = 4  # at one C, for each sample


@inlined
def follow(
    operators: Operators,
    state: State,
    row: int,
    problems: BinaryProblems,
    corrections: Corrections,
    C: np.ndarray,
    closed_form: ClosedForm,
) -> tuple[float, float]:
    """Given w = b and x = Kb, go on through the values of C for as long as trades are quick.

    Return the C of the β that is left in v, and its intercept.
    """
    n, problem, present_C = problems.sign.shape[1], state.problem[row], C[state.C_index[row]]
    if present_C > operators.largest_traded_C:  # Far past the closed form, Cb is a poor guess.
        present_C = min(present_C, 1 / closed_form.slope)
    for i in range(0, n, LANES):
        beta = load(state.w[row], i) * present_C
        store(state.v[row], i, beta)
        store(state.lower[row], i, minimum(beta, 0))
        store(state.upper[row], i, maximum(beta, 0))
        store(state.x[row], i, load(state.x[row], i) * present_C)
    intercept = closed_form.heavier_side - closed_form.pivot * present_C
    beta_sum: Single = closed_form.b_sum * np.float32(present_C)
    for C_index in range(state.C_index[row], problems.C_stop[problem]):
        if C[C_index] > operators.largest_traded_C:
            break
        _rescale(state, row, n, C[C_index] / present_C)
        is_solved, intercept = _solve(operators, state, row, problems, corrections, beta_sum)
        present_C, beta_sum = C[C_index], 0.0
        if not is_solved or len(problems.solutions):  # ADMM makes a whole solution accurate.
            break
        problems.last_C[problem], state.C_index[row] = C_index, C_index + 1
    return present_C, intercept


@inlined
def _rescale(state: State, row: int, n: int, ratio: float) -> None:
    """Multiply C and β by ``ratio``."""
    for i in range(0, n, LANES):
        store(state.x[row], i, load(state.x[row], i) * ratio)
        store(state.v[row], i, load(state.v[row], i) * ratio)
        store(state.lower[row], i, load(state.lower[row], i) * ratio)
        store(state.upper[row], i, load(state.upper[row], i) * ratio)


@inlined
def _solve(
    operators: Operators,
    state: State,
    row: int,
    problems: BinaryProblems,
    corrections: Corrections,
    beta_sum: float,
) -> tuple[bool, float]:
    """Trade until the decisions at the row's C stand. Return whether they do, and the intercept."""
    n, kernel, y, fitted = problems.sign.shape[1], operators.kernel, state.sign[row], state.x[row]
    first = second = 0
    rise = fall = intercept = ZERO
    next_look = FAR
    for _ in range(MAX_TRADES * n):
        covariates.correct_trade(corrections, row, fitted, first, rise, second, fall, n)
        first, second = _trade(kernel, state, row, first, rise, second, fall, n)
        room_to_rise = state.upper[row, first] - state.v[row, first]
        room_to_fall = state.v[row, second] - state.lower[row, second]
        if beta_sum:  # First, the heavier group drops its surest samples. All weights are then 1.
            rise = room_to_rise if beta_sum < 0 else ZERO
            fall = room_to_fall if beta_sum > 0 else ZERO
            beta_sum += rise - fall
            continue
        highest, lowest = y[first] - fitted[first], y[second] - fitted[second]
        violation, intercept = highest - lowest, (highest + lowest) * HALF
        if violation < next_look:
            clearance = _decide(state, row, problems, intercept)
            allowed = max(clearance / operators.trading_safety, LEAST_VIOLATION)
            if violation < allowed:
                return True, intercept
            next_look = max(allowed, violation * HALF * HALF)
        curvature = squared_distance(kernel, first, second, n)
        curvature -= covariates.lost_curvature(corrections, row, first, second)
        best = violation / max(curvature, LEAST_CURVATURE)
        rise = fall = min(best, min(room_to_rise, room_to_fall))
    return False, intercept


@inlined
def _trade(
    kernel: np.ndarray,
    state: State,
    row: int,
    first: int,
    rise: float,
    second: int,
    fall: float,
    n: int,
) -> tuple[int, int]:
    """Raise one coefficient, lower another, and return the next two.

    They have the largest r of those that can rise, and the least of those that can fall.
    """
    beta, lower, upper, fitted = state.v[row], state.lower[row], state.upper[row], state.x[row]
    beta[first] = _snapped(beta[first] + rise, lower[first], upper[first])
    beta[second] = _snapped(beta[second] - fall, lower[second], upper[second])
    highest, lowest = splat(-FAR), splat(FAR)
    at_highest = at_lowest = splat(ZERO)
    for i in range(0, n, LANES):
        moved = fma(load(kernel, i * n + first * LANES), rise, load(fitted, i))
        moved = fma(load(kernel, i * n + second * LANES), -fall, moved)
        store(fitted, i, moved)
        r = load(state.sign[row], i) - moved
        rising = where(load(beta, i) < load(upper, i), r, -FAR)
        falling = where(load(beta, i) > load(lower, i), r, FAR)
        at_highest = where(rising > highest, load(state.sample, i), at_highest)
        at_lowest = where(falling < lowest, load(state.sample, i), at_lowest)
        highest, lowest = maximum(rising, highest), minimum(falling, lowest)
    first = int(largest(where(highest == largest(highest), at_highest, 0)))
    return first, int(largest(where(lowest == smallest(lowest), at_lowest, 0)))


@inlined
def _snapped(value: float, lower: float, upper: float) -> float:
    """Return the value, or a bound if only rounding keeps it from that."""
    margin = BOUND_RTOL * (upper - lower)
    return upper if value > upper - margin else lower if value < lower + margin else value


@inlined
def _decide(state: State, row: int, problems: BinaryProblems, intercept: float) -> float:
    """Write the decisions, and return the least |decision value|."""
    n, problem, fitted, closest = problems.sign.shape[1], state.problem[row], state.x[row], FAR
    if len(problems.shares):  # The threshold ωᵀKβ − oᵀβ takes the intercept's place.
        own_terms = dot(problems.own_terms[problem], state.v[row], n)
        intercept = own_terms - dot(problems.shares[problem], fitted, n)
        closest = CENTRED_CLEARANCE
    split, decisions = problems.split[problem], problems.decisions[problem, state.C_index[row]]
    for place, i in enumerate(problems.test_samples[split, : problems.n_test[split]]):
        decisions[place] = fitted[i] + intercept > DECISION_ATOL
        closest = min(closest, abs(fitted[i] + intercept))
    return closest
