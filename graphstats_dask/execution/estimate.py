"""The time and memory that lazy results will take, from the very tasks that will run.

Each task has a `Cost`. Time is more than their sum, because tasks wait for one another, and memory
depends on their order. So the schedule is played through, with a clock in place of the work.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dask.core import flatten, toposort
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.order import order
from dask.task_spec import Alias, DataNode, Task
from dask.typing import Key

from graphstats_dask.execution.cost import FREE, REFERENCE, VIEW, Cost, Prices
from graphstats_dask.execution.machine import Workers

STEPS_PER_BYTE = 1 / 8  # for a task that declares no cost, and is taken to look at its arguments
CALLS_PER_TASK = 100  # what Dask takes to run a task on a thread
CALLS_PER_SENT_TASK = 750  # and what its scheduler takes to run one on a worker
STEPS_PER_SENT_BYTE = 2.0  # from one worker to another
STEPS_PER_SPILLED_BYTE = 5.0  # to a disk and back
# A process that runs tasks first imports their libraries and loads their compiled code.
LOADING = Cost(calls=6e5, result=100e6)
IDLE_WORKER_BYTES = 150e6
# An estimate of memory can be this many times too high, so a job is refused only beyond that.
MARGIN = 1.5
SPILL_SHARE = 0.7  # A worker moves results to disk once it has used this share of its memory.


@dataclass(frozen=True)
class Estimate:
    """What a job will take, besides what the process that holds it has taken already."""

    workers: Workers
    seconds: float
    core_seconds: float
    peak_bytes: float  # in the memory of all workers together
    spilled_bytes: float  # on their disks


@dataclass(frozen=True)
class Work:
    """The tasks of some lazy results, each after those that it needs."""

    graph: dict[Key, Any]
    costs: dict[Key, Cost]
    needs: dict[Key, set[Key]]
    outputs: set[Key]

    @classmethod
    def of(cls, *results: Any) -> "Work":
        """Return the work of computing these Dask collections together."""
        lazy = [result for result in results if result.__dask_graph__() is not None]
        wanted = set(flatten([result.__dask_keys__() for result in lazy]))
        merged = HighLevelGraph.merge(*(result.__dask_graph__() for result in lazy))
        graph, dependencies = cull(merged.to_dict(), list(wanted))
        # Data are in memory already, and an alias or a view is another name for a result.
        sources: dict[Key, set[Key]] = {}
        needs: dict[Key, set[Key]] = {}
        for key in toposort(graph, dependencies):
            inputs = set().union(*(sources[each] for each in dependencies[key]))
            if isinstance(graph[key], Alias | DataNode) or VIEW in declared_costs(graph[key]):
                sources[key] = inputs
            else:
                sources[key], needs[key] = {key}, inputs
        outputs = set().union(*(sources[key] for key in wanted))
        return cls(graph, _costs(graph, needs), needs, outputs)

    @classmethod
    def in_one_piece(cls, cost: Cost) -> "Work":
        """Return work that is done without Dask, as if it were one task."""
        return cls({"work": Task("work", print)}, {"work": cost}, {"work": set()}, {"work"})

    @cached_property
    def total(self) -> Cost:
        """The cost of all the tasks, as if nothing were ever freed."""
        return sum(self.costs.values(), Cost(calls=CALLS_PER_TASK * len(self.costs)))

    @cached_property
    def worker_bytes(self) -> float:
        """The least memory of a worker: that of its largest task, with its arguments."""
        largest = max(map(self._bytes_to_run, self.costs), default=0)
        return IDLE_WORKER_BYTES + LOADING.result + largest

    def _bytes_to_run(self, key: Key) -> float:
        arguments = sum(self.costs[each].result for each in self.needs[key])
        return arguments + self.costs[key].scratch + self.costs[key].result

    @cached_property
    def rank(self) -> dict[Key, int]:
        """The order in which Dask prefers to run the tasks."""
        return order(self.graph)

    def on(self, workers: Workers, prices: Prices = REFERENCE) -> Estimate:
        """Return what this work will take on these workers."""
        schedule = _Schedule(self, workers, prices)
        schedule.play()
        n_tasks, core_seconds = len(self.costs), self.total.seconds_at(prices)
        # One process makes one call at a time, be it a worker or the scheduler.
        calls_in_turn = self.total.calls / workers.count
        peak, spilled = schedule.peak_bytes + workers.count * LOADING.result, 0.0
        if workers.are_processes:
            calls_in_turn = max(calls_in_turn, CALLS_PER_SENT_TASK * n_tasks)
            core_seconds += CALLS_PER_SENT_TASK * n_tasks * prices.call
            peak += workers.count * IDLE_WORKER_BYTES
            room = workers.count * max(SPILL_SHARE * workers.memory, self.worker_bytes)
            peak, spilled = min(peak, room), max(peak - room, 0)
        seconds = max(schedule.now, calls_in_turn * prices.call, core_seconds / workers.cores)
        spilling = spilled * STEPS_PER_SPILLED_BYTE * prices.step
        seconds, core_seconds = seconds + spilling / workers.count, core_seconds + spilling
        loading = LOADING.seconds_at(prices)
        seconds += workers.seconds_to_start + loading * max(workers.count / workers.cores, 1)
        core_seconds += workers.count * loading
        return Estimate(workers, seconds, core_seconds, peak, spilled)


class _Schedule:
    """Runs the tasks on paper. A free thread takes the ready task that Dask ranks first.

    Like Dask's schedulers, it loads no more data while some task can use what is in memory.
    """

    def __init__(self, work: Work, workers: Workers, prices: Prices) -> None:
        self.work, self.prices = work, prices
        self.now = self.held_bytes = self.peak_bytes = 0.0
        self.free_threads = dict.fromkeys(range(workers.count), workers.threads)
        self.holders: dict[Key, set[int]] = {}  # the workers that have a copy of each result
        self.running: list[tuple[float, int, Key, int]] = []  # by the time at which each ends
        self.ready: list[tuple[int, Key]] = []
        self.sources = [(work.rank[key], key) for key, needs in work.needs.items() if not needs]
        heapq.heapify(self.sources)
        self.n_awaited = {key: len(needs) for key, needs in work.needs.items()}
        self.users: dict[Key, list[Key]] = {key: [] for key in work.needs}
        for key, needs in work.needs.items():
            for each in needs:
                self.users[each].append(key)
        self.n_uses_left = {key: len(users) for key, users in self.users.items()}

    def play(self) -> None:
        while self.ready or self.sources or self.running:
            while self.free_threads and (waiting := self.ready or self.sources):
                self._start(*heapq.heappop(waiting))
            self.now, _, key, worker = heapq.heappop(self.running)
            self._finish(key, worker)

    def _start(self, rank: int, key: Key) -> None:
        costs, needs = self.work.costs, self.work.needs[key]
        largest = max(needs, key=lambda each: costs[each].result, default=None)
        near = self.holders[largest] & self.free_threads.keys() if largest is not None else None
        worker = next(iter(near or self.free_threads))
        self.free_threads[worker] -= 1
        if not self.free_threads[worker]:
            del self.free_threads[worker]

        sent_bytes = sum(costs[each].result for each in needs if worker not in self.holders[each])
        for each in needs:
            self.holders[each].add(worker)
        self.held_bytes += sent_bytes + costs[key].scratch + costs[key].result
        self.peak_bytes = max(self.peak_bytes, self.held_bytes)
        sending = sent_bytes * STEPS_PER_SENT_BYTE * self.prices.step
        end = self.now + sending + costs[key].seconds_at(self.prices)
        heapq.heappush(self.running, (end, rank, key, worker))

    def _finish(self, key: Key, worker: int) -> None:
        costs = self.work.costs
        self.free_threads[worker] = self.free_threads.get(worker, 0) + 1
        self.holders[key] = {worker}
        self.held_bytes -= costs[key].scratch
        for each in self.work.needs[key]:
            self.n_uses_left[each] -= 1
            if not self.n_uses_left[each] and each not in self.work.outputs:
                self.held_bytes -= costs[each].result * len(self.holders.pop(each))
        for user in self.users[key]:
            self.n_awaited[user] -= 1
            if not self.n_awaited[user]:
                heapq.heappush(self.ready, (self.work.rank[user], user))


def seconds_of(node: object) -> float:
    """Return the time of a node of a Dask graph on the reference machine."""
    return sum(cost.seconds for cost in declared_costs(node)) + CALLS_PER_TASK * REFERENCE.call


def declared_costs(node: object) -> Iterator[Cost]:
    """Yield the cost of one of our tasks, or of each that Dask has fused or nested in this one."""
    if isinstance(node, Task) and isinstance(cost := node.kwargs.get("cost"), Cost):
        yield cost
    elif isinstance(node, Task) and node.args:
        first = node.args[0]
        for inner in first.values() if isinstance(first, dict) else [first]:
            yield from declared_costs(inner)


def _costs(graph: Mapping[Key, Any], needs: Mapping[Key, set[Key]]) -> dict[Key, Cost]:
    """Return each task's cost, with a guess where it declares none.

    Dask's own tasks cut, join or convert arrays, so they pass their arguments' bytes on.
    """
    declared = {key: next(declared_costs(graph[key]), None) for key in needs}
    n_shares = Counter(each for key in needs if declared[key] is None for each in needs[key])
    costs: dict[Key, Cost] = {}
    for key, cost in declared.items():
        if cost is None:
            cost = Cost(result=sum(costs[each].result / n_shares[each] for each in needs[key]))
            cost = replace(cost, steps=2 * STEPS_PER_BYTE * cost.result)
        elif cost == FREE:
            cost = Cost(steps=STEPS_PER_BYTE * sum(costs[each].result for each in needs[key]))
        costs[key] = cost
    return costs
