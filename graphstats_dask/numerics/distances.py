"""Comparisons of two sets of vectors that add up over slabs of their columns."""

from collections.abc import Callable, Iterable

import numpy as np

# Matching columns of both sets, which may be overwritten. One array twice is a set with itself.
Slabs = Iterable[tuple[np.ndarray, np.ndarray]]
Comparison = Callable[[Slabs, tuple[int, int]], np.ndarray]

SLAB = 4096  # Columns are converted to float64 this many at a time.
CACHED_PAIRS = 2**15  # are finished at a time, so that they stay in the processor's cache
# A Gram product leaves this share of the squared norms where two vectors are the same.
CANCELLATION = 1e-13


def compare(x: np.ndarray, y: np.ndarray, comparison: Comparison) -> np.ndarray:
    """Return the comparison between each row of ``x`` and each row of ``y``.

    >>> points = np.array([[0.0, 0.0], [3.0, 4.0]])
    >>> compare(points, points, squared_distances).tolist()
    [[0.0, 25.0], [25.0, 0.0]]
    """

    def slab(start: int) -> tuple[np.ndarray, np.ndarray]:
        left = x[:, start : start + SLAB].astype(float)
        return left, left if y is x else y[:, start : start + SLAB].astype(float)

    return comparison(map(slab, range(0, x.shape[1], SLAB)), (len(x), len(y)))


def inner_products(slabs: Slabs, shape: tuple[int, int]) -> np.ndarray:
    """Return x·y for each pair of rows."""
    total = product = None
    for x, y in slabs:
        if total is None:
            total = x @ y.T
        else:
            product = np.matmul(x, y.T, out=product)
            total += product
        del x, y  # Before the next slab is read.
    return np.zeros(shape) if total is None else total


def squared_distances(slabs: Slabs, shape: tuple[int, int]) -> np.ndarray:
    """Return ‖x − y‖² for each pair of rows, as ‖x‖² + ‖y‖² − 2 x·y.

    The rows are centred first, because the uncentred squares of large weights would cancel.
    """
    x_norms, y_norms, centre_rounding = np.zeros(shape[0]), np.zeros(shape[1]), np.zeros(())

    def centred(slab: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        x, y = slab
        # The median of a few rows. Unlike the mean, it is not dragged off by one outlier.
        sample = np.sort(x[:: max(1, len(x) // 9)], axis=0)
        centre = sample[len(sample) // 2]
        x -= centre
        squares = np.vecdot(x, x)
        if y is not x:
            y -= centre
        x_norms[:] += squares
        y_norms[:] += squares if y is x else np.vecdot(y, y)
        centre_rounding[()] += CANCELLATION * (centre @ centre)
        return slab

    result = inner_products(map(centred, slabs), shape)
    n_rows = CACHED_PAIRS // max(shape[1], 1) + 1
    for start in range(0, len(result), n_rows):
        squares = result[start : start + n_rows]
        norms = np.add.outer(x_norms[start : start + n_rows], y_norms)
        squares *= -2
        squares += norms
        # What is no larger than rounding could make it is exactly 0, so that duplicates are found.
        norms += centre_rounding
        norms *= CANCELLATION
        squares[squares < norms] = 0
    return result
