"""Missing (NaN) regions and edges, or gaps: where they are, and what is left without them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh32_intdigest

from graphstats_dask.errors import InputError, format_list


class Gaps(NamedTuple):
    """Where weights are NaN. A layer is a flat position in the middle dimensions."""

    nodes: np.ndarray  # Rows of (layer, sample, node): a region with no weight at all.
    edges: np.ndarray  # Rows of (layer, node, node_2): any other NaN in some sample.


NO_GAPS = Gaps(np.empty((0, 3), int), np.empty((0, 3), int))


class Usable(NamedTuple):
    """The regions and edges that every sample has, and how many others there are."""

    nodes: np.ndarray  # (V,) booleans.
    edges: np.ndarray  # (V, V) booleans, False on the diagonal.
    dropped_nodes: int
    dropped_edges: int  # Not counting the edges of dropped nodes.


def find_gaps(chunk: np.ndarray, first_sample: int = 0, rows: np.ndarray | None = None) -> Gaps:
    """Return the gaps in ``(n, ..., V, V)`` symmetric matrices.

    The chunk starts at the study's sample ``first_sample``. If ``rows`` is given, only those
    samples of the study count.
    """
    if not np.isnan(chunk.max()):
        return NO_GAPS
    nodes, edges = _missing(chunk)
    if rows is not None:
        others = ~np.isin(first_sample + np.arange(len(chunk)), rows)
        nodes[:, others] = edges[:, others] = False
    return Gaps(
        np.argwhere(nodes) + np.array([0, first_sample, 0]), np.argwhere(np.triu(edges.any(axis=1)))
    )


def _missing(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the missing regions and of the other missing edges, by layer and sample."""
    n_nodes = chunk.shape[-1]
    missing = np.isnan(chunk).reshape(len(chunk), -1, n_nodes, n_nodes).swapaxes(0, 1)
    missing[..., np.arange(n_nodes), np.arange(n_nodes)] = False
    if not missing.any():
        return np.zeros(missing.shape[:-1], bool), missing
    nodes = missing.sum(axis=-1) == n_nodes - 1
    return nodes, missing & ~nodes[..., None] & ~nodes[..., None, :]


def gap_patterns(chunk: np.ndarray) -> np.ndarray:
    """Return a number for each sample: 0 if it has no gaps, and equal for equal gaps."""
    if not np.isnan(chunk.max()):
        return np.zeros(len(chunk), np.int64)
    nodes, edges = _missing(chunk)
    patterns = region_patterns(np.argwhere(nodes), len(chunk))
    for sample in np.flatnonzero(edges.any(axis=(0, 2, 3))):
        patterns[sample] += _fingerprint(np.packbits(edges[:, sample]))
    return patterns


def region_patterns(nodes: np.ndarray, n_samples: int) -> np.ndarray:
    """Return `gap_patterns` for samples that lack only the whole regions in ``Gaps.nodes``."""
    patterns = np.zeros(n_samples, np.int64)
    if not len(nodes):
        return patterns
    places, place_of = np.unique(nodes[:, [0, 2]], axis=0, return_inverse=True)
    fingerprints = np.array([_fingerprint(place.astype("<i8")) for place in places], np.int64)
    np.add.at(patterns, nodes[:, 1], fingerprints[place_of.ravel()])
    return patterns


def _fingerprint(values: np.ndarray) -> int:
    """Return a positive number of 32 bits, so that sums of many stay exact, even as floats."""
    return 1 + xxh32_intdigest(values.tobytes())


def has_own_gaps(patterns: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Return a mask of the left-out samples with a pattern of gaps that no other sample has."""
    return left_out & (patterns != 0) & ~np.isin(patterns, patterns[~left_out])


def merge_gaps(parts: Sequence[Gaps]) -> Gaps:
    """Return the gaps of a whole study, from those of its chunks."""
    nodes, edges = (np.concatenate(rows) for rows in zip(*parts, strict=True))
    return Gaps(nodes, np.unique(edges, axis=0) if len(edges) else edges)


def usable(
    gaps: Gaps, layers: Sequence[int], n_nodes: int, ids: np.ndarray, aligned: bool = True
) -> Usable:
    """Return what no sample lacks in any of the ``layers``, or refuse if too much is missing."""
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
            f"a tenth: {format_list(f'{ids[s]} lacks {lacking[s]}' for s in worst)}. "
            "Leave out those samples, or select the regions to keep. To leave out the scans that "
            "lack more than N regions, import again with max_missing_regions=N "
            "(--max-missing-regions N); graphstats info gives the N that loses the fewest."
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
