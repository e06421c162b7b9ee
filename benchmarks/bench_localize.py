"""``localize`` with a biobank's design: its speed, matched pairs as strata, and its memory.

``python -m benchmarks.bench_localize`` runs a study of 5,000 nodes instead, which takes some
minutes and 8 GB of temporary disk space.
"""

import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np

import graphstats_dask as gs
from benchmarks.bench_streaming import measured
from benchmarks.harness import Row, seconds
from graphstats_dask.execution.threads import one_blas_thread

N_PERMUTATIONS = 10_000


def design(n_samples: int, with_families: bool = False) -> dict:
    """Return 20 sites and ten covariates, of which three go with the diagnosis."""
    rng = np.random.default_rng(n_samples)
    covariates = rng.normal(size=(10, n_samples))
    family = np.arange(n_samples)
    if with_families:  # A fifth of the people have a sibling in the study.
        family[: n_samples // 5] //= 2
    return {
        "labels": 0.3 * covariates[:3].sum(axis=0) + rng.logistic(size=n_samples) > 0,
        "strata": rng.integers(20, size=n_samples)[family],
        "covariates": list(covariates),
        "family": family if with_families else None,
    }


def noise(n_samples: int, n_nodes: int) -> da.Array:
    shape = n_samples, n_nodes * (n_nodes - 1) // 2
    chunks = max(2**21 // shape[1], 1), -1
    return da.random.default_rng(0).standard_normal(shape, dtype=np.float32, chunks=chunks)


def on_one_core(graphs, **options):
    return gs.localize(graphs, **options).compute(scheduler="sync")


def peak_megabytes(work) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def rows() -> Iterator[Row]:
    yield from against_the_bare_product()
    yield from matched_pairs()
    yield from memory_as_the_study_grows()
    yield from memory_of_nodes()
    for n_samples in (6_000, 12_000):  # The kernel of 1,225 edges is held, as that of KTST is.
        options = design(n_samples, with_families=True)
        yield from on_two_workers(["network"], n_samples, 50, 2, 99, **options)


def against_the_bare_product(n_samples: int = 1_000, n_nodes: int = 100) -> Iterator[Row]:
    edges = noise(n_samples, n_nodes).compute()
    labels = np.random.default_rng(0).integers(2, size=(N_PERMUTATIONS, n_samples))
    with one_blas_thread():
        bare = seconds(partial(np.matmul, labels.astype(np.float32), edges))
    ours = seconds(partial(on_one_core, gs.as_connectomes(edges), **design(n_samples)), repeats=2)
    work = f"Edges with 10 covariates and 20 sites, {n_samples:,} × {n_nodes} nodes"
    detail = f"{ours:.3g} s against {bare:.3g} s"
    yield Row(work, "the bare float32 product", ours / bare, 4, detail, at_most=True)


def matched_pairs(n_pairs: int = 5_000, n_nodes: int = 30) -> Iterator[Row]:
    graphs = gs.as_connectomes(noise(2 * n_pairs, n_nodes).compute())
    pair, labels = np.divmod(np.arange(2 * n_pairs), 2)
    test = partial(on_one_core, graphs, labels=labels, n_permutations=2_000)
    as_strata, as_subject = partial(test, strata=pair), partial(test, subject=pair)
    work = f"Edges of {n_pairs:,} matched pairs as strata, {n_nodes} nodes"
    for name, measure, unit in (("time", seconds, "s"), ("memory", peak_megabytes, "MB")):
        ours, theirs = measure(as_strata), measure(as_subject)
        detail = f"{ours:.3g} {unit} against {theirs:.3g} {unit}"
        yield Row(work, f"the {name} as subject", ours / theirs, 1.5, detail, at_most=True)


def memory_as_the_study_grows(n_nodes: int = 128) -> Iterator[Row]:
    """The peak of all tasks on one core, beside the size of the table in double precision."""
    with tempfile.TemporaryDirectory() as folder:
        edges = noise(8_000, n_nodes)
        store = gs.write_store(gs.as_connectomes(edges), Path(folder, "study.zarr"))
        for n_samples in (2_000, 4_000, 8_000):
            options = design(n_samples, with_families=True) | {"n_permutations": 500}
            peak = peak_megabytes(partial(on_one_core, store[:n_samples], **options))
            work = f"Edges from a store, {n_samples:,} × {n_nodes} nodes"
            detail = f"the table is {8 * n_samples * edges.shape[1] / 1e6:,.0f} MB"
            yield Row(work, "peak memory", peak, 1_000, detail, " MB", at_most=True)


def memory_of_nodes(n_nodes: int = 3) -> Iterator[Row]:
    """The peak of all tasks on one core. More nodes would add only their own edges."""
    for n_samples in (3_000, 6_000, 12_000):
        graphs = gs.as_connectomes(noise(n_samples, n_nodes).compute())
        options = design(n_samples, with_families=True) | {"n_permutations": 99}
        options["covariates"] = options["covariates"][:2]  # Ten would take most of the time.
        peak = peak_megabytes(partial(on_one_core, graphs, level="node", **options))
        detail = f"a node's whole kernel is {8 * n_samples**2 / 1e6:,.0f} MB"
        work = f"Nodes, {n_samples:,} × {n_nodes} nodes"
        yield Row(work, "peak memory", peak, 1_000, detail, " MB", at_most=True)


def on_two_workers(
    levels: list[str], n_samples: int, n_nodes: int, gigabytes: int, n_permutations: int, **options
) -> Iterator[Row]:
    """A worker's peak at these levels. All nodes are of one network."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "study.zarr")
        graphs = gs.write_store(gs.as_connectomes(noise(n_samples, n_nodes)), store)
        graphs = graphs.assign_coords(network=("node", np.zeros(n_nodes, int)))
        for level in levels:
            lazy = gs.localize(graphs, level=level, n_permutations=n_permutations, **options)
            elapsed, peak, spilled = measured(lazy, f"{gigabytes}GB")
            work = f"localize by {level}, {n_samples:,} × {n_nodes:,} nodes, "
            work += f"{n_permutations:,} permutations, two workers of {gigabytes} GB"
            detail = f"{elapsed:.3g} s, {spilled:,.0f} MB spilled"
            yield Row(work, "a worker's peak", peak, 1e3 * gigabytes, detail, " MB", True)


if __name__ == "__main__":
    for row in on_two_workers(["edge", "component"], 30, 5_000, 8, 1_000, labels=np.arange(30) % 2):
        print(row)
