import getpass
import os
import re
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=32 RealMemory=64000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


@pytest.fixture
def slurm(lab):
    """A node that claims room for the jobs of deploy/slurm, and a function that lists its jobs."""
    host = socket.gethostname().partition(".")[0]
    assert socket.gethostbyname(host).startswith("127."), "Slurm would listen beyond loopback"
    with tempfile.TemporaryDirectory() as name:  # A socket's path must be short.
        home, ports = Path(name), (lab.port(), lab.port())
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))
        (home / "slurm.conf").write_text(
            CONFIGURATION.format(host=host, ports=ports, user=getpass.getuser(), home=home)
        )
        (settings := lab.folder / "settings").mkdir()
        shutil.copy(lab.root / "deploy/slurm/jobqueue.yaml", settings)
        (settings / "loopback.yaml").write_text(
            "jobqueue: {slurm: {scheduler-options: {host: 127.0.0.1}, "
            "worker-extra-args: [--host, 127.0.0.1]}}"
        )
        lab.env |= {
            "SLURM_CONF": str(home / "slurm.conf"),
            "DASK_CONFIG": str(settings),
            "DASK_GRAPHSTATS__MOST_JOBS": "2",
        }
        munge = lab.start(
            f"munged -F --force --key-file {home}/key --socket {home}/munge.socket "
            f"--pid-file {home}/munge.pid --seed-file {home}/seed"
        )
        lab.until((home / "munge.socket").exists, munge)
        controller = lab.start("slurmctld -D")
        lab.until(lambda: lab.listening(controller), controller)
        node = lab.start("slurmd -D")
        lab.until(lambda: lab.run("sinfo -h -o %T").strip() == "idle", node)
        assert {ip for ip, _ in lab.listening(controller) | lab.listening(node)} == {"127.0.0.1"}

        def jobs(options=""):
            return lab.run(f"squeue -h -o %j {options}").split()

        yield jobs
        lab.run("scancel --partition main --signal KILL --full")
        lab.until(lambda: not jobs())
        lab.close()


def test_the_deployment_files_drive_slurm_to_the_results_of_threads(lab, slurm, expected):
    script = lab.root / "deploy/slurm/graphstats.sbatch"
    lab.run(f"sbatch --output driver.log {script} test s.zarr {lab.analysis} --out r.zarr")
    lab.until(lambda: not slurm())
    assert (lab.folder / "r.zarr").exists(), (lab.folder / "driver.log").read_text()
    lab.check(expected)
    logs = "".join(log.read_text() for log in lab.folder.glob("graphstats-logs/*"))
    assert re.search(r"Registered to: +tls://127.0.0.1", logs)
    assert not list(lab.folder.glob(".dask-jobqueue*")), "a private key was left behind"


RETIREMENT = """
import time
from distributed import get_client
from graphstats_dask.cli.cluster import chosen
from graphstats_dask.cli.options import RunOptions

with chosen(RunOptions(cluster="slurm")) as cluster:
    cluster.start()
    seen = set()
    while len(seen) < 2:
        seen |= set(get_client().nthreads())
        time.sleep(0.1)
"""


def test_a_worker_that_retires_is_replaced(lab, slurm):
    (lab.folder / "retirement.py").write_text(RETIREMENT)
    lab.run(
        "python retirement.py",
        DASK_JOBQUEUE__SLURM__WORKER_EXTRA_ARGS=str(
            ["--host=127.0.0.1", "--lifetime=5s", "--lifetime-stagger=0s"]
        ),
        DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT="1s",
    )
    lab.until(lambda: not slurm())
    logs = "".join(log.read_text() for log in lab.folder.glob("graphstats-logs/*"))
    assert "worker-lifetime-reached" in logs


def test_a_dry_run_submits_nothing_and_a_refused_job_is_explained(lab, slurm):
    line = f"graphstats test s.zarr {lab.analysis} --cluster slurm"
    assert "on 16 cores" in lab.run(f"{line} --dry-run")
    said = lab.run(line, 1, DASK_JOBQUEUE__SLURM__QUEUE="nowhere")
    assert "invalid partition" in said.lower()
    assert "Traceback" not in said
    assert not slurm("--states all")
    assert not list(lab.folder.glob(".dask-jobqueue*")), "a private key was left behind"
