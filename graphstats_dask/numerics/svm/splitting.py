"""The fast solver: Douglas–Rachford splitting (ADMM) of many SVMs on one well-conditioned kernel.

A sample that is not trained on is one whose bounds are both zero, so every fold and relabelling
shares the matrix P = ρ(K + ρI)⁻¹, restricted to Σβ = 0. With z = clip(v), an iteration is

    x = P(y/ρ + 2z − v),    v ← v + RELAXATION (x − z),

which for all contests together is one matrix product in single precision. At the fixed point z is
β, and −ρv is a test sample's decision value. A contest stops as soon as its residual is small
beside its closest decision. What it cannot settle is left to the exact solver.
"""

from typing import Any, NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined
from graphstats_dask.numerics.simd import (
    SINGLES,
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
from graphstats_dask.numerics.svm import covariates
from graphstats_dask.numerics.svm.contests import Contests
from graphstats_dask.numerics.svm.covariates import Corrections
from graphstats_dask.numerics.svm.operators import Operators, product

RELAXATION = 1.85
MARGIN = 3.5  # how many residuals a free coefficient is from its bounds
RESOLUTION = 2e-6  # of a decision value in single precision
NOISE = 1.5e-7  # of a residual, over √N / ρ
PATIENCE = 300  # iterations at one C, and one more for each sample
GROUP = 128  # contests that iterate together: their state stays in the cache
UNSETTLED, SETTLED, AMBIGUOUS = range(3)
_single: Any = np.float32
ZERO, FAR = _single(0), _single(1e30)


class State(NamedTuple):
    """A row for each contest of a group."""

    reach: np.ndarray  # y × weight: the bounds are 0 and C times this
    sign: np.ndarray
    untested: np.ndarray  # 0 for a test sample, else FAR
    v: np.ndarray
    w: np.ndarray
    x: np.ndarray
    active: np.ndarray  # a list of rows
    upcoming: np.ndarray  # the C that a row is to be solved for next
    factored: np.ndarray  # the P that its corrections are for


def decide(
    o: Operators, c: Contests, C: np.ndarray, role: np.ndarray, adjusted: np.ndarray
) -> np.ndarray:
    """Fill the verdicts. Returns up to which C the exact solver must redo each contest."""
    n, until = c.sign.shape[1], np.zeros(len(c.sign), np.int64)
    rows = padded(6, GROUP + 1, n, dtype=np.float32)
    state = State(*rows, *np.empty((3, GROUP + 4), np.int64))
    _decide(o, c, C, role, state, covariates.corrections(adjusted, GROUP + 1, n), until)
    return until


@compiled
def _decide(
    o: Operators,
    c: Contests,
    C: np.ndarray,
    role: np.ndarray,
    s: State,
    z: Corrections,
    until: np.ndarray,
) -> None:
    n = c.sign.shape[1]
    for offset in range(0, len(c.sign), GROUP):
        size = min(GROUP, len(c.sign) - offset)
        _start(o, c, C, role, s, z, offset, size, until)
        for at in range(len(C)):
            if len(z.e):
                _factor(o, s, z, size, at, n)
            count = 0
            for row in range(size):
                s.active[count] = row
                count += s.upcoming[row] == at
            for _ in range(PATIENCE + n):
                if count == 0:
                    break
                count = _sweep(o, c, C, s, z, offset, count, at, until)
            for row in s.active[:count]:
                until[offset + row] = c.needed[offset + row]


@inlined
def _start(
    o: Operators,
    c: Contests,
    C: np.ndarray,
    role: np.ndarray,
    s: State,
    z: Corrections,
    offset: int,
    size: int,
    until: np.ndarray,
) -> None:
    """Bring a group of contests to the first C at which each must iterate."""
    n = c.sign.shape[1]
    for row in range(size):
        _enter(s, row, c, offset + row)
        if len(z.e) and not covariates.enter(z, row, role[c.split[offset + row]]):
            until[offset + row] = c.needed[offset + row]
        s.active[row], s.factored[row] = row, -1
    _multiply(s.reach, o.kernel, s.x, s.active, size, n)
    for k in range(len(z.e)):
        _multiply(z.f[k], o.kernel, z.u[k], s.active, size, n)
    for row in range(size):
        spread = o.spread + covariates.correct_kernel(z, row, s.reach[row], s.x[row], n)
        at = _open(s, row, c, offset + row, C, o.rho, spread)
        s.upcoming[row] = at if at < c.needed[offset + row] and not until[offset + row] else -1


@inlined
def _factor(o: Operators, s: State, z: Corrections, size: int, at: int, n: int) -> None:
    """Renew the covariates' corrections of the contests that meet a new P at this C."""
    count = 0
    for row in range(size):
        s.active[count] = row
        count += s.upcoming[row] == at and s.factored[row] != o.matrix[at]
    for k in range(len(z.e)):
        _multiply(z.f[k], o.matrices[o.matrix[at]], z.u[k], s.active, count, n)
    for row in s.active[:count]:
        covariates.factor(z, row, n)
        s.factored[row] = o.matrix[at]


@inlined
def _sweep(
    o: Operators,
    c: Contests,
    C: np.ndarray,
    s: State,
    z: Corrections,
    offset: int,
    count: int,
    at: int,
    until: np.ndarray,
) -> int:
    """One iteration of the active contests. Returns how many of them stay active."""
    n, limit, rho, unsettled = c.sign.shape[1], _single(C[at]), _single(o.rho[at]), 0
    safety, noise = o.safety[at], NOISE * np.sqrt(n) / rho
    _multiply(s.w, o.matrices[o.matrix[at]], s.x, s.active, count, n)
    for row in s.active[:count]:
        covariates.correct_step(z, row, s.w[row], s.x[row], n)
        residual, closest = _iterate(s, row, n, limit, rho)
        status = UNSETTLED
        allowed = max(closest / safety, noise)
        if residual < allowed:
            status, held = _examine(s, row, n, limit, rho, residual, allowed)
        if status == UNSETTLED:
            s.active[unsettled] = row
            unsettled += 1
            continue
        contest, split = offset + row, c.split[offset + row]
        for place in range(c.n_tested[split]):
            c.wins[contest, at, place] = -rho * s.x[row, c.tested[split, place]] > RESOLUTION
        c.span[contest, 1] = at
        if status == AMBIGUOUS:
            until[contest] = at + 1
        if held and at + 1 < c.needed[contest]:
            _raise(s, row, n, held, limit, C[at + 1], rho, o.rho[at + 1])
            s.upcoming[row] = at + 1
    return unsettled


@inlined
def _multiply(
    rows: np.ndarray, panels: np.ndarray, out: np.ndarray, active: np.ndarray, count: int, n: int
) -> None:
    for k in range(count, count + 3):
        active[k] = GROUP  # a row of zeros
    product(rows, panels, out, active, count, n)


@inlined
def _enter(s: State, row: int, c: Contests, contest: int) -> None:
    sign, signs, n = s.sign[row], c.sign[contest], c.sign.shape[1]
    for i in range(n):
        sign[i] = signs[i]
    for i in range(0, n, SINGLES):
        y = load(sign, i)
        store(s.reach[row], i, y * where(y > 0, c.weight[contest, 0], c.weight[contest, 1]))
        store(s.untested[row], i, splat(FAR))
    for i in c.tested[c.split[contest], : c.n_tested[c.split[contest]]]:
        s.untested[row, i] = 0


@inlined
def _open(
    s: State, row: int, c: Contests, contest: int, C: np.ndarray, rhos: np.ndarray, spread: float
) -> int:
    """Settle the small values of C in closed form, and start the next one. Returns its index.

    On entry x = K·reach. If the classes weigh the same, all coefficients stay at their bounds until
    the margins meet, and the intercept is halfway between the two surest samples. Otherwise the
    heavier class wins everywhere while C is too small to undo its intercept of ±1.
    """
    f, reach, n, split = s.x[row], s.reach[row], c.sign.shape[1], c.split[contest]
    tested = c.tested[split, : c.n_tested[split]]
    high, low, sums = splat(-FAR), splat(FAR), splat(ZERO)
    for i in range(0, n, SINGLES):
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
    if at < c.needed[contest]:
        limit, rho = C[at], rhos[at]
        guess = min(limit, 3 / slope)  # Far past the closed form, it would overshoot.
        for i in range(0, n, SINGLES):
            slack = load(s.sign[row], i) - side - (load(f, i) - pivot) * guess
            _place(s, row, i, load(reach, i) * guess + slack * (1 / rho), limit, rho)
    return at


@inlined
def _clip(v: np.ndarray, bound: np.ndarray) -> np.ndarray:
    return minimum(maximum(v, minimum(bound, 0)), maximum(bound, 0))


@inlined
def _place(s: State, row: int, i: int, v: np.ndarray, limit: float, rho: float) -> None:
    """Set one vector of v, and what P multiplies next."""
    z = _clip(v, load(s.reach[row], i) * limit)
    store(s.v[row], i, v)
    store(s.w[row], i, fma(load(s.sign[row], i), 1 / rho, z + z - v))


@inlined
def _iterate(s: State, row: int, n: int, limit: float, rho: float) -> tuple[float, float]:
    """Update v, and leave −decision/ρ in x. Returns the residual and the least |x| tested."""
    residual, closest = splat(ZERO), splat(FAR)
    for i in range(0, n, SINGLES):
        v, x = load(s.v[row], i), load(s.x[row], i)
        change = x - _clip(v, load(s.reach[row], i) * limit)
        residual = maximum(abs(change), residual)
        closest = minimum(abs(v + x) + load(s.untested[row], i), closest)
        store(s.x[row], i, v + x)
        _place(s, row, i, fma(change, RELAXATION, v), limit, rho)
    return largest(residual), smallest(closest)


@inlined
def _examine(
    s: State, row: int, n: int, limit: float, rho: float, residual: float, allowed: float
) -> tuple[int, float]:
    """Whether the verdicts stand, and the share of the support that C may still hold back.

    The free coefficients must absorb whatever Σz lacks, and only they fix the intercept.
    """
    margin = MARGIN * residual * (1 + rho)  # a large ρ hides how far β has yet to move
    sums, free, held, support = splat(ZERO), splat(ZERO), splat(ZERO), splat(ZERO)
    for i in range(0, n, SINGLES):
        bound = load(s.reach[row], i) * limit
        z = _clip(load(s.v[row], i), bound)
        inside = abs(bound - z) > margin
        supports = where(abs(z) > margin, 1, 0)
        sums, support = sums + z, support + supports
        free = free + where(inside, supports, 0)
        held = held + where(inside, 0, abs(load(s.sign[row], i)))
    share = total(held) / max(total(support), total(held), 1)
    if total(free) < 2:  # One alone may be on its way to a bound.
        return AMBIGUOUS if margin < 1e-3 * limit else UNSETTLED, share
    error = residual + abs(total(sums)) / total(free)
    return SETTLED if error < allowed else UNSETTLED, share


@inlined
def _raise(
    s: State, row: int, n: int, held: float, limit: float, following: float, rho: float, new: float
) -> None:
    """Guess the next C's fixed point: β grows with C as far as C holds it back."""
    growth = 1 + (following / limit - 1) * held
    signs, free = splat(ZERO), splat(ZERO)
    for i in range(0, n, SINGLES):
        v, y = load(s.v[row], i), load(s.sign[row], i)
        is_free = where(v * (load(s.reach[row], i) * limit - v) > 0, 1, 0)
        signs, free = fma(is_free, y, signs), free + is_free
    shift = total(signs) / max(total(free), 1)  # the intercept keeps the free samples on the margin
    for i in range(0, n, SINGLES):
        v, y = load(s.v[row], i), load(s.sign[row], i)
        z = _clip(v, load(s.reach[row], i) * limit)
        slack = (v - z) * (rho * growth) + (y - shift) * (1 - growth)
        _place(s, row, i, z * growth + slack * (1 / new), following, new)
