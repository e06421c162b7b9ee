"""scikit-learn transformers on graphs: one for each kernel, and one that mines subgraphs."""

from graphstats_dask.estimators.kernels import DCE, DRE, SP, SSGK, WL, Clustering, DuSK, PathLength
from graphstats_dask.estimators.subgraphs import Subgraphs

__all__ = ["DCE", "DRE", "SP", "SSGK", "WL", "Clustering", "DuSK", "PathLength", "Subgraphs"]
