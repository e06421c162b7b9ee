"""One iteration of ADMM, in its Douglas–Rachford form, for one row of the state.

With P = ρ(K + ρI)⁻¹, restricted to Σβ = 0, an iteration is

    w = y/ρ + 2z − v,    x = Pw,    v ← v + RELAXATION (x − z),

where z is v clipped to the bounds, after v is shifted to make Σz = 0. At the fixed point z is β,
and −ρv is a test sample's decision value.

All of this is in the `units` d. So β stands for β / d, and K for dKd, while y and the decision
values are multiplied by d. A sum such as Σz is weighted by d, and a shift is a multiple of d.
"""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import inlined
from graphstats_dask.numerics.simd import (
    LANES,
    Vector,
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

# A constant in double precision would make the sums that it enters double too.
ZERO, HALF, ONE, FAR = np.array([0, 0.5, 1, 1e30], np.float32)
RELAXATION = 1.8
MAX_SHIFTS = 30


class State(NamedTuple):
    """The problems that iterate together, a row for each."""

    # (sample,)
    sample: np.ndarray  # its number
    unit: np.ndarray  # d
    per_unit: np.ndarray  # 1 / d
    # (row, sample)
    sign: np.ndarray  # y, or 0 for a sample that is not trained on
    lower: np.ndarray  # the bounds of β
    upper: np.ndarray
    far_unless_tested: np.ndarray  # added before a minimum, so that only test samples count
    v: np.ndarray
    w: np.ndarray
    x: np.ndarray
    cancelled: np.ndarray  # room for the u of `copies`
    # (row,)
    residual: np.ndarray  # the largest |x − z|
    closest: np.ndarray  # the least |decision value| / ρ of a test sample
    z_sum: np.ndarray
    slope: np.ndarray  # of Σz along a shift: Σd² over the coefficients between their bounds
    last_shift: np.ndarray
    least_error: np.ndarray  # at the present C
    cancelled_own_terms: np.ndarray  # oᵀCu, for the o of `threshold` and the u of `copies`
    problem: np.ndarray
    C_index: np.ndarray
    n_iterations: np.ndarray  # at that C
    n_stalled: np.ndarray  # iterations since the least error
    is_busy: np.ndarray  # 0 if the row is free for another problem
    # A list of rows, with room to round it up to fours
    active: np.ndarray


def allocate_state(n_rows: int, unit: np.ndarray) -> State:
    """Return room for so many problems, and for a last row of zeros."""
    n = len(unit)
    units = padded(3, n, dtype=np.float32)
    units[:, :n] = np.arange(n), unit, 1 / unit
    vectors = padded(8, n_rows + 1, n, dtype=np.float32)
    measures, indices = np.zeros((7, n_rows), np.float32), np.zeros((6, n_rows + 4), np.int64)
    return State(*units, *vectors, *measures, *indices)


@inlined
def clip(state: State, row: int, i: int, v: Vector) -> Vector:
    """Return z for the samples from ``i`` on."""
    return minimum(maximum(v, load(state.lower[row], i)), load(state.upper[row], i))


@inlined
def update(state: State, row: int, n: int) -> None:
    """Given x = Pw, move v and measure it. That leaves −decision value / ρ in x, x − z in w."""
    residual, closest, z_sum = splat(ZERO), splat(FAR), splat(ZERO)
    for i in range(0, n, LANES):
        v, x = load(state.v[row], i), load(state.x[row], i)
        change = x - clip(state, row, i, v)
        new_v = fma(change, RELAXATION, v)
        residual = maximum(abs(change), residual)
        closest = minimum(abs(v + x) + load(state.far_unless_tested[row], i), closest)
        z_sum = fma(clip(state, row, i, new_v), load(state.unit, i), z_sum)
        store(state.x[row], i, v + x)
        store(state.v[row], i, new_v)
        store(state.w[row], i, change)
    state.residual[row], state.closest[row] = largest(residual), smallest(closest)
    state.z_sum[row] = total(z_sum)


@inlined
def shift(state: State, row: int, n: int, rho: float, by: float) -> None:
    """Add a multiple of d to v, measure Σz, and set w = y/ρ + 2z − v."""
    z_sum, slope = splat(ZERO), splat(ZERO)
    for i in range(0, n, LANES):
        unit, y = load(state.unit, i), load(state.sign[row], i)
        v = fma(unit, by, load(state.v[row], i))
        z = clip(state, row, i, v)
        store(state.v[row], i, v)
        store(state.w[row], i, fma(y, ONE / rho, z + z - v))
        z_sum, slope = fma(z, unit, z_sum), fma(where(z == v, y, 0), y, slope)
    state.last_shift[row], state.z_sum[row], state.slope[row] = by, total(z_sum), total(slope)


@inlined
def newton_shift(state: State, row: int) -> float:
    """Return the shift that would make Σz = 0 if the same coefficients stayed free."""
    return -state.z_sum[row] / max(state.slope[row], ONE)


@inlined
def balance(state: State, row: int, n: int, rho: float, tolerance: np.float32) -> None:
    """Go on shifting until Σz = 0, by Newton's method within a bracket."""
    low, high = -FAR, FAR  # The shift that is still needed lies between these.
    for _ in range(MAX_SHIFTS):
        step, last = newton_shift(state, row), state.last_shift[row]
        if abs(step) <= tolerance:
            return
        low, high = (ZERO, high - last) if step > 0 else (low - last, ZERO)
        if state.slope[row] == 0:  # Nothing tells how far the next one is from coming free.
            step = np.copysign(max(abs(step), abs(last + last)), step)
        shift(state, row, n, rho, step if low < step < high else (low + high) * HALF)
