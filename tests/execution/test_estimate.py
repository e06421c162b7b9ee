"""Schedules small enough to play through by hand."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphstats_dask.execution.arrays import lazy_array
from graphstats_dask.execution.cost import REFERENCE, Cost
from graphstats_dask.execution.estimate import IDLE_WORKER_BYTES, LOADING, Work
from graphstats_dask.execution.machine import Workers, cgroup_limits
from graphstats_dask.execution.tasks import DaskRunner

GB = 1e9
WORKER = IDLE_WORKER_BYTES + LOADING.result


def taking(seconds, scratch=0.0, result=0.0):
    return Cost(steps=seconds / REFERENCE.step, scratch=scratch * GB, result=result * GB)


def lazy(runner, *results):
    return lazy_array(runner, results, [(1,) * len(results)], float, "results")


def seconds_on(work, workers):
    return work.on(workers).seconds - LOADING.seconds


@pytest.fixture
def fan():
    """A set-up of 100 s gives 4 GB, which eight batches of 50 s use, each with 1 GB of its own."""
    runner = DaskRunner()
    kernel = runner.add(np.ones, 1, cost=taking(100, result=4))
    runner.add(np.zeros, 1, cost=taking(1e6, result=1e6))  # Nothing needs this one.
    null = runner.batches(max, kernel, count=80, size=10, each=taking(5), once=taking(0, scratch=1))
    return Work.of(lazy(runner, null))


@pytest.mark.parametrize(("threads", "seconds", "peak"), [(1, 500, 5), (3, 250, 7), (64, 150, 12)])
def test_threads_wait_for_the_set_up_and_share_its_result(fan, threads, seconds, peak):
    estimate = fan.on(Workers(threads=threads))
    assert estimate.core_seconds == pytest.approx(500 + LOADING.seconds, abs=0.01)
    assert seconds_on(fan, Workers(threads=threads)) == pytest.approx(seconds)
    assert estimate.peak_bytes == pytest.approx(peak * GB + LOADING.result)


def test_each_worker_needs_a_copy_and_spills_what_it_cannot_hold(fan):
    assert fan.worker_bytes == 5 * GB + WORKER
    roomy = fan.on(Workers(count=4, are_processes=True))
    assert (roomy.peak_bytes, roomy.spilled_bytes) == (4 * (5 * GB + WORKER), 0)

    runner = DaskRunner()
    blocks = [runner.add(np.ones, n, cost=taking(1, result=1)) for n in range(20)]
    median = runner.add(max, [runner.add(np.sum, block) for block in blocks])
    work = Work.of(lazy(runner, *(runner.add(np.divide, block, median) for block in blocks)))
    tight = work.on(Workers(count=2, memory=5 * GB, are_processes=True))
    assert tight.peak_bytes == pytest.approx(2 * 0.7 * 5 * GB)
    assert tight.peak_bytes + tight.spilled_bytes >= 20 * GB
    assert work.worker_bytes == GB + WORKER


def test_a_result_is_freed_after_its_last_use():
    runner = DaskRunner()
    chunks = [runner.add(np.ones, n, cost=taking(1, result=1)) for n in range(20)]
    work = Work.of(lazy(runner, runner.add(sum, [runner.add(np.sum, each) for each in chunks])))
    assert work.on(Workers()).peak_bytes == GB + LOADING.result


def test_a_chunk_is_used_by_every_analysis_before_the_next_is_read():
    runner = DaskRunner()
    chunks = [runner.add(np.ones, n, cost=taking(1, result=1)) for n in range(20)]
    analyses = [
        runner.add(max, [runner.add(function, chunk, cost=taking(1)) for chunk in chunks])
        for function in (np.sum, np.prod)
    ]
    work = Work.of(lazy(runner, *analyses))
    assert work.on(Workers()).peak_bytes == pytest.approx(GB + LOADING.result)


def test_joining_chunks_with_dask_itself_takes_their_bytes_again():
    runner = DaskRunner()
    parts = [runner.add(np.ones, n, cost=taking(1, result=1)) for n in range(3)]
    assert Work.of(lazy(runner, *parts).rechunk(-1)).worker_bytes == 6 * GB + WORKER
    assert Work.of(da.ones(5)).total.seconds < 0.01


def test_threads_take_turns_at_python_and_processes_do_not():
    runner = DaskRunner()
    work = Work.of(lazy(runner, runner.batches(max, count=8, size=1, each=Cost(calls=5e7))))
    assert seconds_on(work, Workers(threads=8)) == pytest.approx(800, rel=1e-3)
    assert seconds_on(work, Workers(count=8, are_processes=True)) == pytest.approx(100, rel=1e-3)
    on_two_cores = Workers(count=8, are_processes=True, cores=2)
    assert seconds_on(work, on_two_cores) == pytest.approx(400 + 3 * LOADING.seconds, rel=1e-3)


def test_a_procedure_costs_the_same_as_one_task_and_as_many():
    def procedure(run, n):
        first = run.add(np.ones, n, cost=taking(3, scratch=1, result=2))
        return run.batches(max, first, count=5, size=2, each=taking(2, result=0.1))

    for small in (True, False):
        runner = DaskRunner()
        work = Work.of(lazy(runner, runner.steps(procedure, 1, small=small)))
        assert work.total.seconds == pytest.approx(13, abs=0.01)
        assert [work.costs[key].result for key in work.outputs] == [pytest.approx(0.5 * GB)]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 99), st.sets(st.integers(0, 20))), min_size=1, max_size=20)
)
def test_any_schedule_keeps_within_grahams_bounds(tasks):
    runner, results, ends = DaskRunner(), [], []
    for number, (seconds, earlier) in enumerate(tasks):
        needs = [each for each in earlier if each < number]
        results.append(runner.add(max, number, [results[i] for i in needs], cost=taking(seconds)))
        ends.append(seconds + max((ends[i] for i in needs), default=0))
    in_all, longest_chain = sum(seconds for seconds, _ in tasks), max(ends)
    found = seconds_on(Work.of(lazy(runner, *results)), Workers(threads=3))
    assert max(in_all / 3, longest_chain) - 1e-6 <= found <= in_all / 3 + longest_chain


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "4096", "job/step/memory.max": "max"}),
        ("0::/../elsewhere", {"memory.max": "4096", "memory.low": "1"}),
        ("3:cpu:/\n2:memory:/job", {"memory/job/memory.limit_in_bytes": "4096\n"}),
    ],
)
def test_the_limit_of_a_container_or_a_job_is_found(tmp_path, membership, files):
    assert list(cgroup_limits(tmp_path)) == []
    in_place = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (in_place | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert set(cgroup_limits(tmp_path)) == {4096}
