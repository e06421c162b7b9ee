"""When a fit stops, and how it goes on to the next C.

Mostly, only the signs of the test samples' decision values are wanted. So a fit stops as soon as
its residual x − z is small beside the decision value that is closest to zero.
"""

import numpy as np

from graphstats_dask.numerics.jit import inlined
from graphstats_dask.numerics.simd import (
    LANES,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    total,
    where,
)
from graphstats_dask.numerics.svm.admm.factorization import Operators
from graphstats_dask.numerics.svm.admm.step import (
    FAR,
    ONE,
    ZERO,
    State,
    balance,
    clip,
    shift,
)
from graphstats_dask.numerics.svm.one_vs_one import BinaryProblems

SHIFT_RTOL = np.float32(0.3)  # how much of a residual the shift of v may be off
GUESS_ATOL = np.float32(0.03)  # how far the intercept of a first guess may be off
FREE_MARGIN = 3.5  # how many residuals a coefficient must be from its bounds to be surely free
# The centred threshold depends on β itself, which may still have far to go where the problem is
# flat. So a test sample counts as no further from it than this.
CENTRED_CLEARANCE = np.float32(0.02)
DECISION_ATOL = 2e-6  # A decision value below this counts as zero, and the second group wins.


@inlined
def check_convergence(
    operators: Operators,
    state: State,
    row: int,
    problems: BinaryProblems,
    C: np.ndarray,
    rounding: np.float32,
) -> None:
    """After `update` and one `shift`, take the decisions if they stand, or else finish the shift.

    ``rounding`` is the residual that single precision leaves in a fit that has converged.
    """
    n, rho = problems.sign.shape[1], operators.rho
    error = state.residual[row] + abs(state.last_shift[row])
    state.n_iterations[row] += 1
    n_iterations = state.n_iterations[row]
    is_least = n_iterations == 1 or error < state.least_error[row]
    state.least_error[row] = error if is_least else state.least_error[row]
    n_stalled = state.n_stalled[row] = 0 if is_least else state.n_stalled[row] + 1
    # Some residuals stay a few times above the usual rounding, however long they iterate.
    is_at_rounding = error < rounding * max(1, n_stalled / 12)
    doubt, is_centred = error * operators.safety, len(problems.shares) > 0
    if is_centred:
        clearance = min(_centre_threshold(state, row, problems, rho), CENTRED_CLEARANCE)
    else:
        clearance = state.closest[row] * _intercept_confidence(state.slope[row])
    if is_at_rounding or doubt < clearance:
        # Look again, counting as free only what surely is. A large ρ hides how far β will move.
        n_free, n_bound = _count_free_and_bound(state, row, n, FREE_MARGIN * error * (1 + rho))
        if not is_centred:
            clearance = state.closest[row] * _intercept_confidence(n_free)
            clearance = clearance if n_free else _centre_intercept(state, row, n)
        if is_at_rounding or doubt < clearance:
            _go_to_next_C(state, row, problems, C, rho, n_bound)
            return
    balance(state, row, n, rho, max(SHIFT_RTOL * state.residual[row], rounding))


@inlined
def _intercept_confidence(n_free: float) -> float:
    """The fewer free coefficients, the less they pin the intercept down. None is another case."""
    return n_free / (n_free + 4) if n_free else 1.0


@inlined
def _count_free_and_bound(state: State, row: int, n: int, margin: float) -> tuple[int, int]:
    """Return how many coefficients are surely free, and how many C may be holding back."""
    n_free, n_bound = splat(ZERO), splat(ZERO)
    for i in range(0, n, LANES):
        z = clip(state, row, i, load(state.v[row], i))
        lower, upper = load(state.lower[row], i), load(state.upper[row], i)
        n_free = n_free + where(minimum(upper - z, z - lower) > margin, 1, 0)
        # A bound of zero does not move with C.
        room = minimum(where(upper > 0, upper - z, FAR), where(lower < 0, z - lower, FAR))
        n_bound = n_bound + where(room > margin, 0, 1)
    return int(total(n_free)), int(total(n_bound))


