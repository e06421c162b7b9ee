"""Workers as jobs in a batch queue, through dask-jobqueue and its configuration."""

import logging
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from os.path import expandvars
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Adaptive, Security, SpecCluster, Status

from graphstats_dask.cli.terminal import print_err
from graphstats_dask.errors import InputError
from graphstats_dask.execution.machine import Workers, as_bytes
from graphstats_dask.execution.settings import setting

# Shares of the wall time. Workers leave at different moments, so that each can hand its data over.
LIFETIME, STAGGER = 0.85, 0.05
LOOPBACK = "127.0.0.1:0"


class Queue:
    """The jobs that ``jobqueue.<system>`` in Dask's configuration describes."""

    def __init__(self, system: str) -> None:
        interrupt = signal.getsignal(signal.SIGINT)
        try:
            import cryptography  # noqa: F401
            import dask_jobqueue
        except ImportError as error:
            raise InputError(
                f"--cluster needs more packages ({error}): pip install dask-jobqueue cryptography"
            ) from error
        if signal.getsignal(signal.SIGINT) is not interrupt:  # That import takes Ctrl-C over.
            signal.signal(signal.SIGINT, interrupt)
        self.system = system
        self.cluster_class = getattr(dask_jobqueue, f"{system.upper()}Cluster")
        if not (self.setting("cores") and self.setting("memory")):
            raise InputError(
                f"--cluster {system} needs the size of a job: set cores and memory under "
                f"jobqueue.{system} in ~/.config/dask/jobqueue.yaml."
            )
        self.workers = Workers(
            count=setting("most-jobs"),
            threads=self.setting("cores"),
            memory=as_bytes(f"jobqueue.{system}.memory", self.setting("memory")),
            are_processes=True,
        )
        self.walltime = seconds(str(self.setting("walltime")), system)

    def setting(self, name: str) -> Any:
        return dask.config.get(f"jobqueue.{self.system}.{name}", None)

    @contextmanager
    def security(self) -> Iterator[Security]:
        """Yield the configured certificates, or else a key whose files last for this run alone.

        Whoever can talk to a scheduler can run code as its owner, so there is always TLS.
        dask-jobqueue would write the files too, but leaves their removal to garbage collection.
        """
        if dask.config.get("distributed.comm.tls.ca-file"):
            yield Security()
            return
        shared = Path(expandvars(self.setting("shared-temp-directory") or ".")).expanduser()
        with TemporaryDirectory(prefix=".dask-jobqueue.", dir=shared.absolute()) as folder:
            security = Security.temporary()
            for name in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
                file = Path(folder, name)
                file.write_text(getattr(security, name))
                setattr(security, name, str(file))
            yield security

    def options(self) -> dict[str, Any]:
        """Return the keywords of the cluster."""
        worker = [
            *("--lifetime", f"{LIFETIME * self.walltime:.0f}s"),
            *("--lifetime-stagger", f"{STAGGER * self.walltime:.0f}s"),
            *("--dashboard-address", LOOPBACK),
        ]
        scheduler = dask.config.merge(
            {"dashboard_address": LOOPBACK}, self.setting("scheduler-options") or {}
        )
        return {
            "processes": 1,  # Dask cannot tell when a job of several workers has ended.
            "worker_extra_args": [*worker, *(self.setting("worker-extra-args") or ())],
            "scheduler_options": scheduler,
            "silence_logs": logging.CRITICAL,
        }

    @contextmanager
    def started(self) -> Iterator[SpecCluster]:
        class Job(self.cluster_class.job_cls):  # type: ignore[name-defined]
            async def close(self) -> None:
                await super().close()
                self.status = Status.closed  # Dask asserts this, and dask-jobqueue omits it.

        with (
            self.security() as security,
            self.cluster_class(job_cls=Job, security=security, **self.options()) as cluster,
        ):
            try:  # Adaptive would only log that the queue refuses a job, and wait for ever.
                cluster.sync(_submit_one, cluster)
            except (OSError, RuntimeError) as error:
                cause = " ".join(str(error).rpartition("stderr:")[2].split())
                raise InputError(
                    f"Could not submit a job to {self.system}: {cause}. Check that this machine "
                    f"can submit jobs, and jobqueue.{self.system} in Dask's configuration."
                ) from error
            print_err(f"Submitted a job to {self.system}. The work starts when it does.")
            cluster.adapt(_Replacing, minimum_jobs=1, maximum_jobs=setting("most-jobs"))
            yield cluster


async def _submit_one(cluster: Any) -> None:
    cluster.scale(jobs=1)
    await cluster


class _Replacing(Adaptive):
    """Dask submits jobs only when its target changes. This also replaces those that have ended."""

    async def adapt(self) -> None:
        await super().adapt()
        if self.cluster and self.cluster.plan - self.cluster.requested:
            await self.cluster


def seconds(walltime: str, system: str) -> int:
    """Return the seconds of a wall time, as that system reads it.

    >>> seconds("1-12", "slurm"), seconds("01:30", "slurm"), seconds("01:30", "lsf")
    (129600, 90, 5400)
    """
    if system == "lsf":
        pattern, example = r"()(\d+(?::\d+)?)", "hours and minutes, like '04:00'"
    else:
        pattern, example = r"(?:(\d+)-)?(\d+(?::\d+){0,2})", "like '04:00:00'"
    if not (match := re.fullmatch(pattern, walltime)):
        raise InputError(f"jobqueue.{system}.walltime must be {example}; got {walltime!r}.")
    days, parts = match[1], [int(part) for part in match[2].split(":")]
    # Complete the parts to end in seconds.
    if days:
        parts += [0] * (3 - len(parts))
    elif system == "lsf" or (system == "slurm" and len(parts) == 1):
        parts.append(0)
    within_day = sum(part * 60**place for place, part in enumerate(reversed(parts)))
    return 86_400 * int(days or 0) + within_day
