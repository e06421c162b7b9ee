"""One SVM in the fast solver: Douglas–Rachford splitting (ADMM), in single precision.

With P = ρ(K + ρI)⁻¹, restricted to Σβ = 0, an iteration is

    x = P(y/ρ + 2z − v),    v ← v + RELAXATION (x − z),

where z is v clipped to the bounds, after v is shifted to make Σz = 0. At the fixed point z is β,
and −ρv is a test sample's decision value. A fit stops as soon as its residual x − z is small beside
its closest decision. Each function here works on one row of the state.
"""

from typing import Any, NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import inlined
from graphstats_dask.numerics.simd import (
    LANES,
    fma,
    largest,
    load,
    maximum,
    minimum,
    padded,
    smallest,
    splat,
    store,
    total,
    where,
)
from graphstats_dask.numerics.svm.contests import Contests
from graphstats_dask.numerics.svm.operators import Operators

_single: Any = np.float32
ZERO, HALF, ONE, FAR = _single([0, 0.5, 1, 1e30])
RELAXATION = 1.8
SLOPPY = _single(0.3)  # how much of a residual the shift may be off
ROUGH = _single(0.03)  # how far the intercept of a first guess may be off
MARGIN = 3.5  # how many residuals a coefficient must be from its bounds to be surely free
RESOLUTION = 2e-6  # of a decision value
DONE = -1


class State(NamedTuple):
    """A row for each contest."""

    sign: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    untested: np.ndarray  # 0 for a test sample, else FAR
    v: np.ndarray
    w: np.ndarray  # what P multiplies next
    x: np.ndarray
    residual: np.ndarray
    closest: np.ndarray  # the least |x| of a test sample
    excess: np.ndarray  # Σz
    free: np.ndarray  # how many coefficients are strictly between their bounds
    shifted: np.ndarray  # the last shift of v
    contest: np.ndarray
    at: np.ndarray  # the C that it is being solved for
    age: np.ndarray  # its iterations at that C
    rung: np.ndarray  # the ρ that it uses, or DONE
    factored: np.ndarray  # the rung that its corrections are for
    active: np.ndarray  # a list of rows


def allocate(rows: int, n: int) -> State:
    """Room for this many contests, and for a last row of zeros."""
    samples = padded(7, rows + 1, n, dtype=np.float32)
    return State(*samples, *np.zeros((5, rows), np.float32), *np.full((6, rows + 4), DONE))


@inlined
def enter(s: State, row: int, c: Contests, contest: int) -> None:
    """Give the row a contest, and set w to the reach: the bounds at C = 1 that are not zero."""
    s.contest[row], s.factored[row], s.age[row] = contest, DONE, 0
    sign, signs, n = s.sign[row], c.sign[contest], c.sign.shape[1]
    for i in range(n):
        sign[i] = signs[i]
    for i in range(0, n, LANES):
        y = load(sign, i)
        store(s.w[row], i, y * where(y > 0, c.weight[contest, 0], c.weight[contest, 1]))
        store(s.untested[row], i, splat(FAR))
    for i in c.tested[c.split[contest], : c.n_tested[c.split[contest]]]:
        s.untested[row, i] = 0


