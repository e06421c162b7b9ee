"""``--dry-run`` against the measured time and peak memory of the whole command, on all cores.

No cost was fitted to these jobs or their stores. Fit to those of `benchmarks.task_costs`, and keep
it so: if a figure here makes you change a cost, move that job there and write a new one here.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil

import graphstats_dask as gs
from benchmarks.harness import Row
from benchmarks.power.contrasts import abide, cni, mlsp
from benchmarks.task_costs import biobank
from graphstats_dask.execution.estimate import MARGIN

STORES = {
    "mlsp": mlsp,
    "cni": cni,
    "abide": abide,
    "many": lambda: biobank(6000, 32, seed=21),
    "middling": lambda: biobank(1100, 80, seed=22),
    "wide": lambda: biobank(420, 300, seed=23),
}
ADJUSTED = "--strata site --family family --covariate age,motion,height"
ABIDE = "--strata SITE_ID --covariate AGE_AT_SCAN,func_mean_fd"
JOBS = [
    "test mlsp --labels Class --repeats 50 --kernel dre --kernel wl:density=0.2",
    "test cni --labels DX --method ktst --kernel dusk --kernel path_length:density=0.2",
    f"test abide --labels DX_GROUP {ABIDE} --method cbt --classifier ridge --permutations 2000",
    "test abide --outcome AGE_AT_SCAN --harmonize SITE_ID --kernel log_euclidean --out results",
    f"test many --labels group {ADJUSTED} --interaction sex --method ktst --permutations 3000",
    "test many --labels group --method ktst --by sex --workers 2",
    "test middling --labels dose --repeats 3 --permutations 100 --kernel dce --no-pairwise",
    "test wide --labels group --method ktst --transform rank --kernel dce --by dose",
    "localize abide --outcome func_mean_fd --strata SITE_ID --permutations 8000",
    "localize cni --labels DX --level component --threshold 2.5,3,3.5 --permutations 40000",
    f"localize wide --labels group {ADJUSTED} --level tfnbs --permutations 3000 --workers 2",
    f"localize middling --labels group {ADJUSTED} --level node --permutations 1000",
    "localize many --outcome height --covariate sex --permutations 25000 --where site>3",
    "omnibus middling --outcome score --strata site --family family --permutations 8000",
    "predict cni --outcome Age --patterns --repeats 20",
    "predict wide --outcome score,age --leave-out site --kernel tangent --permutations 1000",
    f"predict many --outcome score {ADJUSTED} --repeats 1 --permutations 300",
    "predict middling --outcome height,motion --repeats 5 --permutations 1500 --workers 2",
    "simulate stars --effect 0,0.5 --method ktst,component --datasets 150 --permutations 499",
    "simulate abide --labels DX_GROUP --samples 80,160 --method omnibus --datasets 20 --workers 2",
]


def estimated(line: list[str], folder: str) -> tuple[float, float]:
    """Return the seconds and the peak bytes that a dry run gives."""
    done = subprocess.run([*line, "--dry-run"], cwd=folder, check=True, capture_output=True)
    figures = json.loads(done.stdout)
    return figures["seconds"], figures["peak_bytes"]


def measured(line: list[str], folder: str) -> tuple[float, float]:
    """Return the wall time, and the most resident bytes of the command and its workers together."""
    start, peak_bytes = time.perf_counter(), 0
    command = psutil.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            processes = [command, *command.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in processes))
        time.sleep(0.03)
    if command.returncode:
        raise subprocess.CalledProcessError(command.returncode, line)
    return time.perf_counter() - start, peak_bytes


def command_line(job: str) -> list[str]:
    return [sys.executable, "-m", "graphstats_dask", *job.split(), "--subject", "none", "--json"]


def compare(job: str, folder: str) -> tuple[Row, float]:
    """Return the worse of a job's two errors, and its estimated memory over the measured one."""
    guess_seconds, guess_bytes = estimated(command_line(job), folder)
    seconds, peak_bytes = measured(command_line(job), folder)
    ratios = guess_seconds / seconds, guess_bytes / peak_bytes
    detail = (
        f"{guess_seconds:.1f} s for {seconds:.1f} s ({ratios[0]:.2f}); "
        f"{guess_bytes / 1e6:,.0f} MB for {peak_bytes / 1e6:,.0f} MB ({ratios[1]:.2f})"
    )
    error = max(max(ratio, 1 / ratio) for ratio in ratios)
    return Row(f"`{job} --dry-run`", "the run", error, 2, detail, at_most=True), ratios[1]


def compile_ahead() -> None:
    """Run each analysis on a tiny study, so that no job below has to compile."""
    graphs, few = biobank(60, 12, seed=0), {"n_permutations": 20, "subject": None}
    design = {"strata": "site", "family": "family", "covariates": "age"}
    kernels = [gs.kernels.wl(graphs, density=0.3), gs.kernels.sp(graphs, density=0.3)]
    kernels += [gs.kernels.ssgk(graphs), gs.kernels.clustering(graphs), gs.kernels.tangent(graphs)]
    lazy = [gs.cbt(kernel, "group", n_repeats=5, **few) for kernel in kernels]
    for own in ({}, design):
        lazy += [gs.ktst(kernels[0], "group", **own, **few)]
        lazy += [gs.predict(kernels[0], "score", n_repeats=2, **own, **few)]
        for level in ("edge", "component", "tfnbs"):
            lazy += [gs.localize(graphs, "group", level=level, **own, **few)]
    gs.compute(*lazy, progress=False)


def rows() -> Iterator[Row]:
    compile_ahead()
    with TemporaryDirectory() as folder:
        for name, graphs in STORES.items():
            gs.write_store(graphs(), f"{folder}/{name}")
        highest = 0.0
        for job in JOBS:
            row, memory_ratio = compare(job, folder)
            highest = max(highest, memory_ratio)
            yield row
    detail = "beyond the target, a job that fits could be refused"
    yield Row("The highest estimate of memory", "the run", highest, MARGIN, detail, at_most=True)
