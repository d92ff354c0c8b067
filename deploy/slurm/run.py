"""Run a pipeline file on Slurm workers, over TLS with keys that last as long as the run.

The environment, the scenes and the output folder must be at the same paths on every node.
"""

import argparse
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client

from artex_scale.cli import artex


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", type=Path)
    parser.add_argument("--interface", required=True, help="the nodes' private network, as ib0")
    parser.add_argument("--jobs", type=int, default=4, help="worker jobs to keep running")
    parser.add_argument("--cores", type=int, default=8, help="for each job")
    parser.add_argument("--memory", default="12GiB", help="for each job")
    parser.add_argument("--walltime", default="02:00:00", help="for each job")
    parser.add_argument("--partition")
    parser.add_argument("--account")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.pipeline.resolve().parent
    with (
        SLURMCluster(
            job_name="artex",
            queue=arguments.partition,
            account=arguments.account,
            cores=arguments.cores,
            processes=1,  # the kernels release the GIL, so one process uses every core
            memory=arguments.memory,
            walltime=arguments.walltime,
            log_directory=str(folder / "slurm-logs"),
            interface=arguments.interface,
            security=True,
            shared_temp_directory=str(folder),  # for the keys, which you alone can read
            scheduler_options={"dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
        ) as cluster,
        Client(cluster),
    ):
        # Unlike `scale`, this replaces jobs that reach their walltime.
        cluster.adapt(minimum_jobs=arguments.jobs, maximum_jobs=arguments.jobs)
        artex(["run", str(arguments.pipeline)])


if __name__ == "__main__":
    main()
