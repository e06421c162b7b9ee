"""The exact solver: an active-set method that follows one SVM up the values of C.

With β = yα, the dual is: minimise ½ βᵀKβ − yᵀβ, with Σβ = 0 and each β between 0 and yC·weight.
Coefficients are either held at a bound or free. The free ones move along directions that sum to
zero and are orthonormal under K, so a Newton step is a weighted sum of the directions, and freeing
or holding one coefficient costs a few products. Its speed does not depend on K's conditioning.
"""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import inlined
from graphstats_dask.numerics.simd import (
    LANES,
    add_scaled,
    dot,
    fma,
    largest,
    load,
    maximum,
    minimum,
    number_of,
    numbered,
    padded,
    smallest,
    splat,
    store,
    total,
    where,
)

# These hold for a kernel whose mean diagonal is 1.
TOLERANCE = 1e-8  # on the optimality conditions, in units of the margin
ROUNDING = 1e-15  # of Kβ, for each unit of Σ|β|
FLAT = 1e-14  # the least curvature that a direction is given
FAR = 1e100


class Problem(NamedTuple):
    """One SVM and its working memory. Rows are zero past the last sample, or the last free one."""

    kernel: np.ndarray  # training samples by training samples
    sign: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    beta: np.ndarray
    fitted: np.ndarray  # Kβ
    free: np.ndarray  # the free samples; the next four rows follow their order
    free_beta: np.ndarray
    free_lower: np.ndarray
    free_upper: np.ndarray
    step: np.ndarray
    directions: np.ndarray  # one fewer than there are free samples
    descent: np.ndarray  # the negative gradient along each direction
    factors: np.ndarray
    spare: np.ndarray


def allocate(n: int) -> Problem:
    """Room for up to ``n`` training samples."""
    rows = {name: padded(n) for name in Problem._fields}
    squares = {"kernel": padded(n, n), "directions": padded(n, n)}
    return Problem(**rows | squares | {"free": padded(n, dtype=np.int64)})


@inlined
def start(p: Problem, n: int) -> None:
    """A feasible guess for a small C: all at their bounds, less the surest of the larger class."""
    excess = 0.0
    for i in range(0, n, LANES):
        store(p.fitted, i, splat(0.0))
    for i in range(n):
        p.beta[i] = 0.0
        _move(p, n, i, p.lower[i] + p.upper[i])
        excess += p.beta[i]
    side, negligible = np.sign(excess), 1e-12 * n * abs(p.beta[0])
    while excess * side > negligible:
        surest = splat(-FAR)
        for i in range(0, n, LANES):
            margin = where(load(p.beta, i) * side > 0, load(p.fitted, i) * side, -FAR)
            surest = maximum(numbered(margin, i), surest)
        i = number_of(largest(surest))
        cut = side * min(excess * side, p.beta[i] * side)
        _move(p, n, i, p.beta[i] - cut)
        excess -= cut


@inlined
def rescale(p: Problem, n: int, ratio: float) -> None:
    """Multiply C by ``ratio``. The scaled solution is feasible and has the same free set."""
    for row in (p.lower, p.upper, p.beta, p.fitted, p.free_beta, p.free_lower, p.free_upper):
        for i in range(0, n, LANES):
            store(row, i, load(row, i) * ratio)


@inlined
def solve(p: Problem, n: int, m: int) -> tuple[int, float, bool]:
    """Go from a feasible β with ``m`` free samples to the optimum.

    Returns the new ``m``, the intercept, and whether the optimality conditions hold.
    """
    first, intercept = _aim(p, m), 0.0
    for _ in range(100 * n):
        m = _descend(p, n, m, first)
        rising, falling = _extremes(p, n, 1e-13 * _size(p, n))
        intercept = (rising + falling) / 2
        if rising - falling < precision(p, n):
            return m, intercept, True
        level = p.sign[p.free[0]] - p.fitted[p.free[0]] if m else falling
        entering = number_of(rising if rising - level > level - falling else falling)
        if _is_free(p, m, entering):  # Rounding has left the free set off its optimum.
            first = _aim(p, m)
        else:
            _release(p, m, entering)
            first, m = max(m - 1, 0), m + 1
    return m, intercept, False


@inlined
def precision(p: Problem, n: int) -> float:
    """How far the optimality conditions, and so a decision value, may be off."""
    return TOLERANCE + ROUNDING * _size(p, n)


@inlined
def at_limit(p: Problem, n: int) -> bool:
    """Whether C still holds any coefficient back. If not, every larger C has this solution."""
    slack = splat(FAR)
    for i in range(0, n, LANES):
        limit = load(p.upper, i) - load(p.lower, i)
        slack = minimum(where(limit > 0, limit * (1 - 1e-9) - abs(load(p.beta, i)), FAR), slack)
    return smallest(slack) < 0


@inlined
def _move(p: Problem, n: int, i: int, value: float) -> None:
    add_scaled(p.fitted, value - p.beta[i], p.kernel[i], n)
    p.beta[i] = value


@inlined
def _size(p: Problem, n: int) -> float:
    size = splat(0.0)
    for i in range(0, n, LANES):
        size = size + abs(load(p.beta, i))
    return total(size)


