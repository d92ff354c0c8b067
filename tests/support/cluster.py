"""A Dask scheduler and its workers as processes of their own, on loopback."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.s3 import free_port, wait_for_port

ROOT = Path(__file__).parents[2]
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """Every process has an empty working folder of its own. `tls` is a folder of certificates."""

    def __init__(self, folder, *, workers=2, tls=None, threads=1):
        self.folder, self.threads, self.processes = Path(folder), threads, []
        self._tls = []
        if tls:
            files = {"ca-file": "ca.crt", "cert": "tls.crt", "key": "tls.key"}
            self._tls = [f"--tls-{option}={tls / name}" for option, name in files.items()]
        port, protocol = free_port(), "tls" if tls else "tcp"
        self.address = f"{protocol}://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", f"--port={port}", f"--protocol={protocol}")
        self.workers = []
        for _ in range(workers):
            self.add_worker()
        wait_for_port(port, self.scheduler)

    def add_worker(self, *options):
        threads = f"--nthreads={self.threads}"
        self.workers.append(self._start("worker", self.address, "--no-nanny", threads, *options))
        return self.workers[-1]

    def _start(self, *arguments):
        home = self.folder / f"{arguments[0]}-{len(self.processes)}"
        home.mkdir(parents=True)
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *_LOOPBACK, *self._tls],
                cwd=home,
                env=os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(home)},
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def logs(self):
        return "".join(path.read_text() for path in self.folder.glob("*/log"))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.kill()
            process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "what the test waits for never happened"
        time.sleep(0.02)
