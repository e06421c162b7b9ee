"""The relabellings that a design allows: drawn, counted and enumerated.

A relabelling is a permutation ``source`` of the samples: sample i gets the label of ``source[i]``.
Relabelling 0 is the identity, and every other depends on the design, the seed and its number alone.
"""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined
from graphstats_dask.numerics.streams import RELABELLING, shuffle_runs, stream, uniform

SWEEPS = 50  # of the conditional sampler, as Berrett et al. (2020) advise


class Blocks(NamedTuple):
    """The samples in a row, cut into cells, units and pools. Each cut is an array of edges.

    A cell is a unit's samples in one stratum: labels are shuffled within it. A pool is the units
    whose cells match in stratum and size: they exchange their labels as wholes.
    """

    samples: np.ndarray
    cells: np.ndarray  # edges in ``samples``
    units: np.ndarray  # edges in ``samples``
    pools: np.ndarray  # edges in the units


def blocks(unit: np.ndarray, stratum: np.ndarray) -> Blocks:
    """Arrange samples by the codes of their units and strata, which count up from 0."""
    shapes: list[list[int]] = [[] for _ in range(unit.max() + 1)]
    for u, s in zip(unit.tolist(), stratum.tolist(), strict=True):
        shapes[u].append(s)
    pool = ranks([tuple(sorted(shape)) for shape in shapes])
    samples = np.lexsort((stratum, unit, pool[unit]))
    cell = unit * (stratum.max() + 1) + stratum
    return Blocks(
        samples, run_edges(cell[samples]), run_edges(unit[samples]), run_edges(np.sort(pool))
    )


def ranks(keys: list) -> np.ndarray:
    """Each key's place among the sorted distinct keys."""
    place = {key: i for i, key in enumerate(sorted(set(keys)))}
    return np.array([place[key] for key in keys])


