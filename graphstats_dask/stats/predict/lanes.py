"""How many jobs on a kernel of several panels may run at once.

Dask gives an idle worker any task that is ready, and copies a panel to it if the panel's own worker
has a queue. If all jobs were ready from the start, every worker would soon hold every panel and the
solvers of many jobs. So the jobs stand in lanes, and each waits for the one before it in its lane.
"""

from dataclasses import dataclass, field

from dask.system import CPU_COUNT

from graphstats_dask.execution.settings import setting
from graphstats_dask.execution.tasks import TaskResult

SECONDS_OF_ONE_LANE = 300


@dataclass
class Lanes:
    """The jobs so far, which take the lanes in turn."""

    count: int | None  # None lets all jobs run at once.
    jobs: list[TaskResult] = field(default_factory=list)

    @classmethod
    def for_work(cls, seconds: float, n_panels: int) -> "Lanes":
        """Return the lanes for work of so many seconds on one core.

        A lane keeps a core busy for each panel. The workers are not known yet, so work of a few
        minutes gets the lanes that fill this machine. They then grow with the square of the work,
        so that an hour of it can fill a cluster. No result depends on them.
        """
        if n_panels == 1:  # Each job is then one task, which holds nothing until it runs.
            return cls(None)
        wanted = max(int((seconds / SECONDS_OF_ONE_LANE) ** 2), CPU_COUNT // n_panels)
        return cls(max(min(wanted, 2 * setting("most-workers") // n_panels), 1))

    @property
    def ahead(self) -> TaskResult | None:
        """The job that the next one must wait for, if there is any."""
        if self.count is None or len(self.jobs) < self.count:
            return None
        return self.jobs[-self.count]