@inlined
def _centre_intercept(state: State, row: int, n: int) -> float:
    """With no coefficient free to fix the intercept, take the middle of its interval.

    Return the least |x| of a test sample, less what a barely free coefficient leaves in doubt,
    or 0 if the bounds that the coefficients are nearest to do not sum to zero.
    """
    past_upper = past_lower = splat(FAR)
    bound_sum = width_sum = splat(ZERO)
    for i in range(0, n, LANES):
        v, unit, per_unit = load(state.v[row], i), load(state.unit, i), load(state.per_unit, i)
        lower, upper = load(state.lower[row], i), load(state.upper[row], i)
        is_at_upper = v - upper > lower - v
        past = where(upper > lower, maximum(v - upper, lower - v) * per_unit, FAR)
        past_upper = minimum(where(is_at_upper, past, FAR), past_upper)
        past_lower = minimum(where(is_at_upper, FAR, past), past_lower)
        bound_sum = bound_sum + where(is_at_upper, upper, lower) * unit
        width_sum = width_sum + (upper - lower) * unit
    if abs(total(bound_sum)) > 1e-5 * total(width_sum):
        return 0.0
    # v can shift so far down, and so far up, before a coefficient comes free.
    room_down, room_up = smallest(past_upper), smallest(past_lower)
    return _shift_x(state, row, n, (room_up - room_down) / 2) + min(room_down, room_up, 0)


@inlined
def _centre_threshold(state: State, row: int, problems: BinaryProblems, rho: float) -> float:
    """Measure x from the threshold between the groups, and return a test sample's least |x|.

    A training sample's decision value is y + ρ(2z − x), and ωᵀy = 0.
    """
    n, problem, threshold = problems.sign.shape[1], state.problem[row], splat(ZERO)
    for i in range(0, n, LANES):
        z = clip(state, row, i, load(state.v[row], i))
        share = load(problems.shares[problem], i) * load(state.per_unit, i)
        own_term = load(problems.own_terms[problem], i) * load(state.unit, i)
        threshold = threshold + share * (z + z - load(state.x[row], i)) - own_term * z * (ONE / rho)
    return _shift_x(state, row, n, total(threshold) - state.cancelled_own_terms[row] / rho)


@inlined
def _shift_x(state: State, row: int, n: int, by: float) -> float:
    """Add a multiple of d to x, and return the least |x| of a test sample."""
    closest = splat(FAR)
    for i in range(0, n, LANES):
        x = load(state.x[row], i) + load(state.unit, i) * by
        store(state.x[row], i, x)
        closest = minimum(abs(x) + load(state.far_unless_tested[row], i), closest)
    return smallest(closest)


@inlined
def _go_to_next_C(
    state: State,
    row: int,
    problems: BinaryProblems,
    C: np.ndarray,
    rho: float,
    n_bound: int,
) -> None:
    """Write the decisions down. If C holds no coefficient back, no larger C can change them."""
    problem, C_index = state.problem[row], state.C_index[row]
    split = problems.split[problem]
    problems.last_C[problem] = C_index
    for place, i in enumerate(problems.test_samples[split, : problems.n_test[split]]):
        problems.decisions[problem, C_index, place] = -rho * state.x[row, i] > DECISION_ATOL
    is_final = n_bound == 0 and state.cancelled_own_terms[row] == 0
    if is_final or C_index + 1 == problems.C_stop[problem]:
        if len(problems.solutions):
            _keep_solution(state, row, problems.solutions[problem], rho)
        state.is_busy[row] = False
        return
    state.C_index[row] = C_index + 1
    raise_C(state, row, problems.sign.shape[1], rho, C[C_index + 1] / C[C_index])


@inlined
def _keep_solution(state: State, row: int, solution: np.ndarray, rho: float) -> None:
    """Write β, the decision values y + ρ(2z − x), and their errors, without the units."""
    for i in range(solution.shape[1]):
        z = min(max(state.v[row, i], state.lower[row, i]), state.upper[row, i])
        solution[0, i] = z * state.unit[i]
        solution[1, i] = (state.sign[row, i] + (z + z - state.x[row, i]) * rho) * state.per_unit[i]
        solution[2, i] = rho * state.residual[row]


@inlined
def raise_C(state: State, row: int, n: int, rho: float, C_ratio: float) -> None:
    """Widen the bounds, and make the row ready to iterate from the v that it has."""
    state.cancelled_own_terms[row] *= C_ratio
    for i in range(0, n, LANES):
        store(state.lower[row], i, load(state.lower[row], i) * C_ratio)
        store(state.upper[row], i, load(state.upper[row], i) * C_ratio)
    shift(state, row, n, rho, ZERO)
    balance(state, row, n, rho, GUESS_ATOL / rho)
    state.n_iterations[row] = 0
