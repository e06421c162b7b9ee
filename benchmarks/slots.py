"""A simulation of a large cluster: Dask's own scheduler and workers, with tasks that only sleep.

The graph is the real one. Each task sleeps for as long as tasks of its kind took in a real run, and
returns as many bytes, which do travel between the workers. All of that shares this machine's cores,
so the transfers are slower than between separate hosts. Stores answer every reader at full speed.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import dask
import numpy as np
import xarray as xr
from dask._task_spec import convert_legacy_graph
from dask.core import flatten
from dask.task_spec import Alias, DataNode, Task, TaskRef
from dask.utils import key_split
from distributed import Client, get_task_stream

from graphstats_dask.execution.estimate import declared_costs, seconds_of

N_WORKERS, THREADS = 4, 64  # More workers would hold more copies than one machine can.


def tasks_of(result: xr.Dataset) -> tuple[dict, list]:
    """The graph that the scheduler gets for this result, and the keys that are asked for."""
    (optimised,) = dask.optimize(result)
    graph = convert_legacy_graph(dict(optimised.__dask_graph__()))
    return graph, list(flatten(optimised.__dask_keys__()))


def kind_of(key) -> str:
    """The name of a task's function. Dask fuses a lone batch with the task that joins batches."""
    return key_split(key).partition("-join")[0]


def bytes_of(node) -> float:
    """The declared bytes of a task's result."""
    return max((cost.result for cost in declared_costs(node)), default=0)


@dataclass
class Measurements:
    """For each kind of task, what its real runs took, and what the cost model expected of them."""

    seconds: dict = field(default_factory=lambda: defaultdict(list))
    expected: dict = field(default_factory=lambda: defaultdict(list))
    n_bytes: dict = field(default_factory=lambda: defaultdict(list))

    @contextmanager
    def taken(self, result: xr.Dataset) -> Iterator[None]:
        """Record the tasks that the default client runs for this result."""
        graph, _ = tasks_of(result)
        with get_task_stream() as stream:
            yield
        for event in stream.data:
            kind, key = kind_of(event["key"]), event["key"]
            steps = [step for step in event["startstops"] if step["action"] == "compute"]
            if steps and key in graph:
                self.seconds[kind].append(steps[0]["stop"] - steps[0]["start"])
                self.expected[kind].append(seconds_of(graph[key]))
                self.n_bytes[kind].append(event["nbytes"])

    def stand_in(self, key, node):
        """A task that sleeps. A larger batch than was measured grows by the cost model.

        A kind that the smaller, real run did not have takes the cost model's figures as they are.
        """
        if isinstance(node, Alias | DataNode):
            return node
        kind = kind_of(key)
        seconds, n_bytes = seconds_of(node), bytes_of(node)
        if self.seconds[kind]:
            seconds *= sum(self.seconds[kind]) / sum(self.expected[kind])
            n_bytes = max(n_bytes, np.mean(self.n_bytes[kind]))
        return Task(key, _sleep, seconds, int(n_bytes), *map(TaskRef, node.dependencies))


def _sleep(seconds: float, n_bytes: int, *_) -> np.ndarray:
    time.sleep(seconds)
    return np.zeros(n_bytes, np.uint8)


@dataclass
class Run:
    n_tasks: int
    core_seconds: float
    longest_chain: Counter  # the seconds of each kind of task in it, which no number of slots saves
    seconds: float
    unmeasured_seconds: float  # of the tasks whose kind was not in the real run

    @property
    def busy(self) -> float:
        """The share of the slots that were at work, from the call to the result."""
        return self.core_seconds / (self.seconds * N_WORKERS * THREADS)


def simulated(result: xr.Dataset, measured: Measurements) -> Run:
    graph, keys = tasks_of(result)
    graph = {key: measured.stand_in(key, node) for key, node in graph.items()}
    own = {key: node.args[0] if isinstance(node, Task) else 0 for key, node in graph.items()}
    chains = {}
    for key in dask.core.toposort(graph):
        before = [chains[each] for each in graph[key].dependencies]
        longest = max(before, key=Counter.total, default=Counter())
        chains[key] = longest + Counter({kind_of(key): own[key]})

    quiet = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with (
        dask.config.set(quiet),
        Client(n_workers=N_WORKERS, threads_per_worker=THREADS, **local) as client,
    ):
        client.run(_sleep, 0, 0)  # The workers import this module.
        start = time.perf_counter()
        client.get(graph, keys)
        seconds = time.perf_counter() - start
    unmeasured = sum(own[key] for key in graph if not measured.seconds[kind_of(key)])
    return Run(
        len(graph), sum(own.values()), max(chains.values(), key=Counter.total), seconds, unmeasured
    )