@inlined
def begin(o: Operators, s: State, row: int, c: Contests, C: np.ndarray, spread: float) -> None:
    """Settle the small values of C in closed form, and start the next one.

    On entry x = K·reach, and K's entries have the range ``spread``. If the classes weigh the same,
    all coefficients stay at their bounds until the margins meet, and the intercept is halfway
    between the two surest samples. Otherwise the heavier class wins everywhere while C is too small
    to undo its intercept of ±1.
    """
    f, reach, n, contest = s.x[row], s.w[row], c.sign.shape[1], s.contest[row]
    tested = c.tested[c.split[contest], : c.n_tested[c.split[contest]]]
    high, low, sums = splat(-FAR), splat(FAR), splat(ZERO)
    for i in range(0, n, LANES):
        high = maximum(where(load(reach, i) > 0, load(f, i), -FAR), high)
        low = minimum(where(load(reach, i) < 0, load(f, i), FAR), low)
        sums = sums + load(reach, i)
    top, bottom, excess = largest(high), smallest(low), total(sums)
    if abs(excess) < 1e-5 * n:
        side, pivot, slope = 0.0, (top + bottom) / 2, (top - bottom) / 2
    else:
        side, pivot, slope = np.sign(excess), top if excess > 0 else bottom, -FAR
        for i in tested:
            slope = max(slope, side * (pivot - f[i]) + abs(excess) * spread)
    at = 0
    while at < c.needed[contest] and C[at] * slope < 0.999:
        at += 1
    c.span[contest, 0] = c.span[contest, 1] = max(at - 1, 0)
    for place, i in enumerate(tested):
        c.wins[contest, max(at - 1, 0), place] = side > 0 if side else f[i] - pivot > RESOLUTION
    at = max(at, c.first[contest])
    s.at[row], s.rung[row] = at, DONE
    if at < c.needed[contest]:
        s.rung[row] = o.rung[min(n, int(0.07 * n + 0.6 * abs(excess)))]
        limit, rho = C[at], o.rho[s.rung[row]]
        guess = min(limit, 3 / slope)  # Far past the closed form, it would overshoot.
        for i in range(0, n, LANES):
            slack = load(s.sign[row], i) - side - (load(f, i) - pivot) * guess
            store(s.v[row], i, load(reach, i) * guess + slack * (1 / rho))
            store(s.lower[row], i, minimum(load(reach, i), 0) * limit)
            store(s.upper[row], i, maximum(load(reach, i), 0) * limit)
        shift(s, row, n, rho, ZERO)
        _balance(s, row, n, rho, ROUGH / rho)


@inlined
def update(s: State, row: int, n: int) -> None:
    """Given x = Pw, move v and measure it. That leaves −decision/ρ in x."""
    residual, closest, sums = splat(ZERO), splat(FAR), splat(ZERO)
    for i in range(0, n, LANES):
        v, x = load(s.v[row], i), load(s.x[row], i)
        change = x - _clip(s, row, i, v)
        moved = fma(change, RELAXATION, v)
        residual = maximum(abs(change), residual)
        closest = minimum(abs(v + x) + load(s.untested[row], i), closest)
        sums = sums + _clip(s, row, i, moved)
        store(s.x[row], i, v + x)
        store(s.v[row], i, moved)
    s.residual[row], s.closest[row] = largest(residual), smallest(closest)
    s.excess[row] = total(sums)


@inlined
def shift(s: State, row: int, n: int, rho: float, by: float) -> None:
    """Add a number to all of v, measure Σz, and set what P multiplies next."""
    sums, free = splat(ZERO), splat(ZERO)
    for i in range(0, n, LANES):
        v, y = load(s.v[row], i) + by, load(s.sign[row], i)
        z = _clip(s, row, i, v)
        store(s.v[row], i, v)
        store(s.w[row], i, fma(y, ONE / rho, z + z - v))
        sums, free = sums + z, free + where(z == v, abs(y), 0)
    s.shifted[row], s.excess[row], s.free[row] = by, total(sums), total(free)


@inlined
def newton(s: State, row: int) -> float:
    """The shift that would make Σz = 0 if the same coefficients stayed free."""
    return -s.excess[row] / max(s.free[row], ONE)


@inlined
def judge(o: Operators, s: State, row: int, c: Contests, C: np.ndarray, noise: Any) -> None:
    """After `update` and a `shift`: take the verdicts if they stand, or else finish the shift."""
    n, rung = c.sign.shape[1], s.rung[row]
    rho, error = o.rho[rung], s.residual[row] + abs(s.shifted[row])
    s.age[row] += 1
    # Rounding keeps some residuals a few times above the usual noise, however long they iterate.
    at_floor = error < noise * max(1, s.age[row] / 24 - 2)
    if at_floor or error * o.safety[rung] < s.closest[row] * _trust(s.free[row]):
        # A large ρ hides how far β has yet to move.
        free, held = _census(s, row, n, MARGIN * error * (1 + rho))
        clear = s.closest[row] * _trust(free) if free else _centre(s, row, n)
        if at_floor or error * o.safety[rung] < clear:
            _advance(o, s, row, c, C, free, held)
            return
    _balance(s, row, n, rho, max(SLOPPY * s.residual[row], noise))
    if s.age[row] % 8 == 0 and s.age[row] <= 64 and o.rung[int(s.free[row])] != rung:
        _move(o, s, row, n, ONE, ONE, int(s.free[row]))


@inlined
def _trust(free: float) -> float:
    """The fewer free coefficients, the less they pin the intercept down. None is another case."""
    return free / (free + 4) if free else 1.0


