"""From graphs to the blocks of their table of edges.

A store is cut into tiles of nodes, so a task reads a block from it directly, also after a
selection, `preprocess` or `harmonize`. Any other array comes in chunks of whole samples, which Dask
must cut up and join again. The workers then hold the table between them, on their disks if need be.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import DaskRunner, TaskResult
from graphstats_dask.graphs.chunks import symmetric_chunks
from graphstats_dask.graphs.views import StoreView, view_behind
from graphstats_dask.io.store.chunks import TILE
from graphstats_dask.numerics import gaps
from graphstats_dask.schema import SAMPLE
from graphstats_dask.stats.localize import table
from graphstats_dask.stats.localize.table import Atlas, Between, Block, Step, Table, ends_of


def node_tiles(graphs: xr.DataArray) -> list[np.ndarray]:
    """Return the nodes in sets whose edges are read together."""
    view, nodes = view_behind(graphs), np.arange(graphs.shape[-1])
    return np.split(nodes, nodes[TILE::TILE]) if view is None else view.node_tiles


def read_table(
    run: DaskRunner, graphs: xr.DataArray, rows: np.ndarray, atlas: Atlas, cuts: Sequence[Between]
) -> tuple[Table, TaskResult]:
    """Return the table of these rows in these blocks, and the regions and edges that they all have.

    An edge that some of them lack is NaN for all.
    """
    view, scans = view_behind(graphs), run.shared(rows)
    if view is None:
        blocks = _transposed_blocks(run, graphs, scans, atlas, cuts)
    else:
        store = view.in_tasks(run)
        blocks = [
            Step([_read_block, store, scans, cut], atlas.n_layers * cut.n_edges, cost)
            for cut in cuts
            for cost in [_cost_of_reading(view, cut, len(rows), atlas.n_layers)]
        ]
    n_columns = atlas.n_layers * atlas.n_edges
    is_held = len(rows) * n_columns <= table.BLOCK_WEIGHTS
    weights = Table(run, len(rows), atlas.n_layers, n_columns, blocks, is_held)

    ids, cost = graphs[SAMPLE].to_numpy(), atlas.n_nodes**2 * Cost(steps=5, result=1)
    # A store records which scan lacks a region, but not which lacks a single edge.
    if view is not None and view.gaps is not None and not len(view.gaps.edges):
        regions = view.gaps.nodes[np.isin(view.gaps.nodes[:, 1], rows)]
        missing = run.shared(view.gaps._replace(nodes=regions))
    else:
        found = weights.results(_find_gaps, atlas, each=Cost(steps=len(rows)))
        missing = run.add(_gather_gaps, found, atlas, scans)
    layers = range(atlas.n_layers)
    usable = run.add(gaps.usable, missing, layers, atlas.n_nodes, ids, cost=cost)
    each = Cost(result=8 * len(rows))
    return weights.then(_without_gaps, usable, each=each), usable


# From a store


def _read_block(view: StoreView, rows: np.ndarray, cut: Between) -> Block:
    *middle, n_nodes, _ = view.shape[1:]
    edges = cut.numbers(n_nodes)
    layers = [view.edges(rows, layer, *ends_of(edges, n_nodes)) for layer in np.ndindex(*middle)]
    weights = layers[0] if len(layers) == 1 else np.hstack(layers)
    return Block(weights, Atlas(len(layers), n_nodes).columns_of(edges))


def _cost_of_reading(view: StoreView, cut: Between, n_scans: int, n_layers: int) -> Cost:
    """A tile's files are read whole, however few of its edges the block has."""
    layout, n_weights = view.store.layout, n_scans * n_layers * cut.n_edges
    n_tiles = math.prod(len(np.unique(view.positions[-1][side] // layout.tile)) for side in cut)
    n_files = n_tiles * n_layers * min(n_scans, math.ceil(layout.shape[0] / layout.rows))
    files = n_files * Cost(calls=25, read=layout.chunk_bytes)
    return files + Cost(steps=view.cost_of_reading(n_weights).steps, result=8 * n_weights)


# From chunks of samples


def _transposed_blocks(
    run: DaskRunner, graphs: xr.DataArray, rows: TaskResult, atlas: Atlas, cuts: Sequence[Between]
) -> list[Step]:
    """Return the blocks as tasks. Chunks are first joined into slabs, to make fewer pieces."""
    data = symmetric_chunks(graphs)
    chunks, sizes = list(run.chunks_of(data).flat), data.chunks[0]
    n_joined = max(table.BLOCK_WEIGHTS // (2 * sizes[0] * atlas.n_layers * atlas.n_edges), 1)

    def copying(n_scans: int, n_edges: int) -> Cost:
        return n_scans * atlas.n_layers * n_edges * Cost(steps=1, result=data.dtype.itemsize)

    starts = range(0, len(chunks), n_joined)
    heights = [sum(sizes[start : start + n_joined]) for start in starts]
    slabs = [
        run.add(_triangles, chunks[start : start + n_joined], cost=copying(height, atlas.n_edges))
        for start, height in zip(starts, heights, strict=True)
    ]
    blocks = []
    for cut in cuts:
        n_edges = cut.n_edges
        edges = run.add(Between.numbers, cut, atlas.n_nodes)
        pieces = [
            run.add(_piece, slab, edges, cost=copying(height, n_edges))
            for slab, height in zip(slabs, heights, strict=True)
        ]
        block = run.add(_join_pieces, pieces, rows, edges, atlas, cost=copying(len(data), n_edges))
        blocks.append(Step(block, atlas.n_layers * n_edges))
    return blocks


def _triangles(chunks: list[np.ndarray]) -> np.ndarray:
    """Return chunks of matrices ``(sample, ..., node, node)`` as ``(sample, layer, edge)``."""
    n_nodes = chunks[0].shape[-1]
    upper = np.flatnonzero(~np.tri(n_nodes, dtype=bool))
    flat = [chunk.reshape(len(chunk), -1, n_nodes**2) for chunk in chunks]
    return np.concatenate([chunk.take(upper, axis=-1) for chunk in flat])


def _piece(slab: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return slab if len(edges) == slab.shape[-1] else slab.take(edges, axis=-1)


def _join_pieces(
    pieces: list[np.ndarray], rows: np.ndarray, edges: np.ndarray, atlas: Atlas
) -> Block:
    return Block(np.concatenate(pieces)[rows].reshape(len(rows), -1), atlas.columns_of(edges))


# Missing weights


class _BlockGaps(NamedTuple):
    """The NaN in one block. Its nodes are numbered on through the layers."""

    columns: np.ndarray  # that some scan lacks
    nodes: np.ndarray  # all of the block's
    scans: np.ndarray  # that lack some of its columns
    has_weight: np.ndarray  # for each of those scans and each node, at any edge of the block


def _find_gaps(block: Block, atlas: Atlas) -> _BlockGaps:
    scans = np.flatnonzero(np.isnan(block.weights.max(axis=1)))
    is_known, ends = ~np.isnan(block.weights[scans]), ends_of(block.columns, atlas.n_nodes)
    nodes = np.flatnonzero(np.bincount(ends.ravel()))
    has_weight = np.zeros((0, len(nodes)), bool)
    if len(scans):
        places = np.tile(np.arange(len(block.columns)), 2), np.searchsorted(nodes, ends.ravel())
        has_weight = is_known @ sparse.csr_array((np.ones(ends.size, bool), places))
    return _BlockGaps(block.columns[~is_known.all(axis=0)], nodes, scans, has_weight)


def _gather_gaps(found: list[_BlockGaps], atlas: Atlas, rows: np.ndarray) -> gaps.Gaps:
    """Return the gaps of all blocks. A scan lacks a region if no block has a weight for that."""
    has_weight = np.zeros((len(rows), atlas.n_layers * atlas.n_nodes), bool)
    for block in found:
        in_block = np.ones((len(rows), len(block.nodes)), bool)
        in_block[block.scans] = block.has_weight
        has_weight[:, block.nodes] |= in_block
    regions = np.argwhere(~has_weight.reshape(len(rows), atlas.n_layers, -1).swapaxes(0, 1))
    regions[:, 1] = rows[regions[:, 1]]
    layer, edge = np.divmod(np.concatenate([block.columns for block in found]), atlas.n_edges)
    edges = np.column_stack([layer, *ends_of(edge, atlas.n_nodes)])
    return gaps.Gaps(regions, edges)


def _without_gaps(block: Block, usable: gaps.Usable) -> Block:
    if not usable.dropped_nodes and not usable.dropped_edges:
        return block
    first, second = ends_of(block.columns, len(usable.nodes)) % len(usable.nodes)
    return block._replace(weights=np.where(usable.edges[first, second], block.weights, np.nan))
