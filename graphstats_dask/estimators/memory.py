"""Features that depend on one graph each, kept for the next fold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from graphstats_dask.kernels.batch import Batch

MOST_BYTES = 2**28
ENTRY_BYTES = 512  # What a key and an array cost besides their numbers.


class Memory:
    """It forgets everything when it is full, which makes room for the next study."""

    def __init__(self) -> None:
        self.rows: dict[tuple[Any, ...], np.ndarray] = {}
        self.nbytes = 0

    def features(self, function: Callable[..., np.ndarray], batch: Batch, *args: Any) -> np.ndarray:
        """``function(batch, *args)``, without redoing a graph."""
        each = [batch.matrices, batch.nodes, *([] if batch.labels is None else [batch.labels])]
        shared = function, repr(args), batch.matrices.shape[1:], _digest(batch.edges)
        keys = [(shared, *map(_digest, graph)) for graph in zip(*each, strict=True)]
        rows: list[Any] = [self.rows.get(key) for key in keys]
        if new := [i for i, row in enumerate(rows) if row is None]:
            matrices, nodes, *labels = (part[new] for part in each)
            features = function(Batch(matrices, nodes, batch.edges, *labels), *args)
            for i, row in zip(new, np.split(features, len(new)), strict=True):
                rows[i] = row.copy()
                self._keep(keys[i], rows[i])
        return np.concatenate(rows)

    def _keep(self, key: tuple[Any, ...], row: np.ndarray) -> None:
        if self.nbytes > MOST_BYTES:
            self.rows, self.nbytes = {}, 0
        self.rows[key] = row
        self.nbytes += ENTRY_BYTES + row[0].nbytes  # A histogram is an array within the row.


def _digest(array: np.ndarray) -> bytes:
    return xxh3_128_digest(array.tobytes())
