"""Permutations of a row of items that is cut into nested pools: drawn, counted and enumerated.

A pool is a stretch of the row, made of blocks of equal length that may change places. A block can
hold smaller pools. ``pools`` has one line for each, from the outermost inwards: its start in the
row, its number of blocks, and their length.

A permutation is an array ``source``: item i gets the label of item ``source[i]``. Permutation 0 is
the identity, and every other depends on the pools, the seed and its number alone.
"""

import math
from collections import Counter
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined
from graphstats_dask.numerics.streams import (
    PERMUTATIONS,
    fill_partners,
    fill_uniform,
    random_index,
    stream,
)

# Rounds of swaps in the conditional sampler. It is valid with any number; more add power.
SWEEPS = 20


@inlined
def _swap_blocks(row: np.ndarray, first: int, second: int, length: int) -> None:
    for offset in range(length):
        i, j = np.uint64(first + offset), np.uint64(second + offset)
        row[i], row[j] = row[j], row[i]


@inlined
def _shuffle_blocks(
    row: np.ndarray, start: int, n_blocks: int, length: int, partners: np.ndarray
) -> None:
    """Shuffle one pool's blocks in place, by swapping each with its partner in turn."""
    for block in range(1, n_blocks):
        other = partners[np.uint64(block)]
        if length == 1:  # A constant length compiles to a plain swap.
            _swap_blocks(row, start + block, start + other, 1)
        else:
            _swap_blocks(row, start + block * length, start + other * length, length)


@compiled
def draw_uniform(
    items: np.ndarray, pools: np.ndarray, seed: int, numbers: np.ndarray
) -> np.ndarray:
    """Return a uniformly drawn permutation for each of ``numbers``. ``items`` is the row."""
    source = np.empty((len(numbers), len(items)), np.int32)
    row, partners = items.copy(), items.copy()
    for draw, number in enumerate(numbers):
        state = stream(seed, PERMUTATIONS, number, 0)
        for place in range(len(row)):
            row[place] = items[place]
        for pool in range(len(pools) if number else 0):
            start, n_blocks, length = pools[pool, 0], pools[pool, 1], pools[pool, 2]
            state = fill_partners(state, partners, n_blocks)
            _shuffle_blocks(row, start, n_blocks, length, partners)
        for place in range(len(row)):
            source[draw, np.uint64(items[place])] = row[place]
    return source


@compiled
def draw_conditional(
    items: np.ndarray,
    pools: np.ndarray,
    labels: np.ndarray,
    odds: np.ndarray,
    seed: int,
    numbers: np.ndarray,
) -> np.ndarray:
    """Return permutations drawn in proportion to their likelihood under ``odds[place, group]``.

    This is the conditional permutation test of Berrett et al. (2020). A Markov chain runs backwards
    from the observed labels to a hub, and forwards from the hub to each permutation. That makes the
    observed labels one more of those permutations, however short the chain is.
    """
    source = np.empty((len(numbers), len(items)), np.int32)
    hub, row, pairing = items.copy(), items.copy(), items.copy()
    coins = np.empty(len(items))
    _run_chain(stream(seed, PERMUTATIONS, 0, 1), hub, pools, labels, odds, pairing, coins, True)
    for draw, number in enumerate(numbers):
        for place in range(len(row)):
            row[place] = hub[place] if number else items[place]
        if number:
            state = stream(seed, PERMUTATIONS, number, 0)
            _run_chain(state, row, pools, labels, odds, pairing, coins, False)
        for place in range(len(row)):
            source[draw, items[place]] = row[place]
    return source


