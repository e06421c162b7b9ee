"""Kernels between graphs, as lazy blockwise matrices. A new one is a file and an import below."""

import inspect
from collections.abc import Callable

import xarray as xr

from graphstats_dask.kernels.clustering import clustering as clustering
from graphstats_dask.kernels.dce import dce as dce
from graphstats_dask.kernels.dre import dre as dre
from graphstats_dask.kernels.dusk import dusk as dusk
from graphstats_dask.kernels.path_length import path_length as path_length
from graphstats_dask.kernels.precomputed import as_kernel as as_kernel
from graphstats_dask.kernels.sp import sp as sp
from graphstats_dask.kernels.ssgk import ssgk as ssgk
from graphstats_dask.kernels.ssgk import ssgk_factors as ssgk_factors
from graphstats_dask.kernels.stacking import stack as stack
from graphstats_dask.kernels.wl import wl as wl

# A kernel is the function that has its file's name.
KERNELS: dict[str, Callable[..., xr.DataArray]] = {
    name: function
    for name, function in dict(globals()).items()
    if getattr(function, "__module__", None) == f"{__name__}.{name}"
}


def parameter_names(name: str) -> list[str]:
    """What the kernel of this name takes after the graphs."""
    return list(inspect.signature(KERNELS[name]).parameters)[1:]
