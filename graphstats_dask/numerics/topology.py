"""Bit counts, histograms of 64-bit hashes, and their cosines."""

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined

ONE = np.uint64(1)
# In place of a column, for a key that few histograms have, or only one.
RARE, UNIQUE = np.int32(-1), np.int32(-2)


@inlined
def count_bits(bits: np.uint64) -> int:
    """Return the number of bits that are set. LLVM turns this loop into one instruction."""
    count = 0
    while bits:
        bits &= bits - ONE
        count += 1
    return count


@inlined
def lowest_bit(bits: np.uint64) -> int:
    """Return the position of the lowest bit that is set."""
    return count_bits(~bits & (bits - ONE))


@compiled
def histogram(hashes: np.ndarray) -> np.ndarray:
    """Return rows of (hash, count), and overwrite each of the ``hashes`` with its row's number.

    ``table`` is a hash table with linear probing. It holds a row's number plus 1, or 0 if empty.
    """
    size = 2
    while size < 2 * len(hashes):
        size *= 2
    table, rows = np.zeros(size, np.int32), np.empty((len(hashes), 2), np.uint64)
    used = 0
    for i, value in enumerate(hashes):
        slot = np.int64(value) & (size - 1)
        while table[slot] and rows[table[slot] - 1, 0] != value:
            slot = (slot + 1) & (size - 1)
        if not table[slot]:
            rows[used, 0], rows[used, 1] = value, 0
            used += 1
            table[slot] = used
        rows[table[slot] - 1, 1] += ONE
        hashes[i] = table[slot] - 1
    return rows[:used].copy()


def cosine(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the cosine between each histogram of ``x`` and each of ``y``.

    Empty histograms have 1 with each other, and 0 with the rest. The keys that many histograms have
    go through a matrix product, and the others pair by pair. Counts are whole numbers, so the sums
    are exact in any order.
    """
    both = list(x) if y is x else [*x, *y]
    keys, counts = (np.concatenate([rows[:, i] for rows in both]) for i in (0, 1))
    n_holders = histogram(keys)[:, 1]  # Each key is now its number.
    common = n_holders > max(len(both) // 8, 24)
    n_common = np.count_nonzero(common)
    columns = np.where(n_holders > 1, RARE, UNIQUE)
    columns[common] = np.arange(n_common)
    dense, squares = np.zeros((len(both), n_common)), np.zeros(len(both))
    rare, starts = np.zeros((len(x), len(y))), np.cumsum([0, *map(len, both)])
    _split_counts(keys, counts, starts, columns, dense, squares, rare)
    products = dense[: len(x)] @ dense[-len(y) :].T
    products += rare
    if y is x:
        products += rare.T
        np.fill_diagonal(products, squares)
    left, right = squares[: len(x)], squares[-len(y) :]
    products /= np.sqrt(np.outer(np.maximum(left, 1), np.maximum(right, 1), out=rare), out=rare)
    products[np.ix_(left == 0, right == 0)] = 1
    return products


@compiled
def _split_counts(
    keys: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    dense: np.ndarray,
    squares: np.ndarray,
    rare: np.ndarray,
) -> None:
    """Put each count into its column of ``dense``, or else add its products to ``rare``.

    It also fills ``squares`` with each histogram's squared length. Each histogram is multiplied
    with earlier ones only. The left histograms' entries of one rare key form a chain from the
    ``latest`` back, in rows of (previous, histogram, count).
    """
    latest, chain = np.zeros(len(columns), np.int32), np.empty((len(keys) + 1, 3), np.int32)
    first_right, n_links = len(dense) - rare.shape[1], 0
    for own in range(len(dense)):
        for entry in range(starts[own], starts[own + 1]):
            key, count = keys[entry], np.int64(counts[entry])
            squares[own] += count * count
            if columns[key] >= 0:
                dense[own, columns[key]] = count
            if columns[key] != RARE:
                continue
            at = latest[key] if own >= first_right else 0
            while at:
                rare[chain[at, 1], own - first_right] += chain[at, 2] * count
                at = chain[at, 0]
            if own < len(rare):
                n_links += 1
                link = chain[n_links]
                link[0], link[1], link[2], latest[key] = latest[key], own, count, n_links
