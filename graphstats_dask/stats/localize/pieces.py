"""Which edges make up each part of the graphs, and which blocks of the table hold them.

A part is a node with all of its edges, or the edges between two networks or within one. A piece is
as much of a part as lies in one block.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from graphstats_dask.stats.localize import table
from graphstats_dask.stats.localize.table import Atlas, Between, Block, cut_into_blocks


class Piece(NamedTuple):
    """The edges of one part that one block holds."""

    part: int
    block: int
    edges: Between
    layer: int

    def weights(self, block: Block, atlas: Atlas) -> np.ndarray:
        """Return a copy of the weights ``(scan, edge)`` of those edges that all scans have."""
        columns = self.layer * atlas.n_edges + self.edges.numbers(atlas.n_nodes)
        own = np.searchsorted(block.columns, columns)
        own = own[~np.isnan(block.weights[0, own])]
        return block.weights.take(own, axis=1).astype(float, copy=False)


def cut_for_parts(atlas: Atlas, n_scans: int) -> list[Between]:
    """Return blocks that leave each part in as few pieces as will fit.

    For nodes, a block is a few nodes with all of their edges, so an edge can be in two blocks.
    """
    nodes = np.arange(atlas.n_nodes)
    if atlas.network is not None:
        networks = [nodes[atlas.network == code] for code in np.unique(atlas.network)]
        return cut_into_blocks(networks, n_scans, atlas.n_layers)
    most_edges = table.BLOCK_WEIGHTS // (n_scans * atlas.n_layers)
    n_rows = atlas.n_nodes if atlas.n_edges <= most_edges else max(most_edges // atlas.n_nodes, 1)
    return [Between(nodes[k : k + n_rows], nodes) for k in range(0, atlas.n_nodes, n_rows)]


def pieces_of_parts(atlas: Atlas, cuts: Sequence[Between]) -> list[list[Piece]]:
    """Return the pieces of each part, layer by layer, in the blocks of `cut_for_parts`."""
    if atlas.network is None:
        in_one_layer = [
            [(block, Between(node, cut.columns))]
            for block, cut in enumerate(cuts)
            for node in cut.rows[:, None]
        ]
    else:
        in_one_layer = _between_networks(atlas.network, cuts)
    return [
        [Piece(part, block, edges, layer) for block, edges in found]
        for part, (layer, found) in enumerate(product(range(atlas.n_layers), in_one_layer))
    ]


def pieces_in_groups(
    parts: Sequence[Sequence[Piece]], n_blocks: int
) -> list[dict[int, tuple[Piece, ...]]]:
    """Return the pieces of each block by its number. The blocks of one part make one group."""
    in_block: list[list[Piece]] = [[] for _ in range(n_blocks)]
    for piece in chain.from_iterable(parts):
        in_block[piece.block].append(piece)
    groups: dict[int, dict[int, tuple[Piece, ...]]] = defaultdict(dict)
    for block, pieces in enumerate(in_block):
        first_block = parts[pieces[0].part][0].block if pieces else block
        groups[first_block][block] = tuple(pieces)
    return list(groups.values())


def _between_networks(
    network: np.ndarray, cuts: Sequence[Between]
) -> list[list[tuple[int, Between]]]:
    """Return, for each pair of networks, the number of each block that it is in, and its edges."""
    found = defaultdict(list)
    for block, (rows, columns) in enumerate(cuts):
        for first, second in product(np.unique(network[rows]), np.unique(network[columns])):
            edges = Between(rows[network[rows] == first], columns[network[columns] == second])
            found[first, second].append((block, edges))
    no_edges = Between(np.zeros(1, int), np.zeros(1, int))  # within a network of one node
    pairs = combinations_with_replacement(range(network.max() + 1), 2)
    return [found[pair] or [(0, no_edges)] for pair in pairs]