@inlined
def _run_chain(
    state: np.uint64,
    row: np.ndarray,
    pools: np.ndarray,
    labels: np.ndarray,
    odds: np.ndarray,
    pairing: np.ndarray,
    coins: np.ndarray,
    backwards: bool,
) -> None:
    """Pair off each pool's blocks at random, and let each pair swap by its likelihood ratio."""
    for _ in range(SWEEPS):
        for step in range(len(pools)):
            pool = len(pools) - 1 - step if backwards else step
            start, n_blocks, length = pools[pool, 0], pools[pool, 1], pools[pool, 2]
            state = fill_partners(state, pairing, n_blocks)
            pairing[0] = start
            for block in range(1, n_blocks):  # The blocks' starts replace the partners.
                other = np.uint64(pairing[np.uint64(block)])
                pairing[np.uint64(block)] = pairing[other]
                pairing[other] = start + block * length
            state = fill_uniform(state, coins, n_blocks // 2)
            if length == 1:  # A constant length compiles without the inner loops.
                _swap_pairs(row, pairing, n_blocks // 2, 1, labels, odds, coins)
            else:
                _swap_pairs(row, pairing, n_blocks // 2, length, labels, odds, coins)


@inlined
def _swap_pairs(
    row: np.ndarray,
    pairing: np.ndarray,
    n_pairs: int,
    length: int,
    labels: np.ndarray,
    odds: np.ndarray,
    coins: np.ndarray,
) -> None:
    """Swap each two neighbours in ``pairing`` with the chance that the likelihood gives them.

    All pairs are decided before any is swapped, so that the processor can overlap the decisions.
    """
    for pair in range(n_pairs):
        first, second = pairing[2 * pair], pairing[2 * pair + 1]
        odds_against = 1.0
        for offset in range(length):
            i, j = np.uint64(first + offset), np.uint64(second + offset)
            here, there = np.uint64(labels[np.uint64(row[i])]), np.uint64(labels[np.uint64(row[j])])
            kept = odds[i, here] * odds[j, there]
            swapped = odds[i, there] * odds[j, here]
            odds_against *= kept / swapped
        # Swapping a block with itself is quicker than a branch that is a coin toss.
        pairing[2 * pair + 1] = second if coins[pair] * (1 + odds_against) < 1 else first
    for pair in range(n_pairs):
        _swap_blocks(row, pairing[2 * pair], pairing[2 * pair + 1], length)


@compiled
def draw_coins(n_coins: int, seed: int, numbers: np.ndarray) -> np.ndarray:
    """Return ``n_coins`` fair tosses, as 0 or 1, for each of ``numbers``."""
    coins = np.empty((len(numbers), n_coins), np.int8)
    for draw, number in enumerate(numbers):
        state = stream(seed, PERMUTATIONS, number, 0)
        for start in range(0, n_coins, 32):
            state, bits = random_index(state, 2**32)
            for bit in range(min(32, n_coins - start)):
                coins[draw, start + bit] = (bits >> bit) & 1
    return coins


class SortedRow(NamedTuple):
    """A row of labels after each pool has been sorted, from the innermost outwards."""

    labels: list[int]  # Two rows have the same ones if a permutation turns one into the other.
    contents: list[list[tuple[int, ...]]]  # For each pool, what its blocks held before its turn.


def sort_pools(labels: np.ndarray, pools: np.ndarray) -> SortedRow:
    """Return the row of ``labels`` in its standard order, and what each pool's blocks hold."""
    row, contents = labels.tolist(), []
    for start, n_blocks, length in pools[::-1].tolist():
        stop = start + n_blocks * length
        blocks = [tuple(row[first : first + length]) for first in range(start, stop, length)]
        row[start:stop] = [label for block in sorted(blocks) for label in block]
        contents.append(blocks)
    return SortedRow(row, contents[::-1])


def log_count(labels: np.ndarray, pools: np.ndarray) -> float:
    """Return the logarithm of how many distinct rows the permutations make of ``labels``."""
    total = 0.0
    for blocks in sort_pools(labels, pools).contents:
        total += math.lgamma(len(blocks) + 1)
        total -= sum(math.lgamma(alike + 1) for alike in Counter(blocks).values())
    return total


def enumerate_all(items: np.ndarray, pools: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return one permutation for each distinct assignment of the items' ``labels``."""
    n_items, rows = len(items), items[None].astype(np.int32)
    contents = sort_pools(labels[items], pools).contents
    for (start, n_blocks, length), blocks in zip(pools[::-1], contents[::-1], strict=True):
        places = start + np.arange(n_blocks * length).reshape(n_blocks, length)
        orders = _distinct_orders(sorted_codes(blocks))
        moves = np.tile(np.arange(n_items), (len(orders), 1))
        moves[:, places] = places[orders]
        rows = rows[:, moves].reshape(-1, n_items)
    return rows[:, np.argsort(items)]


def _distinct_orders(kinds: np.ndarray) -> np.ndarray:
    """Return each distinct order of a multiset, as indices into it."""
    counts = np.bincount(kinds)
    free_places = np.cumsum(counts[::-1])[::-1]
    choices = [combinations(range(free), n) for free, n in zip(free_places, counts, strict=True)]
    orders = []
    for picks in product(*choices):
        unfilled, places = list(range(len(kinds))), []
        for pick in picks:
            places += [unfilled.pop(i) for i in reversed(pick)]
        orders.append(places)
    return np.argsort(kinds)[np.argsort(orders, axis=1)]


def sorted_codes(keys: list) -> np.ndarray:
    """Return each key's place among the sorted distinct keys."""
    place = {key: i for i, key in enumerate(sorted(set(keys)))}
    return np.array([place[key] for key in keys])