def run_edges(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and where the last one ends."""
    return np.concatenate([[0], np.flatnonzero(np.diff(values)) + 1, [len(values)]])


@compiled
def draw(b: Blocks, seed: int, numbers: np.ndarray) -> np.ndarray:
    """Relabellings drawn uniformly, one row for each of ``numbers``."""
    n, n_units = len(b.samples), len(b.units) - 1
    source = np.empty((len(numbers), n), np.int32)
    donors, row = np.empty(n_units, np.int64), np.empty(n, np.int64)
    for k, number in enumerate(numbers):
        state = stream(seed, RELABELLING, number, 0)
        for u in range(n_units):
            donors[u] = u
        if number:
            state = shuffle_runs(state, donors, b.pools)
        if n_units == n:
            for u in range(n):
                source[k, b.samples[u]] = b.samples[donors[u]]
            continue
        for u in range(n_units):
            for i in range(b.units[u + 1] - b.units[u]):
                row[b.units[u] + i] = b.samples[b.units[donors[u]] + i]
        if number:
            shuffle_runs(state, row, b.cells)
        for i in range(n):
            source[k, b.samples[i]] = row[i]
    return source


@compiled
def draw_conditional(
    b: Blocks, labels: np.ndarray, odds: np.ndarray, seed: int, numbers: np.ndarray
) -> np.ndarray:
    """Relabellings drawn in proportion to their likelihood under ``odds[sample, group]``.

    This is the conditional permutation test of Berrett et al. (2020). A reversible chain leads from
    the observed labels to a hub, and from the hub to each relabelling, so all are exchangeable.
    """
    n = len(b.samples)
    source = np.empty((len(numbers), n), np.int32)
    order, hub, row = np.empty(n, np.int64), b.samples.copy(), b.samples.copy()
    _walk(stream(seed, RELABELLING, 0, 1), b, labels, odds, hub, order)
    for k, number in enumerate(numbers):
        for i in range(n):
            row[i] = hub[i] if number else b.samples[i]
        if number:
            _walk(stream(seed, RELABELLING, number, 0), b, labels, odds, row, order)
        for i in range(n):
            source[k, b.samples[i]] = row[i]
    return source


@inlined
def _walk(
    state: np.uint64,
    b: Blocks,
    labels: np.ndarray,
    odds: np.ndarray,
    row: np.ndarray,
    order: np.ndarray,
) -> None:
    """Each sweep offers swaps to random pairs: of a pool's units, or of a cell's samples."""
    repeated = len(b.cells) <= len(row)
    for _ in range(SWEEPS * (1 + repeated)):
        state, coin = uniform(state)
        within = repeated and coin < 0.5
        edges = b.cells if within else b.pools
        for i in range(edges[-1]):
            order[i] = i
        state = shuffle_runs(state, order, edges)
        for run in range(len(edges) - 1):
            for k in range(edges[run], edges[run + 1] - 1, 2):
                i, j, size = order[k], order[k + 1], 1
                if not within:
                    i, j, size = b.units[i], b.units[j], b.units[i + 1] - b.units[i]
                against = 1.0  # the likelihood without the swap, over that with it
                for d in range(size):
                    here, there = odds[b.samples[i + d]], odds[b.samples[j + d]]
                    old, new = labels[row[i + d]], labels[row[j + d]]
                    against *= here[old] * there[new] / (here[new] * there[old])
                state, coin = uniform(state)
                j = j if coin * (1 + against) < 1 else i  # A branch here would be a coin toss too.
                for d in range(size):
                    row[i + d], row[j + d] = row[j + d], row[i + d]


def _choices(b: Blocks, labels: np.ndarray) -> Iterator[tuple[np.ndarray, list]]:
    """The independent choices that make up a relabelling: first in cells, then in pools.

    Each is an array of places in the row, one line for each item, and what tells the items apart.
    """
    row = labels[b.samples].tolist()
    cells = list(map(range, b.cells[:-1].tolist(), b.cells[1:].tolist()))
    content = list(row)
    for cell in cells:
        if len(cell) > 1:
            yield np.array(cell)[:, None], row[cell.start : cell.stop]
            content[cell.start : cell.stop] = sorted(row[cell.start : cell.stop])
    for first, last in zip(b.units[b.pools[:-1]], b.units[b.pools[1:]], strict=True):
        size = b.units[np.searchsorted(b.units, first) + 1] - first
        kinds = [tuple(content[i : i + size]) for i in range(first, last, size)]
        yield np.arange(first, last).reshape(-1, size), kinds


def log_count(b: Blocks, labels: np.ndarray) -> float:
    """The logarithm of how many distinct assignments of the labels the design allows."""
    return sum(
        math.lgamma(len(kinds) + 1) - sum(math.lgamma(n + 1) for n in np.bincount(ranks(kinds)))
        for _, kinds in _choices(b, labels)
    )


def enumerate_all(b: Blocks, labels: np.ndarray) -> np.ndarray:
    """One relabelling for each distinct assignment of the labels."""
    rows = b.samples[None].astype(np.int32)
    for places, kinds in _choices(b, labels):
        orders = _arrangements(ranks(kinds))
        moves = np.tile(np.arange(len(labels)), (len(orders), 1))
        moves[:, places] = places[orders]
        rows = rows[:, moves].reshape(-1, len(labels))
    return rows[:, np.argsort(b.samples)]


def _arrangements(kinds: np.ndarray) -> np.ndarray:
    """Each distinct order of a multiset, as indices into it."""
    counts = np.bincount(kinds)
    left = np.cumsum(counts[::-1])[::-1]
    orders = []
    for picks in product(*map(combinations, map(range, left), counts)):
        unfilled, places = list(range(len(kinds))), []
        for pick in picks:
            places += [unfilled.pop(i) for i in reversed(pick)]
        orders.append(places)
    return np.argsort(kinds)[np.argsort(orders, axis=1)]


def orbit(b: Blocks, labels: np.ndarray) -> list:
    """A summary that two assignments of labels share if a relabelling turns one into the other."""
    choices = list(_choices(b, labels))
    return [sorted(kinds) for _, kinds in choices[len(choices) + 1 - len(b.pools) :]]
