"""Plain arrays of graphs, as a kernel's features see them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphstats_dask.numerics.gaps import find_gaps, usable


@dataclass(frozen=True)
class Batch:
    """Symmetric matrices, with what counts of them. All else in them may be anything."""

    matrices: np.ndarray  # (n, ..., V, V), never to be changed.
    nodes: np.ndarray  # (n, V): False for padding and for dropped regions.
    edges: np.ndarray  # (V, V): False on the diagonal and for whatever was dropped.
    labels: np.ndarray | None = None  # (n, V) integers.

    @classmethod
    def of(
        cls, matrices: np.ndarray, sizes: np.ndarray | None = None, labels: np.ndarray | None = None
    ) -> "Batch":
        """A whole study in memory. ``sizes`` are those of zero-padded graphs."""
        n, v = len(matrices), matrices.shape[-1]
        layers = range(math.prod(matrices.shape[1:-2]))
        kept = usable(find_gaps(matrices), layers, v, np.arange(n), aligned=sizes is None)
        real = np.ones((n, v), bool) if sizes is None else np.arange(v) < sizes[:, None]
        return cls(matrices, real & kept.nodes, kept.edges, labels)

    def vectors(self) -> np.ndarray:
        """``(n, ..., E)``: the upper triangles of aligned graphs."""
        flat = self.matrices.reshape(*self.matrices.shape[:-2], -1)
        return flat.take(np.flatnonzero(np.triu(self.edges)), axis=-1)

    def weights(self) -> np.ndarray:
        """A float64 copy of aligned graphs: no dropped regions, and zero for all other gaps."""
        kept = np.flatnonzero(self.nodes[0])
        return np.where(self.edges, self.matrices, np.float64(0))[..., kept[:, None], kept]

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        """Each graph's matrix, edges and labels, among its own nodes."""
        for i, whole in enumerate(np.all(self.nodes, axis=1)):
            kept = slice(None) if whole else np.flatnonzero(self.nodes[i])
            labels = None if self.labels is None else self.labels[i, kept]
            yield self.matrices[i][..., kept, :][..., kept], self.edges[kept][:, kept], labels
