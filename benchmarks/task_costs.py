"""Each kind of task's declared cost, beside what it really takes. This is how costs are fitted.

``python -m benchmarks.task_costs FOLDER [WORD...]`` runs the jobs below that hold all those words,
on simulated stores that it keeps in the folder. Tasks run one at a time, and are timed by the
processor's clock. Of the batches that declare the same cost, only one is run.
"""

import os
import pickle
import sys
import time
import tracemalloc
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from dask.core import get, get_dependencies
from dask.task_spec import DataNode, Task
from dask.utils import key_split

import graphstats_dask as gs
from graphstats_dask.cli import main as graphstats
from graphstats_dask.execution.estimate import Work

STORES = {"small": (120, 60), "medium": (600, 150), "long": (3000, 40), "atlas": (200, 400)}
ADJUSTED = "--strata site --family family --covariate age,sex,motion,height"
KTST = "--labels group --method ktst --permutations 99"
KERNELS = "dce dre log_euclidean tangent wl:density=0.2 sp:density=0.1 clustering path_length"
JOBS = [
    *(f"test medium {KTST} --kernel {name}" for name in KERNELS.split()),
    *(f"test small {KTST} --kernel {name}" for name in ("ssgk:sparsity=0.1", "dusk")),
    f"test atlas {KTST}",
    f"test atlas {KTST} --kernel dce --harmonize site --covariate age",
    f"test atlas {KTST} --kernel dce --negative abs --scale minmax --where age>25",
    "test atlas --outcome age --kernel sp:density=0.05 --kernel clustering --by sex",
    "test long --labels group --method ktst --kernel dce",
    f"test long --labels dose --method ktst --kernel dce --no-pairwise {ADJUSTED}",
    "test small --labels group --method cbt",
    "test small --labels dose --method cbt --null single --kernel wl:density=0.2",
    f"test medium --labels group --method cbt --kernel dce --repeats 10 {ADJUSTED}",
    "test medium --labels group --method cbt --classifier ridge --kernel dce --patterns",
    "predict small --outcome age",
    f"predict medium --outcome score,height --kernel dce {ADJUSTED.removesuffix(',height')}",
    "predict long --outcome score --kernel dce --repeats 1",
    *(
        f"localize {store} --labels group --level {level}"
        for store in ("small", "atlas")
        for level in ("edge", "component", "tfnbs", "network")
    ),
    f"localize medium --labels group {ADJUSTED}",
    f"localize long --outcome score --level component {ADJUSTED}",
    "localize long --labels dose",
    f"localize long --labels dose {ADJUSTED}",
    "localize small --labels group --level node",
    "simulate stars --method ktst,cbt --effect 0 --datasets 40 --repeats 10",
    "simulate cohort --method omnibus,component --effect 0 --samples 100 --nodes 50",
    "simulate medium --method ktst,tfnbs --samples 200 --kernel dce --permutations 500",
]


def biobank(n_samples: int, n_nodes: int, seed: int):
    """Return a study without an effect, with twenty sites, pairs of siblings and covariates."""
    rng, family = np.random.default_rng(seed), np.arange(n_samples) // 2
    columns = {
        "group": rng.integers(0, 2, n_samples),
        "dose": rng.integers(0, 3, n_samples),
        "family": family,
        "site": family % min(20, n_samples // 20),
        "sex": rng.integers(0, 2, n_samples),
        "motion": rng.gamma(2, size=n_samples),
        "height": rng.normal(170, 9, n_samples),
        "score": rng.normal(size=n_samples),
    }
    graphs = gs.datasets.cohort(n_samples, n_nodes, effect=0, seed=seed)
    return graphs.assign_coords({name: ("sample", values) for name, values in columns.items()})


def measure(node, arguments):
    """Return a task's result, and its seconds, bytes of scratch and bytes of result."""
    tracemalloc.start()
    node(arguments)  # This also loads the compiled code.
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.process_time()
    result = node(arguments)
    seconds, result_bytes = time.process_time() - start, bytes_of(result)
    return result, (seconds, max(peak_bytes - result_bytes, 0), result_bytes)


def bytes_of(value) -> int:
    """Return the bytes of the arrays in a value."""
    sizes = []
    with suppress(Exception):
        pickle.dumps(value, 5, buffer_callback=lambda buffer: sizes.append(buffer.raw().nbytes))
    return sum(sizes) or getattr(value, "nbytes", 0)


def show_tasks(results, *_):
    """Run the tasks of these results, and print a line for each kind that matters."""
    work, values, seen = Work.of(*results.values()), {}, {}
    found = defaultdict(list)
    for key in sorted(work.graph, key=work.rank.get):
        node = work.graph[key]
        if key not in work.costs or not isinstance(node, Task):
            known = {
                each: DataNode(each, values[each]) for each in get_dependencies(work.graph, key)
            }
            (values[key],) = get({**known, key: node}, [key])
            continue
        cost, is_batch = work.costs[key], isinstance(key, tuple) and "cost" in node.kwargs
        kind = key_split(key), cost
        if kind not in seen or not is_batch:
            seen[kind] = measure(node, values)
        values[key] = seen[kind][0]
        found[kind[0]].append([cost.seconds, cost.scratch, cost.result, *seen[kind][1]])
    all_seconds = sum(row[3] for rows in found.values() for row in rows)
    for name, rows in found.items():
        sums, most = np.sum(rows, axis=0), np.max(rows, axis=0) / 1e6
        if max(sums[0], sums[3]) > 0.03 * all_seconds or most[[1, 2, 4, 5]].max() > 10:
            figures = f"{sums[0]:8.2f} {sums[3]:8.2f} s {most[1]:6.0f} {most[4]:6.0f} MB"
            print(f"  {name[:28]:28} {len(rows):5} {figures} {most[2]:6.1f} {most[5]:6.1f} MB")
    print(f"  {'all':28} {len(work.costs):5} {work.total.seconds:8.2f} {all_seconds:8.2f} s")
    raise click.exceptions.Exit


def main(folder: str, *words: str) -> None:
    Path(folder).mkdir(exist_ok=True)
    os.chdir(folder)
    print("Tasks, and then declared and measured: their time, largest scratch and largest result")
    for job in JOBS:
        if all(word in job for word in words):
            if (name := job.split()[1]) in STORES and not Path(name).exists():
                gs.write_store(biobank(*STORES[name], seed=1), name)
            print(job, flush=True)
            with patch("graphstats_dask.cli.job.run", show_tasks):
                graphstats([*job.split(), "--subject", "none"], standalone_mode=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