@inlined
def _extremes(p: Problem, n: int, room: float) -> tuple[float, float]:
    """The largest y − Kβ of those that can rise, and the least of those that can fall, numbered.

    At the optimum the intercept lies between the two.
    """
    rising, falling = splat(-FAR), splat(FAR)
    for i in range(0, n, LANES):
        beta, residual = load(p.beta, i), numbered(load(p.sign, i) - load(p.fitted, i), i)
        rising = maximum(where(load(p.upper, i) - beta > room, residual, -FAR), rising)
        falling = minimum(where(beta - load(p.lower, i) > room, residual, FAR), falling)
    return largest(rising), smallest(falling)


@inlined
def _is_free(p: Problem, m: int, sample: int) -> bool:
    found = False
    for slot in range(m):
        found |= p.free[slot] == sample
    return found


@inlined
def _aim(p: Problem, m: int) -> int:
    """Measure the descent along every direction. Returns the first that has any."""
    for slot in range(m):
        p.spare[slot] = p.sign[p.free[slot]] - p.fitted[p.free[slot]]
    for k in range(m - 1):
        p.descent[k] = dot(p.directions[k], p.spare, m)
    return 0


@inlined
def _combine(p: Problem, out: np.ndarray, factors: np.ndarray, first: int, m: int) -> None:
    """The sum of the directions from ``first`` on, each times its factor."""
    for i in range(0, m + 1, LANES):
        sums = splat(0.0)
        for k in range(first, m - 1):
            sums = fma(factors[k], load(p.directions[k], i), sums)
        store(out, i, sums)


@inlined
def _release(p: Problem, m: int, sample: int) -> None:
    """Free a sample. Its trade with the first free one, by Gram–Schmidt, is the new direction."""
    p.free[m], p.free_beta[m] = sample, p.beta[sample]
    p.free_lower[m], p.free_upper[m] = p.lower[sample], p.upper[sample]
    if m == 0:
        return
    partner = p.free[0]
    for slot in range(m + 1):
        p.spare[slot] = p.kernel[partner, p.free[slot]] - p.kernel[sample, p.free[slot]]
    curvature = p.spare[0] - p.spare[m]
    for k in range(m - 1):
        p.factors[k] = dot(p.directions[k], p.spare, m)
        curvature -= p.factors[k] ** 2
    # A flat direction gets a huge step, which some bound stops, and that removes it again.
    scale = 1 / np.sqrt(max(curvature, FLAT))
    direction = p.directions[m - 1]
    _combine(p, direction, p.factors, 0, m)
    for i in range(0, len(direction), LANES):
        store(direction, i, load(direction, i) * scale if i <= m else splat(0.0))
    direction[0] -= scale
    direction[m] = scale
    gap = (p.sign[sample] - p.fitted[sample]) - (p.sign[partner] - p.fitted[partner])
    p.descent[m - 1] = gap * scale


@inlined
def _descend(p: Problem, n: int, m: int, first: int) -> int:
    """Take Newton steps on the free set, holding whatever meets a bound, until one is whole."""
    while m > 1:
        _combine(p, p.step, p.descent, first, m)
        haste = splat(0.0)  # the step over the room for it
        for i in range(0, m, LANES):
            step, beta = load(p.step, i), load(p.free_beta, i)
            room = where(step > 0, load(p.free_upper, i) - beta, beta - load(p.free_lower, i))
            haste = maximum(numbered(abs(step) / maximum(room, 1 / FAR), i), haste)
        if largest(haste) <= 1:
            add_scaled(p.free_beta, 1.0, p.step, m)
            break
        slot = number_of(largest(haste))
        bound = p.free_upper[slot] if p.step[slot] > 0 else p.free_lower[slot]
        length = (bound - p.free_beta[slot]) / p.step[slot]
        add_scaled(p.free_beta, length, p.step, m)
        for k in range(m - 1):
            p.descent[k] = p.descent[k] * (1 - length) if k >= first else 0.0
        _move(p, n, p.free[slot], bound)
        _hold(p, m, slot)
        first, m = 0, m - 1
    _refit(p, n, m)
    return m


@inlined
def _hold(p: Problem, m: int, slot: int) -> None:
    """Reflect the directions so that only the last moves ``slot``, then drop both."""
    last, mirror = m - 2, p.factors
    norm, along = 0.0, 0.0
    for k in range(m - 1):
        mirror[k] = p.directions[k, slot]
        norm += mirror[k] ** 2
    norm = np.copysign(np.sqrt(norm), mirror[last])
    mirror[last] += norm
    scale = -1 / (norm * mirror[last])
    _combine(p, p.step, mirror, 0, m)
    for k in range(m - 1):
        along += mirror[k] * p.descent[k]
    for k in range(last):
        add_scaled(p.directions[k], scale * mirror[k], p.step, m)
        p.descent[k] += scale * mirror[k] * along
    for k in range(last):
        p.directions[k, slot] = p.directions[k, m - 1]
        p.directions[k, m - 1] = 0.0
    p.free[slot] = p.free[m - 1]
    for row in (p.free_beta, p.free_lower, p.free_upper):
        row[slot] = row[m - 1]


@inlined
def _refit(p: Problem, n: int, m: int) -> None:
    """Carry the free coefficients' moves over to β and Kβ."""
    for slot in range(m):
        p.spare[slot] = p.free_beta[slot] - p.beta[p.free[slot]]
        p.beta[p.free[slot]] = p.free_beta[slot]
    for i in range(0, n, LANES):
        change = splat(0.0)
        for slot in range(m):
            change = fma(p.spare[slot], load(p.kernel[p.free[slot]], i), change)
        store(p.fitted, i, load(p.fitted, i) + change)
