"""The kernels as transformers.

A kernel's transformer remembers its training graphs, and turns any graphs into their kernel with
those, for ``SVC(kernel="precomputed")``. Bandwidths and prototypes come from training alone.
"""

from typing import Any, Self

import numpy as np

from graphstats_dask.estimators.graphs import GraphTransformer
from graphstats_dask.estimators.memory import Memory
from graphstats_dask.kernels.bases import RADIAL, Base, base_matrix, check_base
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.clustering import clustering_features
from graphstats_dask.kernels.dre import dre_features
from graphstats_dask.kernels.dusk import dusk_features
from graphstats_dask.kernels.factors import check_rank, factor_distances, factor_matrix
from graphstats_dask.kernels.path_length import path_features
from graphstats_dask.kernels.sp import sp_features
from graphstats_dask.kernels.ssgk import check_sparsity, ssgk_features
from graphstats_dask.kernels.wl import MAX_ITERATIONS, wl_features
from graphstats_dask.numerics.distances import compare, squared_distances
from graphstats_dask.numerics.median import median_distance
from graphstats_dask.numerics.topology import cosine
from graphstats_dask.schema import check_count

_memory = Memory()  # One for the process, because each fold has a new transformer.


class _Kernel(GraphTransformer):
    """A base kernel on features, unless a subclass compares them in another way."""

    base: Base = "gaussian"
    bandwidth: float | None = None
    bandwidth_: Any

    def fit(self, X: Any, y: Any = None) -> Self:
        """Remember the features of the graphs ``X``, and fix the bandwidth. ``y`` is not used."""
        self._fit(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The kernel between the graphs ``X`` (rows) and the training graphs (columns)."""
        return self._compare(self._features(self._unseen(X)))

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """The kernel between the training graphs ``X``."""
        distances = self._fit(X)
        if distances is None:
            return self._compare(self.features_)
        return self._from_distances(distances)

    def _fit(self, X: Any) -> np.ndarray | None:
        """Returns the training graphs' squared distances, if the bandwidth needed them."""
        check_base(self.base, self.bandwidth)
        self.features_, self.bandwidth_ = self._learn(self._training(X)), self.bandwidth
        if self.bandwidth is not None or callable(self.base) or self.base not in RADIAL:
            return None
        distances = self._distances(self.features_)
        self.bandwidth_ = median_distance(distances)
        return distances

    def _features(self, batch: Batch) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, batch: Batch) -> np.ndarray:
        return self._features(batch)

    def _distances(self, features: np.ndarray) -> np.ndarray:
        return compare(features, features, squared_distances)

    def _from_distances(self, distances: np.ndarray) -> np.ndarray:
        return RADIAL[str(self.base)](distances, self.bandwidth_)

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
        return _memory.features(wl_features, batch, self.threshold, self.density, iterations)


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
        return _memory.features(sp_features, batch, self.threshold, self.density)


class _FactorKernel(_Kernel):
    _power: int

    def _distances(self, features: np.ndarray) -> np.ndarray:
        return factor_distances(features, features)

    def _from_distances(self, distances: np.ndarray) -> np.ndarray:
        upper = np.nansum(super()._from_distances(distances) ** self._power, axis=-1)
        return upper + np.triu(upper, 1).T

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
        return _memory.features(ssgk_features, batch, ranks, sparsity)[:, 0]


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
        return _memory.features(dusk_features, batch, check_rank(self.rank))


class _MeasureKernel(_Kernel):
    def __init__(
        self,
        *,
        threshold: float | None = None,
        density: float | None = None,
        base: Base = "gaussian",
        bandwidth: float | None = None,
    ) -> None:
        self.threshold, self.density = threshold, density
        self.base, self.bandwidth = base, bandwidth


class Clustering(_MeasureKernel):
    """`kernels.clustering` between any graphs and the training graphs.

    Examples
    --------
    >>> Clustering(base="linear").fit([[1, 0, 1], [1, 1, 1]]).features_.tolist()
    [[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]]
    """

    def _features(self, batch: Batch) -> np.ndarray:
        return _memory.features(clustering_features, batch, self.threshold, self.density)


class PathLength(_MeasureKernel):
    """`kernels.path_length` between any graphs and the training graphs.

    Examples
    --------
    >>> PathLength().fit([np.ones((3, 3)), np.ones((5, 5)) / 2]).features_.tolist()
    [[1.0], [2.0]]
    """

    _aligned = False

    def _features(self, batch: Batch) -> np.ndarray:
        return _memory.features(path_features, batch, self.threshold, self.density)
