"""How a problem starts: its small values of C in closed form, and ADMM's first guess.

Let b be the bounds at C = 1 that are not zero, which is y times the group's weight, and g = Kb.

If the groups weigh the same, so that Σb = 0, then β = Cb until the margins meet. The intercept is
halfway between the two surest training samples, and the decisions do not depend on C. Otherwise the
heavier group wins everywhere while C is too small to undo its intercept of ±1.
"""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import inlined
from graphstats_dask.numerics.simd import (
    LANES,
    dot,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    total,
    where,
)
from graphstats_dask.numerics.svm.admm.copies import cancelled_part
from graphstats_dask.numerics.svm.admm.factorization import Operators
from graphstats_dask.numerics.svm.admm.step import FAR, ONE, ZERO, State
from graphstats_dask.numerics.svm.admm.stopping import DECISION_ATOL, raise_C
from graphstats_dask.numerics.svm.one_vs_one import BinaryProblems


class ClosedForm(NamedTuple):
    """β = Cb holds while C × slope < 1. The intercept is then heavier_side − C × pivot."""

    slope: float
    pivot: float
    heavier_side: float  # 1 or −1, or 0 if the groups weigh the same
    b_sum: float


@inlined
def load_problem(state: State, row: int, problems: BinaryProblems, problem: int) -> None:
    """Give the row a problem, and set w = b."""
    state.problem[row] = problem
    sign, given_sign, n = state.sign[row], problems.sign[problem], problems.sign.shape[1]
    for i in range(n):
        sign[i] = given_sign[i]
    for i in range(0, n, LANES):
        y = load(sign, i)
        weight = where(y > 0, problems.weight[problem, 0], problems.weight[problem, 1])
        store(state.w[row], i, y * weight)
        store(state.far_unless_tested[row], i, splat(FAR))
    split = problems.split[problem]
    for i in problems.test_samples[split, : problems.n_test[split]]:
        state.far_unless_tested[row, i] = 0


@inlined
def settle_small_C(
    state: State,
    row: int,
    problems: BinaryProblems,
    C: np.ndarray,
    kernel_range: float,
) -> ClosedForm:
    """Given w = b and x = g, write the closed form's decisions and go to the first C past it."""
    b, g, n, problem = state.w[row], state.x[row], problems.sign.shape[1], state.problem[row]
    split, C_stop = problems.split[problem], problems.C_stop[problem]
    tested = problems.test_samples[split, : problems.n_test[split]]
    surest_positive, surest_negative, b_sum = _extremes(b, g, n)
    if abs(b_sum) < 1e-5 * n:
        heavier_side = b_sum = 0.0
        pivot = (surest_positive + surest_negative) / 2
        slope = (surest_positive - surest_negative) / 2
    else:
        heavier_side, slope = np.sign(b_sum), -FAR
        pivot = surest_positive if b_sum > 0 else surest_negative
        for i in tested:
            slope = max(slope, heavier_side * (pivot - g[i]) + abs(b_sum) * kernel_range)
    n_settled = 0
    while n_settled < C_stop and C[n_settled] * slope < 0.999:
        n_settled += 1

    last_settled = problems.first_C[problem] = problems.last_C[problem] = max(n_settled - 1, 0)
    threshold = pivot
    if len(problems.shares):
        threshold = dot(problems.shares[problem], g, n) - dot(problems.own_terms[problem], b, n)
    for place, i in enumerate(tested):
        first_wins = heavier_side > 0 if heavier_side else g[i] - threshold > DECISION_ATOL
        problems.decisions[problem, last_settled, place] = first_wins

    state.C_index[row] = max(n_settled, problems.C_start[problem])
    if len(problems.solutions) and n_settled == C_stop and not heavier_side:
        solution = problems.solutions[problem]
        for i in range(n):
            solution[0, i], solution[1, i], solution[2, i] = b[i], g[i] - threshold, 0
    return ClosedForm(slope, pivot, heavier_side, b_sum)


@inlined
def hand_over(
    operators: Operators,
    state: State,
    row: int,
    problems: BinaryProblems,
    C: np.ndarray,
    present_C: float,
    intercept: float,
) -> None:
    """Given w = b, and v = β and x = Kβ at ``present_C``, let ADMM start at the row's C."""
    n, problem, u = problems.sign.shape[1], state.problem[row], state.cancelled[row]
    for i in range(0, n, LANES):
        store(u, i, splat(ZERO))
    cancelled_part(operators.copies, state.w[row], u)
    own_terms = dot(problems.own_terms[problem], u, n) if len(problems.shares) else ZERO
    state.cancelled_own_terms[row] = own_terms * present_C
    # At a solution, v = β + (y − decision value) / ρ.
    for i in range(0, n, LANES):
        unit, per_unit = load(state.unit, i), load(state.per_unit, i)
        y, cancelled = load(state.sign[row], i), load(u, i) * present_C
        slack = (y - load(state.x[row], i) - intercept) * unit * (ONE / operators.rho)
        store(state.v[row], i, (load(state.v[row], i) - cancelled) * per_unit + slack)
        store(state.lower[row], i, (load(state.lower[row], i) - cancelled) * per_unit)
        store(state.upper[row], i, (load(state.upper[row], i) - cancelled) * per_unit)
        store(state.sign[row], i, y * unit)
    raise_C(state, row, n, operators.rho, C[state.C_index[row]] / present_C)
    state.is_busy[row] = True


@inlined
def _extremes(b: np.ndarray, g: np.ndarray, n: int) -> tuple[float, float, float]:
    """Return the largest g where y = 1, the smallest where y = −1, and Σb."""
    highest, lowest, b_sum = splat(-FAR), splat(FAR), splat(ZERO)
    for i in range(0, n, LANES):
        highest = maximum(where(load(b, i) > 0, load(g, i), -FAR), highest)
        lowest = minimum(where(load(b, i) < 0, load(g, i), FAR), lowest)
        b_sum = b_sum + load(b, i)
    return largest(highest), smallest(lowest), total(b_sum)
