"""Whole analyses of a simulated biobank on two workers of 2 GB, and then on 256 simulated slots.

It needs Linux, 20 GB of temporary disk space and about half an hour. Set ``BIOBANK`` to a folder to
keep the stores between runs, and ``JOBS`` to a pattern for the names of the wanted jobs.
"""

import math
import os
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import xarray as xr

import graphstats_dask as gs
from benchmarks import bench_cluster, biobank, slots
from benchmarks.bench_out_of_core import footprint
from benchmarks.harness import Row
from benchmarks.workers import workers
from graphstats_dask.execution.estimate import Work
from graphstats_dask.execution.machine import Workers, measured_prices
from graphstats_dask.plugin import Prepare

TWO_WORKERS = Workers(count=2, memory=2e9, are_processes=True, cores=2)
LEAST_BUSY = 80  # per cent, for a job of over a core-hour


@dataclass
class Job:
    name: str
    lazy: Callable[..., xr.Dataset]
    measured: dict[str, int]  # the counts of the real run
    simulated: list[dict[str, int]]


def ktst(graphs, **counts):
    return gs.ktst(gs.kernels.auto(graphs), "group", **biobank.DESIGN, **counts)


def localize(graphs, level, **counts):
    return gs.localize(graphs, "group", level=level, **biobank.DESIGN, **counts)


def predict(graphs, outcomes, **counts):
    with warnings.catch_warnings(action="ignore", category=gs.GraphstatsWarning):  # of the gaps
        return gs.predict(gs.kernels.auto(graphs), outcomes, **biobank.DESIGN, **counts)


def jobs(folder: Path) -> Iterator[Job]:
    wide, long = biobank.study(folder, 10_000, 400), biobank.study(folder, 20_000, 55)
    default, few = {"n_permutations": 10_000}, {"n_permutations": 500}
    size = "10,000 × 400 nodes"
    yield Job(f"KTST, {size}", partial(ktst, wide), default, [default])
    more, most = {"n_permutations": 60_000}, {"n_permutations": 200_000}
    yield Job(f"Edges, {size}", partial(localize, wide, "edge"), few, [default, more])
    yield Job(f"NBS, {size}", partial(localize, wide, "component"), few, [default, more, most])
    networks = wide.assign_coords(network=("node", [f"network {i * 7 // 400}" for i in range(400)]))
    test = partial(localize, networks, "network")
    yield Job(f"Seven networks, {size}", test, {"n_permutations": 99}, [])
    once = {"n_permutations": 127, "n_repeats": 1}
    larger = [{"n_permutations": count, "n_repeats": 4} for count in (1_000, 10_000, 40_000)]
    test = partial(predict, wide, biobank.OUTCOMES)
    yield Job(f"predict, ten outcomes, {size}", test, once, larger)
    yield Job("KTST, 20,000 × 55 nodes", partial(ktst, long), {"n_permutations": 1_000}, [])
    test = partial(predict, long, biobank.OUTCOMES)
    yield Job("predict, ten outcomes, 20,000 × 55 nodes", test, once | {"n_permutations": 9}, [])
    longest = biobank.study(folder, 40_000, 30)
    yield Job("KTST, 40,000 × 30 nodes", partial(ktst, longest), {"n_permutations": 200}, [])

    def repeated(graphs, n_permutations):
        return bench_cluster.test(graphs, n_permutations)

    schizophrenia = gs.preprocess(bench_cluster.load().compute(), negative="zero", scale="minmax")
    cohort = gs.datasets.cohort(1000).rename(group="diagnosis")
    yield Job("CBT, mlsp2014", partial(repeated, schizophrenia), {"n_permutations": 500}, [default])
    yield Job("CBT, N = 1,000", partial(repeated, cohort), {"n_permutations": 5}, [default])


def described(job: Job, counts: dict[str, int]) -> str:
    return f"{job.name}, {counts['n_permutations']:,} permutations"


def real_run(job: Job, measured: slots.Measurements) -> Iterator[Row]:
    start = time.perf_counter()
    result = job.lazy(**job.measured)
    building = time.perf_counter() - start
    estimate = Work.of(result).on(TWO_WORKERS, measured_prices())
    with workers(2, "2GB") as client:
        client.register_plugin(Prepare())
        started = set(client.nthreads())
        start = time.perf_counter()
        with measured.taken(result):
            done = result.compute()
            elapsed = time.perf_counter() - start
        peaks, spills = zip(*client.run(footprint).values(), strict=True)
        peak = max(peaks) if set(client.nthreads()) == started else math.inf  # One was killed.
    smallest = done.get("pvalue_global", done.get("pvalue")).min().item()
    detail = (
        f"{elapsed:.0f} s (estimate {estimate.seconds:.0f}) after {building:.1f} s on the client; "
        f"{sum(peaks) / 1e3:.1f} GB in all (estimate {estimate.peak_bytes / 1e9:.1f}); "
        f"{sum(spills) / 1e3:.1f} GB spilled; smallest p = {smallest:.2g}"
    )
    yield Row(described(job, job.measured), "a worker's peak", peak, 2_000, detail, " MB", True)


def simulated_runs(job: Job, measured: slots.Measurements) -> Iterator[Row]:
    for counts in job.simulated:
        run = slots.simulated(job.lazy(**counts), measured)
        steps = ", ".join(f"{kind} {own:.1f}" for kind, own in run.longest_chain.most_common(5))
        detail = (
            f"{run.core_seconds / 3600:.2f} core-hours in {run.n_tasks:,} tasks took "
            f"{run.seconds:.0f} s; their longest chain is {run.longest_chain.total():.0f} s "
            f"({steps}); "
            f"{run.unmeasured_seconds / run.core_seconds:.1%} of the work was not measured"
        )
        target = LEAST_BUSY if run.core_seconds > 3600 else 0
        yield Row(described(job, counts), "256 slots busy", 100 * run.busy, target, detail, "%")


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temporary:
        for job in jobs(Path(os.environ.get("BIOBANK", temporary))):
            if re.search(os.environ.get("JOBS", ""), job.name):
                measured = slots.Measurements()
                yield from real_run(job, measured)
                yield from simulated_runs(job, measured)
