"""The kernel of one node or pair of networks, in the blocks that a kernel test takes.

Groups are compared by a Gaussian kernel whose bandwidth is the median distance. A score or an
interaction gets the linear kernel. Any other would also answer to a change of variance, and to two
main effects that merely add up.

A large study's kernel takes far more memory than the few hundred edges of a node. So only those
edges are kept, and a task makes each block when it needs it. With many edges that would be slow,
and the blocks are kept instead, as those of `ktst` are.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from tlz import partition_all

from graphstats_dask.execution.cost import FREE, Cost
from graphstats_dask.execution.tasks import Deferred, EagerRunner, Runner
from graphstats_dask.kernels.bases import INNER_PRODUCTS, SQUARED_DISTANCES, gaussian
from graphstats_dask.kernels.blocks import Span, block_spans, comparison_cost, length, upper_pairs
from graphstats_dask.numerics import median
from graphstats_dask.stats.ktst.fitting import Placement
from graphstats_dask.stats.ktst.remade import RemadeKernel
from graphstats_dask.stats.ktst.tasks import Kernel
from graphstats_dask.stats.localize import table
from graphstats_dask.stats.localize.pieces import Piece
from graphstats_dask.stats.localize.table import Atlas, Block

MOST_HELD_SPANS = 2  # A kernel with no more along one side is small enough to keep.
MOST_REMADE_EDGES = 1024  # With more, making a block again is slower than keeping it on a disk.
# What these take for each pair of scans.
GAUSSIAN = Cost(steps=4, result=8)
SORTING, COUNTING = Cost(steps=8, scratch=10), Cost(steps=3, scratch=10)

Pair = tuple[Span, Span]  # the rows and the columns of a kernel's block


@dataclass(frozen=True)
class PartKernels:
    """What the kernels of all parts have in common."""

    atlas: Atlas
    n_scans: int
    is_linear: bool

    @property
    def spans(self) -> list[Span]:
        """The scans of each row of blocks."""
        return block_spans(self.n_scans)

    @property
    def pairs(self) -> list[Pair]:
        """The blocks on and above the diagonal."""
        return list(upper_pairs(self.spans))


def kernel_of_part(
    run: Runner, blocks: list[Deferred[Block]], pieces: Sequence[Piece], common: PartKernels
) -> Kernel:
    """Return the kernel of a part, given the table's block for each of its pieces."""
    if len(common.spans) == len(pieces) == 1:
        return [run.steps(_whole_kernel, blocks, pieces, common, small=True)]
    n_edges = sum(piece.edges.n_edges for piece in pieces)
    if len(common.spans) > MOST_HELD_SPANS and n_edges <= MOST_REMADE_EDGES:
        return _remade_kernel(run, blocks, pieces, common)
    return _held_blocks(run, blocks, pieces, common)


def _weights(block: Block, piece: Piece, scans: Span, common: PartKernels) -> np.ndarray:
    """Return some scans' weights. For the linear kernel, each edge is centred over all scans."""
    if not common.is_linear:
        return piece.weights(block._replace(weights=block.weights[slice(*scans)]), common.atlas)
    weights = piece.weights(block, common.atlas)
    weights -= weights[0].copy()  # An edge that never varies is then exactly 0.
    return weights[slice(*scans)] - weights.mean(axis=0)


def _weights_of_pieces(
    run: Runner,
    blocks: list[Deferred[Block]],
    pieces: Sequence[Piece],
    scans: Span,
    common: PartKernels,
) -> list[Deferred[np.ndarray]]:
    of_edge = length(scans) * Cost(steps=2, result=8)
    if common.is_linear:
        of_edge += common.n_scans * Cost(steps=3, scratch=8)
    return [
        run.add(_weights, block, piece, scans, common, cost=piece.edges.n_edges * of_edge)
        for block, piece in zip(blocks, pieces, strict=True)
    ]


def _n_entries(pair: Pair) -> int:
    return length(pair[0]) * length(pair[1])


def _bandwidth(
    run: Runner, pairs: list[Pair], squares: Callable[[], Iterable[Deferred[np.ndarray]]]
) -> Any:
    """Return the median distance. Each call of ``squares`` gives the blocks of its squares."""

    def over_blocks(function: Callable[..., Any], each: Cost, *args: Any) -> list[Any]:
        return [
            run.add(_of_pairs, function, block, rows == columns, *args, cost=cost)
            for (rows, columns), block in zip(pairs, squares(), strict=True)
            for cost in [_n_entries((rows, columns)) * each]
        ]

    if len(pairs) == 1:
        return over_blocks(median.median_distance, SORTING)[0]
    bracket = run.add(median.bracket, over_blocks(median.sketch, SORTING))
    return run.add(median.median_of_windows, over_blocks(median.window, COUNTING, bracket), bracket)


