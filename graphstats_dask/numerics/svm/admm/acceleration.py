"""Anderson acceleration, which saves a third of the iterations (Walker and Ni 2011).

While the same coefficients stay free, the residual x − z and the next v both depend linearly on v.
So take the combination of the residual's last few changes that is closest to the residual. Taking
the same combination of v's changes away from v gives the point with the least residual.
"""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import inlined
from graphstats_dask.numerics.simd import LANES, add_scaled, dot, load, padded, splat, store, total
from graphstats_dask.numerics.svm.admm.step import ONE, ZERO, State, clip

DEPTH = 4  # how many changes are combined
FEWEST_SAMPLES = 300  # Beside the product of a smaller matrix, this costs more than it saves.
DAMPING = np.float32(1e-4)  # A change far smaller than the residual may be only rounding.


class History(NamedTuple):
    """The last iterations of each row."""

    # (row, DEPTH + 1, sample): the changes, and then the last value itself
    residuals: np.ndarray  # whose changes are made orthonormal
    points: np.ndarray  # v, whose changes are combined in the same way
    # (row,)
    n_changes: np.ndarray
    squared_residual: np.ndarray


def allocate_history(n_rows: int, n: int) -> History:
    """Return room for so many rows, or for none if the kernel is too small to gain by it."""
    n_rows = n_rows if n >= FEWEST_SAMPLES else 0
    residuals, points = padded(2, n_rows, DEPTH + 1, n, dtype=np.float32)
    return History(residuals, points, np.zeros(n_rows, np.int64), np.zeros(n_rows, np.float32))


@inlined
def accelerate(history: History, state: State, row: int, n: int) -> None:
    """After `update`, which left the residual in w, move v further and measure Σz again."""
    residuals, points = history.residuals[row], history.points[row]
    residual, v = state.w[row], state.v[row]
    squared_residual = dot(residual, residual, n)
    # The earlier iterations tell nothing if they had another C, or led the wrong way.
    starts_anew = state.n_iterations[row] == 0 or squared_residual > history.squared_residual[row]
    n_changes = history.n_changes[row] = 0 if starts_anew else history.n_changes[row] + 1
    history.squared_residual[row] = squared_residual

    newest, n_kept = (n_changes + DEPTH - 1) % DEPTH, min(n_changes, DEPTH)
    _record(residuals, newest, residual, n)
    _record(points, newest, v, n)
    if starts_anew:
        return
    _orthonormalise(residuals, points, newest, n_kept, DAMPING * squared_residual, n)
    for k in range(n_kept):
        add_scaled(v, -dot(residuals[k], residual, n), points[k], n)
    z_sum = splat(ZERO)
    for i in range(0, n, LANES):
        z_sum = z_sum + clip(state, row, i, load(v, i)) * load(state.unit, i)
    state.z_sum[row] = total(z_sum)


@inlined
def _record(changes: np.ndarray, newest: int, value: np.ndarray, n: int) -> None:
    """Keep a value, and its change from the one before."""
    for i in range(0, n, LANES):
        store(changes[newest], i, load(value, i) - load(changes[DEPTH], i))
        store(changes[DEPTH], i, load(value, i))


@inlined
def _orthonormalise(
    residuals: np.ndarray, points: np.ndarray, newest: int, n_kept: int, damping: np.float32, n: int
) -> None:
    """Apply Gram–Schmidt to the residual's newest change, and the same steps to that of v."""
    for k in range(n_kept):
        if k != newest:
            overlap = dot(residuals[k], residuals[newest], n)
            add_scaled(residuals[newest], -overlap, residuals[k], n)
            add_scaled(points[newest], -overlap, points[k], n)
    squared_length = dot(residuals[newest], residuals[newest], n) + damping
    scale = ONE / np.sqrt(squared_length) if squared_length > 0 else ZERO
    for i in range(0, n, LANES):
        store(residuals[newest], i, load(residuals[newest], i) * scale)
        store(points[newest], i, load(points[newest], i) * scale)
