"""How often the null reaches the observed F statistics, counted without keeping that null.

Three counts give an edge's three p-values: of its own null, of the null that is pooled over all
edges (for the false discovery rate), and of each draw's largest value (for the family-wise rate).
"""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.f_statistics import (
    BLAS_BLOCK,
    DOUBT,
    Measurements,
    NullDraws,
    null_statistics,
)
from graphstats_dask.numerics.jit import compiled

N_BINS = 8192  # of the null that is pooled over the measurements
BIN_DOUBT = 2e-6  # An F of single precision is in doubt this close to the end of a bin.


class Counts(NamedTuple):
    own: np.ndarray  # how often each observed statistic is reached by its own null
    pooled: np.ndarray  # a histogram of all null values, by ``bin_of``
    maxima: np.ndarray  # each draw's largest value
    reached: np.ndarray  # rows of (draw, low, high): see `count_step_down`


def bin_of(f: np.ndarray) -> np.ndarray:
    """Return the bin of each statistic. A bin is about 0.001 wide in t, near t = 4."""
    return _place_in_bins(f).astype(np.int32)


def _place_in_bins(f: np.ndarray) -> np.ndarray:
    positive = np.maximum(f, 0.0)
    return N_BINS * np.sqrt(positive / (positive + 16))


_place_of_one = compiled(_place_in_bins)


def less_rounding(f: np.ndarray) -> np.ndarray:
    """Return the least value that ties with each statistic. A near-perfect fit needs a wide tie."""
    size = np.abs(f)
    return f - 1e-10 * size - 1e-13 * (1 + size) * np.minimum(1 + size, 1e10)


def count_exceedances(measurements: Measurements, draws: NullDraws) -> Counts:
    """Return how often these draws reach the observed statistics."""
    own, pooled = np.zeros(len(measurements.observed), np.int32), np.zeros(N_BINS + 1, np.int64)
    thresholds = less_rounding(measurements.observed)
    # Each draw's last interval is still open. One that repeats the observed data reaches them all.
    n_draws = len(draws.repeats_observed)
    maxima, low, high = np.full((3, n_draws), -np.inf)
    if len(own):
        repeats = draws.repeats_observed == 1
        maxima[repeats] = high[repeats] = measurements.observed[-1]

    def doubts(f: np.ndarray, start: int) -> None:
        _doubt_counts(f, thresholds[start : start + f.shape[1]], maxima)

    closed, intervals = np.empty((n_draws * BLAS_BLOCK, 3)), []
    for start, f in null_statistics(measurements, draws, doubts):
        block = slice(start, start + f.shape[1])
        _count(f, thresholds[block], own[block], pooled)
        n_closed = _extend_intervals(f, thresholds[block], maxima, low, high, closed)
        intervals.append(closed[:n_closed].copy())
    intervals.append(np.column_stack([np.arange(n_draws), low, high]))
    reached = np.concatenate(intervals)
    reached = reached[reached[:, 2] > -np.inf]
    reached[:, 1] = less_rounding(reached[:, 1])  # Another processor's thresholds may lie lower.
    return Counts(own, pooled, maxima, united(reached))


def count_step_down(reached: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return how many draws reach each threshold with a measurement that ranks no higher.

    That is the count of Westfall and Young's step-down max-T. A measurement's null value counts for
    the thresholds from its own up to that value. So a draw counts for a union of intervals, which
    any block of measurements can find by itself, and which is mostly one interval. They are the
    rows ``(draw, low, high)`` of ``reached``, and must have been `united`.

    >>> count_step_down(np.array([[0, 1.0, 2.5], [1, 2.0, 4.0]]), np.array([1.0, 2.0, 3.0]))
    array([1, 2, 1])
    """
    n_begun = np.searchsorted(np.sort(reached[:, 1]), thresholds, side="right")
    return n_begun - np.searchsorted(np.sort(reached[:, 2]), thresholds, side="left")


def united(reached: np.ndarray) -> np.ndarray:
    """Return the same rows ``(draw, low, high)``, with those of a draw that overlap made one."""
    return _unite(reached[np.lexsort((reached[:, 1], reached[:, 0]))])


@compiled
def _doubt_counts(f: np.ndarray, thresholds: np.ndarray, maxima: np.ndarray) -> None:
    """Write NaN where rounding could change a count, and over each draw's new maxima."""
    for draw in range(len(f)):
        null, largest = f[draw], maxima[draw]
        least, n_higher = largest - DOUBT * abs(largest), 0
        for i in range(len(null)):
            n_higher += null[i] > least
        for i in range(len(null) if n_higher else 0):
            if null[i] > least:
                least, null[i] = max(least, null[i] - DOUBT * abs(null[i])), np.nan
        for i in range(len(null)):
            place = _place_of_one(null[i])
            is_near_bin = abs(place - np.rint(place)) < place * (BIN_DOUBT / 2)
            is_near_own = abs(null[i] - thresholds[i]) < DOUBT * abs(thresholds[i])
            null[i] = np.nan if is_near_bin | is_near_own else null[i]


@compiled
def _count(f: np.ndarray, thresholds: np.ndarray, own: np.ndarray, pooled: np.ndarray) -> None:
    """Add a block's null to each measurement's own count, and to the histogram."""
    bins = np.empty(len(thresholds), np.uint32)
    for draw in range(len(f)):
        null = f[draw]
        for i in range(len(null)):
            own[i] += null[i] >= thresholds[i]
        for i in range(len(null)):
            bins[i] = np.int32(_place_of_one(null[i]))
        for i in range(len(null)):
            pooled[bins[i]] += 1


@compiled
def _extend_intervals(
    f: np.ndarray,
    thresholds: np.ndarray,
    maxima: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    closed: np.ndarray,
) -> int:
    """Carry each draw's maximum and open interval through a block, and return how many it closed.

    The thresholds ascend, so only a new maximum can reach one that is not reached yet.
    """
    n_closed = 0
    for draw in range(len(f)):
        null, largest, n_higher = f[draw], maxima[draw], 0
        for i in range(len(null)):  # This loop runs on whole vectors, and mostly spares the next.
            n_higher += null[i] > largest
        for i in range(len(null) if n_higher else 0):
            if null[i] > largest:
                largest = null[i]
                if largest >= thresholds[i]:
                    if thresholds[i] > high[draw]:
                        closed[n_closed, 0], closed[n_closed, 1] = draw, low[draw]
                        closed[n_closed, 2], low[draw] = high[draw], thresholds[i]
                        n_closed += 1
                    high[draw] = largest
        maxima[draw] = largest
    return n_closed


@compiled
def _unite(rows: np.ndarray) -> np.ndarray:
    """Return `united` for rows that are sorted by draw and then by low. It overwrites them."""
    last = -1
    for row in range(len(rows)):
        if last >= 0 and rows[row, 0] == rows[last, 0] and rows[row, 1] <= rows[last, 2]:
            rows[last, 2] = max(rows[last, 2], rows[row, 2])
        else:
            last += 1
            for entry in range(3):
                rows[last, entry] = rows[row, entry]
    return rows[: last + 1].copy()
