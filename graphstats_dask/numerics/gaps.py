"""Missing regions and edges: where they are, and what is left without them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphstats_dask.errors import InputError, listing


class Gaps(NamedTuple):
    """Where weights are NaN. A layer is a flat position in the middle dimensions."""

    nodes: np.ndarray  # Rows of (layer, sample, node): a region with no weight at all.
    edges: np.ndarray  # Rows of (layer, node, node_2): any other NaN in some sample.


class Usable(NamedTuple):
    """What every sample has."""

    nodes: np.ndarray  # (V,) booleans.
    edges: np.ndarray  # (V, V) booleans, False on the diagonal.
    dropped_nodes: int
    dropped_edges: int  # Not counting the edges of dropped nodes.


def find_gaps(chunk: np.ndarray, first_sample: int = 0) -> Gaps:
    """The gaps in ``(n, ..., V, V)`` symmetric matrices."""
    v, none = chunk.shape[-1], Gaps(np.empty((0, 3), int), np.empty((0, 3), int))
    if not np.isnan(chunk.max()):
        return none
    missing = np.isnan(chunk).reshape(len(chunk), -1, v, v).swapaxes(0, 1)
    missing[..., np.arange(v), np.arange(v)] = False
    if not missing.any():
        return none
    nodes = missing.sum(axis=-1) == v - 1
    lone = (missing & ~nodes[..., None] & ~nodes[..., None, :]).any(axis=1)
    return Gaps(np.argwhere(nodes) + np.array([0, first_sample, 0]), np.argwhere(np.triu(lone)))


def merge_gaps(parts: Sequence[Gaps]) -> Gaps:
    nodes, edges = (np.concatenate(rows) for rows in zip(*parts, strict=True))
    return Gaps(nodes, np.unique(edges, axis=0) if len(edges) else edges)


def usable(
    gaps: Gaps, layers: Sequence[int], n_nodes: int, ids: np.ndarray, aligned: bool = True
) -> Usable:
    """Leave out for all samples what any sample lacks in ``layers``, unless that is too much."""
    _, samples, regions = gaps.nodes[np.isin(gaps.nodes[:, 0], layers)].T
    _, i, j = gaps.edges[np.isin(gaps.edges[:, 0], layers)].T
    if not aligned and (len(regions) or len(i)):
        raise InputError(
            "The graphs have NaN weights, and without node correspondence an edge cannot be left "
            "out for all of them. If NaN means no edge, use graphs.fillna(0)."
        )
    nodes = np.ones(n_nodes, dtype=bool)
    nodes[regions] = False
    kept = int(nodes.sum())
    if 10 * (n_nodes - kept) > n_nodes:
        lacking = np.bincount(np.unique([samples, regions], axis=1)[0])
        worst = np.argsort(-lacking, kind="stable")[: np.count_nonzero(lacking)]
        raise InputError(
            f"{n_nodes - kept} of {n_nodes} regions are missing in some sample, which is more than "
            f"a tenth: {listing(f'{ids[s]} lacks {lacking[s]}' for s in worst)}. "
            "Leave out those samples, or select the regions to keep."
        )
    edges = np.outer(nodes, nodes) & ~np.eye(n_nodes, dtype=bool)
    edges[i, j] = edges[j, i] = False
    total = kept * (kept - 1) // 2
    dropped = total - np.count_nonzero(edges) // 2
    if 2 * dropped > total:
        raise InputError(
            f"{dropped:,} of {total:,} edges are NaN in some sample, which is more than half. "
            "If NaN means no edge, use graphs.fillna(0)."
        )
    return Usable(nodes, edges, n_nodes - kept, int(dropped))
