"""Quadratic forms aᵀ G b of one block G of a kernel, for many permutations at once.

The vectors a and b are a few columns, such as the groups' indicators, in each permutation's order.
A vector of ones always comes last. No permutation changes it, so it is multiplied with G only once.
"""

import numpy as np

from graphstats_dask.numerics.jit import compiled
from graphstats_dask.numerics.simd import LANES, fma, load, padded, splat, total
from graphstats_dask.numerics.subset_sums import DrawMatrix

# The rows of `BlockForms.fixed`, which are the same for every permutation.
ONES, ONES_TIMES_BLOCK, DIAGONAL = range(3)


def fold_to_upper(block: np.ndarray) -> np.ndarray:
    """Return a symmetric block with its lower part added, in place, to its upper part.

    That leaves vᵀ G v as it was, and halves the work. It is folded in strips of columns.
    """
    strip = _strip_width(len(block))
    for start in range(strip, len(block), strip):
        block[start - strip : start, start:] *= 2
        block[start:, start - strip : start] = 0
    return block


def _strip_width(n_columns: int) -> int:
    """Return the columns in one product. Narrow strips skip more zeros, but run slower."""
    return 64 * (1 + n_columns // 1200)


class BlockForms:
    """Weighted sums of a block's quadratic forms, for up to ``most`` permutations at a time.

    The block comes from `padded`, so its rows end in zeros after ``n_columns``.
    ``weights[0, a, b, t]`` is what aᵀ G b counts in term t. A block on the kernel's diagonal comes
    folded, with its own ``diagonal`` D apart, and then ``weights[1]`` does the same for aᵀ D b.
    """

    def __init__(
        self,
        block: np.ndarray,
        n_columns: int,
        diagonal: np.ndarray | None,
        weights: np.ndarray,
        most: int,
    ) -> None:
        n_rows, n_vectors = len(block), weights.shape[1] - 1
        self.block, self.weights = block, weights
        self.pairs = np.argwhere(weights.any(axis=(0, 3)))  # the a and b that count in some term
        self.right, self.left_times_block = padded(2, n_vectors, most, n_columns)
        self.fixed = padded(3, n_columns)
        self.fixed[ONES, :n_columns] = 1
        self.fixed[ONES_TIMES_BLOCK] = block.sum(axis=0)
        if diagonal is None:
            self.strip = max(block.shape)
            self.left = padded(n_vectors, most, n_rows)
        else:
            self.strip = _strip_width(n_rows)
            self.left = self.right
            self.fixed[DIAGONAL, :n_rows] = diagonal

    def partial_sums(
        self,
        vectors: np.ndarray,
        indices: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
        stratum: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return this block's part of each term, as ``(permutation, term)``.

        Permutation m makes the vectors ``vectors[:, indices[m]]``. The block lies at ``rows`` and
        ``columns`` among their entries. If ``stratum`` is given, they are centred within it first.
        """
        sides = [(columns, self.right), (rows, self.left)]
        for scans, side in sides[:1] if self.left is self.right else sides:
            _gather(vectors, indices, scans, side)
            if stratum is not None:
                _subtract_means(vectors, indices, scans, stratum, 1 / np.bincount(stratum), side)
        left = self.left.reshape(-1, self.left.shape[-1])
        product = self.left_times_block.reshape(len(left), -1)
        if (drawn := DrawMatrix(left)).looks_up:
            drawn.look_up(self.block, self.strip, product)
        else:
            for start in range(0, len(columns), self.strip):
                own = slice(start, min(start + self.strip, len(columns)))
                strip = self.block[: start + self.strip, own]
                np.matmul(left[:, : len(strip)], strip, out=product[:, own])
        sums = np.zeros((len(indices), self.weights.shape[-1]))
        _add_forms(self.left_times_block, self.right, self.fixed, self.pairs, self.weights, sums)
        return sums


@compiled
def _gather(vectors: np.ndarray, indices: np.ndarray, scans: np.ndarray, out: np.ndarray) -> None:
    """Write ``vectors[:, indices[:, scans]]`` into the corner of ``out``."""
    for vector in range(len(vectors)):
        for draw in range(len(indices)):
            for i in range(len(scans)):  # Unsigned indices spare numba's test for negative ones.
                index = np.uint32(indices[draw, np.uint64(scans[i])])
                out[vector, draw, i] = vectors[vector, index]


@compiled
def _subtract_means(
    vectors: np.ndarray,
    indices: np.ndarray,
    scans: np.ndarray,
    stratum: np.ndarray,
    inverse_sizes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Take from each entry that `_gather` wrote the mean of its drawn vector in its stratum."""
    sums = np.empty(len(inverse_sizes))
    for vector in range(len(vectors)):
        for draw in range(len(indices)):
            for own in range(len(sums)):
                sums[own] = 0
            for scan in range(len(stratum)):
                sums[np.uint64(stratum[scan])] += vectors[vector, np.uint32(indices[draw, scan])]
            for i in range(len(scans)):
                own = stratum[np.uint64(scans[i])]
                out[vector, draw, i] -= sums[np.uint64(own)] * inverse_sizes[np.uint64(own)]


@compiled
def _add_forms(
    left_times_block: np.ndarray,
    right: np.ndarray,
    fixed: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add ``weights[0, a, b] aᵀ G b + weights[1, a, b] aᵀ D b`` to each draw's sums."""
    ones, diagonal = len(right), fixed[DIAGONAL]
    for draw in range(len(sums)):
        for pair in range(len(pairs)):
            a, b = pairs[pair, 0], pairs[pair, 1]
            vector_a = fixed[ONES] if a == ones else right[a, draw]
            vector_b = fixed[ONES] if b == ones else right[b, draw]
            a_times_block = fixed[ONES_TIMES_BLOCK] if a == ones else left_times_block[a, draw]
            with_block, with_diagonal = splat(0.0), splat(0.0)
            for i in range(0, len(diagonal), LANES):
                of_b = load(vector_b, i)
                with_block = fma(load(a_times_block, i), of_b, with_block)
                with_diagonal = fma(load(vector_a, i) * load(diagonal, i), of_b, with_diagonal)
            of_block, of_diagonal = total(with_block), total(with_diagonal)
            for term in range(sums.shape[1]):
                sums[draw, term] += of_block * weights[0, a, b, term]
                sums[draw, term] += of_diagonal * weights[1, a, b, term]
