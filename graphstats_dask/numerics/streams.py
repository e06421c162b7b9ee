"""Random streams that are addressed by number, so that any task can draw any of them."""

import numpy as np

from graphstats_dask.numerics.jit import inlined

PERMUTATIONS, FOLDS = range(2)  # what a stream is for
_STEP = np.uint64(0x9E3779B97F4A7C15)


@inlined
def scramble(word: np.uint64) -> np.uint64:
    """Return the output of SplitMix64 (Steele, Lea and Flood 2014) for this state.

    It is a bijection, and also serves as a hash, whose sums collide only by chance.
    """
    return _mix(word + _STEP)


@inlined
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def stream(seed: int, purpose: int, permutation: int, repeat: int) -> np.uint64:
    """Return the starting state of the stream at this address."""
    state = np.uint64(0)
    for part in (np.int64(seed), np.int64(purpose), np.int64(permutation), np.int64(repeat)):
        state = _mix(scramble(state) + np.uint64(part))
    return state


@inlined
def uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """Return the next state, and a number in [0, 1)."""
    return state + _STEP, np.int64(scramble(state) >> np.uint64(11)) * 2.0**-53


@inlined
def fill_uniform(state: np.uint64, out: np.ndarray, count: int) -> np.uint64:
    """Write the next ``count`` numbers of `uniform`, and return the state after them."""
    for i in range(count):
        out[i] = uniform(state + np.uint64(i) * _STEP)[1]
    return state + np.uint64(count) * _STEP


@inlined
def random_index(state: np.uint64, count: int) -> tuple[np.uint64, int]:
    """Return the next state, and a whole number from 0 to ``count`` − 1."""
    state, draw = uniform(state)
    return state, int(draw * count)


@inlined
def fill_partners(state: np.uint64, partners: np.ndarray, count: int) -> np.uint64:
    """Write the swaps of a shuffle (Fisher and Yates), and return the state after them.

    Item i, from 1 up to ``count``, is to swap with ``partners[i]``, which is from 0 to i. Drawing
    them all before any swap lets the processor draw several at once.
    """
    for i in range(1, count):
        partners[np.uint64(i)] = random_index(state + np.uint64(i - 1) * _STEP, i + 1)[1]
    return state + np.uint64(count - 1) * _STEP


@inlined
def shuffle_runs(state: np.uint64, values: np.ndarray, edges: np.ndarray) -> np.uint64:
    """Shuffle ``values`` between each two neighbouring ``edges``. Returns the next state."""
    for run in range(len(edges) - 1):
        part = values[edges[run] : edges[run + 1]]
        for i in range(1, len(part)):
            state, drawn = random_index(state, i + 1)
            j = np.uint64(drawn)
            part[i], part[j] = part[j], part[i]
    return state
