"""DCE from a store after a selection or a change of weights, against the store as it was opened.

Each run has two fresh workers, so that their peak memory is its own. It needs Linux.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

import graphstats_dask as gs
from benchmarks.bench_out_of_core import footprint
from benchmarks.harness import Row
from benchmarks.workers import workers

CHANGES = {
    "without 1% of the samples": lambda graphs: graphs[np.arange(len(graphs)) % 100 > 0],
    "without 2 nodes": lambda graphs: graphs.drop_isel(node=[3, 70], node_2=[3, 70]),
    "sorted by age": lambda graphs: graphs.sortby("age"),
    "after Fisher's z": partial(gs.preprocess, transform="fisher_z"),
    "after ranks": partial(gs.preprocess, transform="rank"),
    "after log1p and scaling": partial(
        gs.preprocess, negative="abs", transform="log1p", scale="total"
    ),
}


def correlation_store(path: Path, n_samples: int, n_nodes: int) -> xr.DataArray:
    """Return a new store of float32 correlations of 40 time points, with a global signal."""

    def matrices(seed: np.ndarray) -> np.ndarray:
        noise = np.random.default_rng(seed).standard_normal((25, 1 + n_nodes, 40), np.float32)
        series = noise[:, 1:] + noise[:, :1] / 2
        series /= np.linalg.norm(series, axis=2, keepdims=True)
        return series @ series.mT

    seeds, meta = da.arange(n_samples // 25, chunks=1), np.empty((0, 0, 0), np.float32)
    weights = seeds.map_blocks(matrices, new_axis=[1, 2], chunks=(25, n_nodes, n_nodes), meta=meta)
    rng = np.random.default_rng(0)
    columns = {"group": np.arange(n_samples) % 2, "site": rng.integers(20, size=n_samples)}
    return gs.write_store(gs.as_connectomes(weights, age=rng.random(n_samples), **columns), path)


def measured(lazy: xr.DataArray | xr.Dataset, memory: str) -> tuple[float, float, float]:
    """Return the seconds to compute it, a worker's peak in MB, and the MB that were spilled."""
    with workers(2, memory) as client:
        client.run(lambda: gs.kernels.dce(gs.datasets.cohort()).compute(scheduler="sync"))
        start = time.perf_counter()
        lazy.compute()
        elapsed = time.perf_counter() - start
        peaks, spills = zip(*client.run(footprint).values(), strict=True)
    return elapsed, max(peaks), sum(spills)


def rows(n_samples: int = 4_000, n_nodes: int = 250) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        graphs = correlation_store(Path(folder, "study.zarr"), n_samples, n_nodes)
        plain_time, plain_peak, _ = measured(gs.kernels.dce(graphs), "2GB")
        for name, change in CHANGES.items():
            elapsed, peak, _ = measured(gs.kernels.dce(change(graphs)), "2GB")
            work = f"DCE from a store, {n_samples:,} × {n_nodes} nodes, {name}"
            detail = f"{elapsed:.3g} s against {plain_time:.3g} s"
            yield Row(
                work, "the whole store's time", elapsed / plain_time, 1.5, detail, at_most=True
            )
            detail = f"{peak:.0f} MB against {plain_peak:.0f} MB"
            yield Row(work, "the whole store's peak", peak / plain_peak, 1.5, detail, at_most=True)