def _of_pairs(
    function: Callable[..., Any], block: np.ndarray, is_diagonal: bool, *args: Any
) -> Any:
    """Return a step of the median, in which every pair of scans counts."""
    rows, columns = (np.ones(size, bool) for size in block.shape)
    return function(block, rows, None if is_diagonal else columns, *args)


# Blocks that are kept


def _whole_kernel(
    run: Runner, blocks: list[Deferred[Block]], pieces: Sequence[Piece], common: PartKernels
) -> Deferred[np.ndarray]:
    return _held_blocks(run, blocks, pieces, common)[0]


def _held_blocks(
    run: Runner, blocks: list[Deferred[Block]], pieces: Sequence[Piece], common: PartKernels
) -> list[Deferred[np.ndarray]]:
    """Return the kernel's blocks as tasks, which add up as many pieces at a time as will fit."""
    spans, pairs = common.spans, common.pairs
    weights = {span: _weights_of_pieces(run, blocks, pieces, span, common) for span in spans}
    n_edges = [piece.edges.n_edges for piece in pieces]
    at_a_time = max(table.BLOCK_WEIGHTS // (2 * length(spans[0]) * max(*n_edges, 1)), 1)

    sums = []
    for rows, columns in pairs:
        total: Any = None
        for few in partition_all(at_a_time, range(len(pieces))):
            left = [weights[rows][k] for k in few]
            right = None if rows == columns else [weights[columns][k] for k in few]
            cost = comparison_cost(rows, columns, 1 + sum(n_edges[k] for k in few))
            total = run.add(_add_pieces, total, left, right, common.is_linear, cost=cost)
        sums.append(total)
    if common.is_linear:
        return sums
    bandwidth = _bandwidth(run, pairs, lambda: sums)
    return [
        run.add(gaussian, squares, bandwidth, cost=_n_entries(pair) * GAUSSIAN)
        for pair, squares in zip(pairs, sums, strict=True)
    ]


def _add_pieces(
    earlier: np.ndarray | None,
    left: list[np.ndarray],
    right: list[np.ndarray] | None,
    is_linear: bool,
) -> np.ndarray:
    """Return the inner products or squared distances so far. On the diagonal, ``right`` is None."""
    rows = np.hstack(left)
    compare = INNER_PRODUCTS if is_linear else SQUARED_DISTANCES
    total = compare(rows, rows if right is None else np.hstack(right))
    if earlier is not None:
        total += earlier
    return total


# Blocks that are made again


class _BlockMaker(NamedTuple):
    """Makes any block of a part's kernel."""

    weights: np.ndarray  # (scan, edge)
    bandwidth: float | None  # None for the linear kernel

    def __call__(self, place: Placement) -> np.ndarray:
        rows = self.weights[place.rows]
        columns = rows if place.is_diagonal else self.weights[place.columns]
        if self.bandwidth is None:
            return INNER_PRODUCTS(rows, columns)
        return gaussian(SQUARED_DISTANCES(rows, columns), self.bandwidth)


def _remade_kernel(
    run: Runner, blocks: list[Deferred[Block]], pieces: Sequence[Piece], common: PartKernels
) -> RemadeKernel:
    weights = _weights_of_pieces(run, blocks, pieces, (0, common.n_scans), common)
    n_edges, pairs = 1 + sum(piece.edges.n_edges for piece in pieces), common.pairs
    n_entries = sum(map(_n_entries, pairs))
    comparing = sum((comparison_cost(*pair, n_edges).work for pair in pairs), FREE)
    one_block = comparison_cost(*pairs[1], n_edges)
    comparing += Cost(scratch=one_block.scratch + 2 * one_block.result)

    cost, making = common.n_scans * n_edges * Cost(steps=1, result=8), comparing
    if not common.is_linear:
        cost += comparing + comparing.work + n_entries * (SORTING + COUNTING).work
        making += n_entries * GAUSSIAN.work
    return RemadeKernel(run.add(_block_maker, weights, common, cost=cost), making)


def _block_maker(pieces: list[np.ndarray], common: PartKernels) -> _BlockMaker:
    weights = np.hstack(pieces) if pieces[1:] else pieces[0]
    if common.is_linear:
        return _BlockMaker(weights, None)

    def squares() -> Iterable[np.ndarray]:
        of_span = {span: weights[slice(*span)] for span in common.spans}
        for rows, columns in common.pairs:
            yield SQUARED_DISTANCES(of_span[rows], of_span[columns])

    return _BlockMaker(weights, _bandwidth(EagerRunner(), common.pairs, squares))
