"""Short vectors of ``LANES`` numbers, for loops that the compiler would leave scalar.

Read ``for i in range(0, n, LANES): store(a, i, load(b, i) * 2)`` as ``a[:n] = b[:n] * 2``. Loads
and stores run past ``n`` to a whole vector, so their rows come from `padded`.

`scalar_lanes` says in plain Python what each operation means, and stands in for `vector_type` if a
new numba cannot compile that.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from graphstats_dask.numerics.jit import HAS_VECTORS, inlined

Vector: TypeAlias = Any  # It exists only in compiled code.
Single: TypeAlias = Any  # A number in single precision, which compiled code takes for a float.

_lanes: Any
if HAS_VECTORS:
    from graphstats_dask.numerics import vector_type as _lanes
else:
    from graphstats_dask.numerics import scalar_lanes as _lanes

LANES: int = _lanes.LANES
load, store, splat = _lanes.load, _lanes.store, _lanes.splat
where, fma, maximum, minimum = _lanes.where, _lanes.fma, _lanes.maximum, _lanes.minimum
total, largest, smallest = _lanes.total, _lanes.largest, _lanes.smallest
bits, numbered, number_of = _lanes.bits, _lanes.numbered, _lanes.number_of


@inlined
def dot(a: np.ndarray, b: np.ndarray, n: int) -> float:
    """Return the product of two rows, one of which is zero after ``n``."""
    sums = load(a, 0) * load(b, 0)
    for i in range(LANES, n, LANES):
        sums = fma(load(a, i), load(b, i), sums)
    return total(sums)


@inlined
def add_scaled(target: np.ndarray, factor: float, row: np.ndarray, n: int) -> None:
    """``target += factor * row``, on the vectors that cover ``n`` numbers."""
    for i in range(0, n, LANES):
        store(target, i, fma(factor, load(row, i), load(target, i)))


def padded(*shape: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return zeros whose rows start on a cache line, and end with at least one spare lane."""
    shape = (*shape[:-1], (shape[-1] // 32 + 1) * 32)
    size = math.prod(shape)
    memory = np.zeros(size + 16, dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + size].reshape(shape)
