"""Selected rows times one N × N matrix, which is most of ADMM's work.

BLAS would need the rows gathered first, and its sums for one row depend on the rows beside it. Here
they do not, so no fit depends on its batch. The matrix is stored in panels: its first ``LANES``
columns, row by row, then its next ``LANES``, and so on.
"""

from typing import TypeAlias

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined
from graphstats_dask.numerics.simd import LANES, Vector, fma, load, padded, splat, store

ThreeVectors: TypeAlias = tuple[Vector, Vector, Vector]


def pack(matrix: np.ndarray) -> np.ndarray:
    """Return a square matrix as panels, in single precision."""
    n = len(matrix)
    panels = padded(padded(n).size * n, dtype=np.float32)
    for start in range(0, n, LANES):
        columns = matrix[:, start : start + LANES]
        _panel(panels, start, n)[:, : columns.shape[1]] = columns
    return panels


def unpack(panels: np.ndarray, n: int) -> np.ndarray:
    """Return the matrix that was packed, in double precision."""
    matrix = np.empty((n, n))
    for start in range(0, n, LANES):
        matrix[:, start : start + LANES] = _panel(panels, start, n)[:, : n - start]
    return matrix


def _panel(panels: np.ndarray, first_column: int, n: int) -> np.ndarray:
    return panels[first_column * n : (first_column + LANES) * n].reshape(n, LANES)


@inlined
def squared_distance(panels: np.ndarray, i: int, j: int, n: int) -> float:
    """Return Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ of the kernel that was packed."""
    across = _entry(panels, i, j, n)
    return (_entry(panels, i, i, n) - across) + (_entry(panels, j, j, n) - across)


@inlined
def _entry(panels: np.ndarray, row: int, column: int, n: int) -> float:
    lane = column % LANES
    return panels[(column - lane) * n + row * LANES + lane]


def aligned(panels: np.ndarray) -> np.ndarray:
    """Return the panels from a cache line on, which makes products quicker.

    They reach another worker at any address and perhaps read-only, and only then are they copied.
    """
    if panels.ctypes.data % 64 == 0 and panels.flags.writeable:
        return panels
    copy = padded(len(panels) - 1, dtype=np.float32)
    copy[:] = panels
    return copy


@compiled
def multiply_rows(
    rows: np.ndarray, panels: np.ndarray, out: np.ndarray, active: np.ndarray, count: int, n: int
) -> None:
    """``out[i] = rows[i] @ matrix`` for the first ``count`` of ``active``, rounded up to fours."""
    column = 0
    while column < n:
        panels_left = (n - column + LANES - 1) // LANES
        take_three = panels_left == 3 or panels_left > 4
        for k in range(0, count, 4):
            # With a constant for its last argument, each call compiles to a loop without a branch.
            if take_three:
                _multiply_tile(rows, panels[column * n :], out, active[k:], column, n, True)
            else:
                _multiply_tile(rows, panels[column * n :], out, active[k:], column, n, False)
        column += (3 if take_three else 2) * LANES


@inlined
def _multiply_tile(
    rows: np.ndarray,
    panels: np.ndarray,
    out: np.ndarray,
    active: np.ndarray,
    column: int,
    n: int,
    take_three: bool,
) -> None:
    """Multiply four rows by two or three panels. The twelve sums all stay in registers."""
    zero = splat(np.float32(0))
    sums_0 = sums_1 = sums_2 = sums_3 = zero, zero, zero
    row_0, row_1, row_2, row_3 = rows[active[0]], rows[active[1]], rows[active[2]], rows[active[3]]
    for j in range(n):
        third = load(panels, (2 * n + j) * LANES) if take_three else zero
        line = load(panels, j * LANES), load(panels, (n + j) * LANES), third
        sums_0, sums_1 = _add_line(sums_0, row_0[j], line), _add_line(sums_1, row_1[j], line)
        sums_2, sums_3 = _add_line(sums_2, row_2[j], line), _add_line(sums_3, row_3[j], line)
    _store_sums(out[active[0]], column, sums_0, take_three)
    _store_sums(out[active[1]], column, sums_1, take_three)
    _store_sums(out[active[2]], column, sums_2, take_three)
    _store_sums(out[active[3]], column, sums_3, take_three)


@inlined
def _add_line(sums: ThreeVectors, by: float, line: ThreeVectors) -> ThreeVectors:
    return fma(line[0], by, sums[0]), fma(line[1], by, sums[1]), fma(line[2], by, sums[2])


@inlined
def _store_sums(row: np.ndarray, column: int, sums: ThreeVectors, take_three: bool) -> None:
    store(row, column, sums[0])
    store(row, column + LANES, sums[1])
    if take_three:
        store(row, column + 2 * LANES, sums[2])