@inlined
def _advance(
    o: Operators, s: State, row: int, c: Contests, C: np.ndarray, free: int, held: int
) -> None:
    """Write the verdicts down, and go on to the next C if this one holds any coefficient back."""
    contest, at, rho = s.contest[row], s.at[row], o.rho[s.rung[row]]
    split, c.span[contest, 1] = c.split[contest], at
    for place in range(c.n_tested[split]):
        c.wins[contest, at, place] = -rho * s.x[row, c.tested[split, place]] > RESOLUTION
    if held == 0 or at + 1 == c.needed[contest]:
        s.rung[row] = DONE
        return
    s.at[row], s.age[row] = at + 1, 0
    # β grows with C as far as C holds it back, and some of the held coefficients come free.
    ratio = C[at + 1] / C[at]
    growth = 1 + (ratio - 1) * (held / (free + held)) ** 2
    _move(o, s, row, c.sign.shape[1], _single(ratio), _single(growth), free + 2 * held // 5)


@inlined
def _move(o: Operators, s: State, row: int, n: int, ratio: float, growth: float, free: int) -> None:
    """Multiply C by ``ratio`` and β by ``growth``, and go to the rung that suits ``free``."""
    old, s.rung[row] = o.rho[s.rung[row]], o.rung[free]
    rho = o.rho[s.rung[row]]
    for i in range(0, n, LANES):
        v = load(s.v[row], i)
        z = _clip(s, row, i, v)
        slack = (v - z) * (old * growth) + load(s.sign[row], i) * (ONE - growth)
        store(s.v[row], i, z * growth + slack * (ONE / rho))
        store(s.lower[row], i, load(s.lower[row], i) * ratio)
        store(s.upper[row], i, load(s.upper[row], i) * ratio)
    shift(s, row, n, rho, ZERO)
    _balance(s, row, n, rho, ROUGH / rho)


@inlined
def _balance(s: State, row: int, n: int, rho: float, tolerance: float) -> None:
    """Go on shifting until Σz = 0, by Newton's method within a bracket."""
    low, high = -FAR, FAR
    for _ in range(30):
        step, last = newton(s, row), s.shifted[row]
        if abs(step) <= tolerance:
            return
        low, high = (ZERO, high - last) if step > 0 else (low - last, ZERO)
        if s.free[row] == 0:  # Nothing tells how far the next coefficient is from coming free.
            step = np.copysign(max(abs(step), abs(last + last)), step)
        shift(s, row, n, rho, step if low < step < high else (low + high) * HALF)


@inlined
def _census(s: State, row: int, n: int, margin: float) -> tuple[int, int]:
    """How many coefficients are surely free, and how many C may be holding back."""
    free, held = splat(ZERO), splat(ZERO)
    for i in range(0, n, LANES):
        z = _clip(s, row, i, load(s.v[row], i))
        inside = abs(load(s.lower[row], i) + load(s.upper[row], i) - z) > margin
        free = free + where(inside, where(abs(z) > margin, 1, 0), 0)
        held = held + where(inside, 0, abs(load(s.sign[row], i)))
    return int(total(free)), int(total(held))


@inlined
def _centre(s: State, row: int, n: int) -> float:
    """With no coefficient free to fix the intercept, take the middle of its interval.

    Returns the least |x| of a test sample, less what a barely free coefficient leaves in doubt,
    or 0 if the bounds that the coefficients are nearest to do not sum to zero.
    """
    down = up = closest = splat(FAR)
    sums = widths = splat(ZERO)
    for i in range(0, n, LANES):
        v, lower, upper = load(s.v[row], i), load(s.lower[row], i), load(s.upper[row], i)
        high = v - upper > lower - v
        down = minimum(where(upper > lower, where(high, v - upper, FAR), FAR), down)
        up = minimum(where(upper > lower, where(high, FAR, lower - v), FAR), up)
        sums, widths = sums + where(high, upper, lower), widths + (upper - lower)
    if abs(total(sums)) > 1e-5 * total(widths):
        return 0.0
    below, above = smallest(down), smallest(up)
    for i in range(0, n, LANES):
        store(s.x[row], i, load(s.x[row], i) + (above - below) / 2)
        closest = minimum(abs(load(s.x[row], i)) + load(s.untested[row], i), closest)
    return smallest(closest) + min(below, above, 0)


@inlined
def _clip(s: State, row: int, i: int, v: np.ndarray) -> np.ndarray:
    return minimum(maximum(v, load(s.lower[row], i)), load(s.upper[row], i))
