"""The Slurm script on a real Slurm of one node."""

import os
import re
import subprocess
import sys

import pytest

from deploy.checks.tools import (
    DEPLOY,
    assert_maps_are_those_of_threads,
    output_of,
    run,
    wait_until,
)

CONFIGURATION = """
ClusterName=artex
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=localhost Default=YES
"""


@pytest.fixture(scope="module")
def slurm(start, tmp_path_factory):
    """The environment in which Slurm's commands find the cluster."""
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    output_of("mungekey", f"--keyfile={folder}/munge.key")
    start(
        "munged",
        "--foreground",
        "--force",  # pytest's folder is private, and munged wants its socket open to all users
        f"--socket={folder}/munge.socket",
        *(f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")),
    )
    wait_until((folder / "munge.socket").exists)
    start("slurmctld", "-D", env=environment)
    start("slurmd", "-D", env=environment)
    wait_until(lambda: run("sinfo", "-ho", "%T", env=environment).stdout.strip() == "idle")
    return environment


def test_the_node_runs_a_job(slurm):
    assert output_of("srun", "hostname", env=slurm).strip() == "localhost"


def test_a_cancelled_job_is_replaced_and_the_maps_are_the_same(slurm, job):
    def logs():
        return "".join(path.read_text() for path in job.parent.glob("slurm-logs/*"))

    options = ["--interface=lo", "--jobs=1", "--cores=2", "--memory=3GiB"]
    with subprocess.Popen(
        [sys.executable, DEPLOY / "slurm/run.py", job, *options], env=slurm
    ) as running:
        wait_until(lambda: "Registered to:" in logs())
        output_of("scancel", "--name=artex", env=slurm)

    assert running.returncode == 0
    assert_maps_are_those_of_threads(job.parent)
    assert len(re.findall(r"Registered to: +tls://127\.0\.0\.1", logs())) == 2
    assert not list(job.parent.glob(".dask-jobqueue*"))
    wait_until(lambda: not output_of("squeue", "--noheader", env=slurm))
