"""Quadratic forms of a kernel in relabelled vectors: the work of every KTST permutation.

Vectors come as (vector, relabelling, sample). A relabelling's Gram matrices have one more, of ones,
which no relabelling changes and so is never multiplied with the kernel.
"""

import numpy as np

from graphstats_dask.numerics.jit import compiled
from graphstats_dask.numerics.simd import LANES, dot, load, padded, store


@compiled
def relabel(vectors: np.ndarray, source: np.ndarray, samples: np.ndarray, out: np.ndarray) -> None:
    """Write ``vectors[:, source[:, samples]]`` into the corner of ``out``."""
    for k in range(len(vectors)):
        for m in range(len(source)):
            for i in range(len(samples)):
                out[k, m, i] = vectors[k, np.uint32(source[m, np.uint64(samples[i])])]


def folded(block: np.ndarray) -> np.ndarray:
    """A symmetric block folded, in place, onto and above its diagonal strips: half the work."""
    strip = _strip(len(block))
    for start in range(strip, len(block), strip):
        block[start - strip : start, start:] *= 2
        block[start:, start - strip : start] = 0
    return block


def _strip(n: int) -> int:
    """The columns of a triangle in one product: narrow strips skip more zeros, but run slower."""
    return 64 * (1 + n // 1200)


class Forms:
    """Weighted sums of a block's two Gram matrices, for up to ``most`` relabellings at a time.

    One is ``left block rightᵀ``. The other is the same for the ``diagonal``, which only a folded
    block has. ``weights`` are (2, vector, vector, term).
    """

    def __init__(
        self, block: np.ndarray, diagonal: np.ndarray | None, weights: np.ndarray, most: int
    ) -> None:
        (n_rows, n), k = block.shape, len(weights[0]) - 1
        self.block, self.weights = block, weights[: 1 if diagonal is None else 2]
        self.strip = max(block.shape) if diagonal is None else _strip(n)
        self.right, self.images = padded(2, k, most, n)
        self.left = padded(k, most, n_rows) if diagonal is None else self.right
        self.fixed = padded(4, n)  # ones, their image, the diagonal, and a row to work in
        self.fixed[0, :n], self.fixed[1, :n] = 1, block.sum(axis=0)
        self.fixed[2, :n] = 0 if diagonal is None else diagonal

    def terms(
        self, vectors: np.ndarray, source: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """``(relabelling, term)``, where the block lies at these places among the samples."""
        relabel(vectors, source, columns, self.right)
        if self.left is not self.right:
            relabel(vectors, source, rows, self.left)
        left, images = (a.reshape(-1, a.shape[-1]) for a in (self.left, self.images))
        for start in range(0, len(columns), self.strip):
            strip = self.block[: start + self.strip, start : start + self.strip]
            out = images[:, start : start + strip.shape[1]]
            np.matmul(left[:, : len(strip)], strip, out=out)
        terms = np.zeros((len(source), self.weights.shape[-1]))
        _add_terms(self.images, self.right, self.fixed, self.weights, len(columns), terms)
        return terms


@compiled
def _add_terms(
    images: np.ndarray,
    right: np.ndarray,
    fixed: np.ndarray,
    weights: np.ndarray,
    n: int,
    terms: np.ndarray,
) -> None:
    k, scaled = len(right), fixed[3]
    for m in range(len(terms)):
        for a in range(k + 1):
            own, image = (right[a, m], images[a, m]) if a < k else (fixed[0], fixed[1])
            for i in range(0, n, LANES):
                store(scaled, i, load(own, i) * load(fixed[2], i))
            for b in range(k + 1):
                other = right[b, m] if b < k else fixed[0]
                for matrix in range(len(weights)):
                    entry = dot(scaled if matrix else image, other, n)
                    for term in range(terms.shape[1]):
                        terms[m, term] += entry * weights[matrix, a, b, term]
