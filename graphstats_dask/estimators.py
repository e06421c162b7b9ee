"""scikit-learn transformers on graphs.

A kernel's transformer remembers its training graphs, and turns any graphs into their kernel with
those, for ``SVC(kernel="precomputed")``. Bandwidths and prototypes come from training alone.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
from xxhash import xxh3_128_digest

from graphstats_dask.connectomes import as_connectomes
from graphstats_dask.errors import InputError
from graphstats_dask.graphs import real_nodes
from graphstats_dask.kernels.bases import RADIAL, Base, base_matrix, check_base
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.clustering import clustering_features
from graphstats_dask.kernels.dre import dre_features
from graphstats_dask.kernels.dusk import dusk_features
from graphstats_dask.kernels.factors import check_rank, factor_distances, factor_matrix
from graphstats_dask.kernels.gram import check_number
from graphstats_dask.kernels.path_length import path_features
from graphstats_dask.kernels.sp import sp_features
from graphstats_dask.kernels.ssgk import check_sparsity, ssgk_features
from graphstats_dask.kernels.topology import binary_graphs, cosine, node_labels
from graphstats_dask.kernels.wl import MAX_ITERATIONS, wl_features
from graphstats_dask.numerics.distances import compare, squared_distances
from graphstats_dask.numerics.median import median_distance
from graphstats_dask.numerics.symmetry import symmetric
from graphstats_dask.schema import N_NODES, NODE, check_count

__all__ = ["DCE", "DRE", "SP", "SSGK", "WL", "Clustering", "DuSK", "PathLength", "Subgraphs"]

MAX_SUBGRAPHS = 10_000
MAX_SUBGRAPH_EDGES = 20
# How many graphs' features a process keeps for the next fold.
MEMORY = 2048
_memory: dict[tuple[Any, ...], np.ndarray] = {}


def _remembered(function: Callable[..., np.ndarray], batch: Batch, *args: Any) -> np.ndarray:
    """``function(batch, *args)``, whose rows each depend on one graph, without redoing a graph."""
    each = [batch.matrices, batch.nodes, *([] if batch.labels is None else [batch.labels])]
    shared = function, repr(args), batch.matrices.shape[1:], xxh3_128_digest(batch.edges.tobytes())
    keys = [
        (shared, *(xxh3_128_digest(part.tobytes()) for part in graph))
        for graph in zip(*each, strict=True)
    ]
    rows: list[Any] = [_memory.get(key) for key in keys]
    if new := [i for i, row in enumerate(rows) if row is None]:
        matrices, nodes, *labels = (part[new] for part in each)
        features = function(Batch(matrices, nodes, batch.edges, *labels), *args)
        for i, row in zip(new, np.split(features, len(new)), strict=True):
            if len(_memory) >= MEMORY:
                _memory.clear()
            rows[i] = _memory[keys[i]] = row.copy()
    return np.concatenate(rows)


class _GraphTransformer(TransformerMixin, BaseEstimator):
    """Reads graphs, and holds unseen ones to the regions and edges of training."""

    _aligned = True
    _most_modes = 2
    labels: str | bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # Only rows that are upper triangles would do.
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    def _read(self, X: Any) -> tuple[Batch, list[Any] | None]:
        """The graphs, and their region names if they have any."""
        sizes = labels = names = None
        if isinstance(X, xr.DataArray | list | tuple) or isinstance(self.labels, str):
            graphs = as_connectomes(X, aligned=self._aligned or not isinstance(X, list | tuple))
            matrices, labels = graphs.to_numpy(), node_labels(graphs, self.labels)
            if N_NODES in graphs.coords:
                sizes = real_nodes(graphs).sum(axis=1)
            elif graphs[NODE].dtype.kind not in "iu":
                names = graphs[NODE].to_numpy().tolist()
        else:
            # xarray would cost more than most kernels do, and folds bring plain arrays.
            kinds = [np.float64, np.float32]
            matrices = check_array(X, dtype=kinds, allow_nd=True, ensure_all_finite=False)
            if matrices.ndim == 2 or not 1 < matrices.shape[-1] == matrices.shape[-2]:
                matrices = as_connectomes(matrices).to_numpy()
            matrices = symmetric(matrices, [f"Graph {i}" for i in range(len(matrices))])
        if self._aligned and sizes is not None:
            raise InputError(f"{type(self).__name__} needs node correspondence. Use WL or SP.")
        if matrices.ndim > 1 + self._most_modes:
            raise InputError(
                f"{type(self).__name__} takes at most {self._most_modes} dimensions per sample; "
                f"got the shape {matrices.shape}. Select or average over the others."
            )
        return Batch.of(matrices, sizes, labels), names

    def _training(self, X: Any) -> Batch:
        batch, self.regions_ = self._read(X)
        self.shape_, self.edges_ = batch.matrices.shape[1:], batch.edges
        self.nodes_, self.labelled_ = batch.nodes.any(axis=0), batch.labels is not None
        self.n_features_in_ = self.shape_[0]
        return batch

    def _unseen(self, X: Any) -> Batch:
        check_is_fitted(self)
        batch, regions = self._read(X)
        shape = batch.matrices.shape[1:]
        if self.labelled_ != (batch.labels is not None):
            raise InputError("Either these graphs and those of training have labels, or neither.")
        if not self._aligned and _whole(self.edges_) and _whole(batch.edges):
            return batch
        if shape != self.shape_:
            raise InputError(
                f"These graphs have the shape {shape}, but training had {self.shape_}."
            )
        if regions and self.regions_ and regions != self.regions_:
            raise InputError(
                "These graphs do not have the regions of training in the same order. "
                "Select them with graphs.sel(node=transformer.regions_)."
            )
        if lacking := np.count_nonzero(self.edges_ & ~batch.edges) // 2:
            raise InputError(
                f"These graphs have NaN in {lacking:,} edges that training used. "
                "Leave those regions out of all graphs, or fill them in."
            )
        return replace(batch, nodes=batch.nodes & self.nodes_, edges=self.edges_)


def _whole(edges: np.ndarray) -> bool:
    return bool(np.count_nonzero(edges) == edges.size - len(edges))


class _Kernel(_GraphTransformer):
    """A base kernel on features, unless a subclass compares them in another way."""

    base: Base = "gaussian"
    bandwidth: float | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Remember the features of the graphs ``X``, and fix the bandwidth. ``y`` is not used."""
        check_base(self.base, self.bandwidth)
        self.features_ = self._learn(self._training(X))
        self.bandwidth_ = self.bandwidth
        if self.bandwidth is None and not callable(self.base) and self.base in RADIAL:
            self.bandwidth_ = median_distance(self._distances(self.features_))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The kernel between the graphs ``X`` (rows) and the training graphs (columns)."""
        return self._compare(self._features(self._unseen(X)))

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """The kernel between the training graphs ``X``."""
        return self.fit(X)._compare(self.features_)

    def _features(self, batch: Batch) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, batch: Batch) -> np.ndarray:
        return self._features(batch)

    def _distances(self, features: np.ndarray) -> np.ndarray:
        return compare(features, features, squared_distances)

    def _compare(self, features: np.ndarray) -> np.ndarray:
        return base_matrix(features, self.features_, self.base, self.bandwidth_)


class DCE(_Kernel):
    """`kernels.dce` between any graphs and the training graphs.

    Examples
    --------
    >>> DCE(bandwidth=10).fit([[0, 0, 0], [3, 4, 0]]).transform([[3, 4, 0]]).round(4).tolist()
    [[0.7788, 1.0]]
    """

    def __init__(self, *, base: Base = "gaussian", bandwidth: float | None = None) -> None:
        self.base, self.bandwidth = base, bandwidth

    def _features(self, batch: Batch) -> np.ndarray:
        return batch.vectors()


class DRE(_Kernel):
    """`kernels.dre`, with the training graphs as prototypes.

    Examples
    --------
    >>> DRE(base="linear").fit([[0, 0, 0], [3, 4, 0]]).transform([[3, 4, 0]]).tolist()
    [[0.0, 25.0]]
    """

    def __init__(
        self, *, metric: str = "euclidean", base: Base = "gaussian", bandwidth: float | None = None
    ) -> None:
        self.metric, self.base, self.bandwidth = metric, base, bandwidth

    def _learn(self, batch: Batch) -> np.ndarray:
        self.prototypes_ = batch.vectors()
        return dre_features(self.prototypes_, self.prototypes_, self.metric)

    def _features(self, batch: Batch) -> np.ndarray:
        return dre_features(batch.vectors(), self.prototypes_, self.metric)


class _HistogramKernel(_Kernel):
    _aligned = False
    base = "linear"  # There is no bandwidth to fix.

    def _compare(self, features: np.ndarray) -> np.ndarray:
        return cosine(features, self.features_)


class WL(_HistogramKernel):
    """`kernels.wl` between any graphs and the training graphs.

    Examples
    --------
    >>> WL().fit(np.array([[1, 0, 1]])).transform(np.array([[1, 1, 1]])).round(4).tolist()
    [[0.2236]]
    """

    def __init__(
        self,
        *,
        threshold: float | None = None,
        density: float | None = None,
        iterations: int = 1,
        labels: str | bool = True,
    ) -> None:
        self.threshold, self.density = threshold, density
        self.iterations, self.labels = iterations, labels

    def _features(self, batch: Batch) -> np.ndarray:
        iterations = check_count("iterations", self.iterations, 0, MAX_ITERATIONS)
        return _remembered(wl_features, batch, self.threshold, self.density, iterations)


class SP(_HistogramKernel):
    """`kernels.sp` between any graphs and the training graphs.

    Examples
    --------
    >>> SP().fit(np.array([[1, 0, 1]])).transform(np.array([[1, 1, 1]])).round(4).tolist()
    [[0.8944]]
    """

    def __init__(
        self,
        *,
        threshold: float | None = None,
        density: float | None = None,
        labels: str | bool = True,
    ) -> None:
        self.threshold, self.density, self.labels = threshold, density, labels

    def _features(self, batch: Batch) -> np.ndarray:
        return _remembered(sp_features, batch, self.threshold, self.density)


class _FactorKernel(_Kernel):
    _power: int

    def _distances(self, features: np.ndarray) -> np.ndarray:
        return factor_distances(features, features)

    def _compare(self, features: np.ndarray) -> np.ndarray:
        return factor_matrix(features, self.features_, self.base, self.bandwidth_, self._power)


class SSGK(_FactorKernel):
    """`kernels.ssgk` between any graphs and the training graphs.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> from graphstats_dask import datasets
    >>> graphs = datasets.cohort(effect=6)
    >>> model = make_pipeline(SSGK(sparsity=0.5), SVC(kernel="precomputed"))
    >>> model.fit(graphs[1:-1], graphs.group[1:-1]).predict(graphs[[0, -1]]).tolist()
    ['control', 'patient']
    """

    _power = 2

    def __init__(
        self,
        *,
        rank: int = 4,
        sparsity: float = 0.0,
        base: Base = "gaussian",
        bandwidth: float | None = None,
    ) -> None:
        self.rank, self.sparsity, self.base, self.bandwidth = rank, sparsity, base, bandwidth

    def _features(self, batch: Batch) -> np.ndarray:
        ranks, sparsity = [check_rank(self.rank)], check_sparsity(self.sparsity)
        return _remembered(ssgk_features, batch, ranks, sparsity)[:, 0]


class DuSK(_FactorKernel):
    """`kernels.dusk` on ``(n, ..., V, V)``, with up to two modes between samples and nodes.

    Examples
    --------
    >>> DuSK(rank=2).fit(np.ones((5, 3, 4, 4))).transform(np.ones((2, 3, 4, 4))).shape
    (2, 5)
    """

    _power = 1
    _most_modes = 4

    def __init__(self, *, rank: int = 4, bandwidth: float | None = None) -> None:
        self.rank, self.bandwidth = rank, bandwidth

    def _features(self, batch: Batch) -> np.ndarray:
        return _remembered(dusk_features, batch, check_rank(self.rank))


class _MeasureKernel(_Kernel):
    def __init__(
        self,
        *,
        threshold: float | None = None,
        density: float | None = None,
        base: Base = "gaussian",
        bandwidth: float | None = None,
    ) -> None:
        self.threshold, self.density, self.base, self.bandwidth = (
            threshold,
            density,
            base,
            bandwidth,
        )


class Clustering(_MeasureKernel):
    """`kernels.clustering` between any graphs and the training graphs.

    Examples
    --------
    >>> Clustering(base="linear").fit([[1, 0, 1], [1, 1, 1]]).features_.tolist()
    [[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]]
    """

    def _features(self, batch: Batch) -> np.ndarray:
        return _remembered(clustering_features, batch, self.threshold, self.density)


class PathLength(_MeasureKernel):
    """`kernels.path_length` between any graphs and the training graphs.

    Examples
    --------
    >>> PathLength().fit([np.ones((3, 3)), np.ones((5, 5)) / 2]).features_.tolist()
    [[1.0], [2.0]]
    """

    _aligned = False

    def _features(self, batch: Batch) -> np.ndarray:
        return _remembered(path_features, batch, self.threshold, self.density)


class Subgraphs(_GraphTransformer):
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
