"""Frequent subgraphs as features."""

import math
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from graphstats_dask.errors import InputError
from graphstats_dask.estimators.graphs import GraphTransformer
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.gram import check_number
from graphstats_dask.kernels.topology import binary_graphs
from graphstats_dask.schema import check_count

MAX_SUBGRAPHS = 10_000
MAX_SUBGRAPH_EDGES = 20


class Subgraphs(GraphTransformer):
    """Which of the most discriminative frequent subgraphs each graph holds, as 0 or 1.

    A subgraph is a connected set of edges between named regions, scored by the χ² of its presence
    against the labels. Of those that the same training graphs hold, one of the smallest is kept.
    The labels shape the features, so this belongs inside a pipeline that each fold fits anew.

    Parameters
    ----------
    threshold, density
        Which weights are edges, as in `kernels.wl`.
    min_support
        The share of the training graphs that must hold a subgraph.
    max_edges
        The size of the largest subgraphs.
    n_subgraphs
        The most that are kept.

    Attributes
    ----------
    subgraphs_ : list of arrays
        The best first, each as rows of two node positions.
    scores_ : array
        Their χ².

    Examples
    --------
    Only the edges 0–1 and 1–2 together tell these groups apart:

    >>> graphs = [[1, 0, 1], [1, 1, 1], [1, 1, 0], [0, 1, 1]]
    >>> Subgraphs().fit(graphs, ["a", "a", "b", "b"]).subgraphs_[0].tolist()
    [[0, 1], [1, 2]]
    """

    def __init__(
        self,
        *,
        threshold: float | None = None,
        density: float | None = None,
        min_support: float = 0.2,
        max_edges: int = 3,
        n_subgraphs: int = 100,
    ) -> None:
        self.threshold, self.density, self.min_support = threshold, density, min_support
        self.max_edges, self.n_subgraphs = max_edges, n_subgraphs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Find the subgraphs of the graphs ``X`` that best separate the classes ``y``."""
        from graphstats_dask.numerics.subgraphs import mine

        check_number("min_support", self.min_support or 0, above=0, at_most=1)
        max_edges = check_count("max_edges", self.max_edges, 1, MAX_SUBGRAPH_EDGES)
        n_best = check_count("n_subgraphs", self.n_subgraphs, 1, MAX_SUBGRAPHS)
        present, y = self._edges(self._training(X)), column_or_1d(y)
        check_consistent_length(present, y)
        check_classification_targets(y)
        groups = np.unique(y, return_inverse=True)[1]
        ends = np.flatnonzero(self.nodes_)[np.transpose(np.triu_indices(self.nodes_.sum(), 1))]
        fewest = max(1, math.ceil(round(self.min_support * len(y), 6)))
        self.edge_sets_, self.scores_ = mine(present, ends, groups, fewest, max_edges, n_best)
        if not self.edge_sets_:
            raise InputError(
                f"No edge is in {fewest} of the {len(y)} graphs. "
                "Lower min_support or threshold, or raise density."
            )
        self.subgraphs_ = [ends[edges] for edges in self.edge_sets_]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """One row for each of the graphs ``X``, and one column for each subgraph."""
        present = self._edges(self._unseen(X))
        return np.stack(
            [present[:, edges].all(axis=1) for edges in self.edge_sets_], 1, dtype=float
        )

    def _edges(self, batch: Batch) -> np.ndarray:
        upper = np.triu_indices(self.nodes_.sum(), 1)
        graphs = binary_graphs(batch, self.threshold, self.density)
        return np.array([adjacency[upper] for adjacency, _ in graphs])
