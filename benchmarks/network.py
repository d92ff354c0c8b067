"""Hosts on a private network, with an S3 server and a Dask scheduler, all on one Linux machine.

It needs `unshare`, `nsenter` and `taskset` from util-linux, `ip` from iproute2, and SeaweedFS's
`weed`. The calling process must be in a network namespace of its own: see `enter_namespace`.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import distributed
import yaml

from artex_scale.storage.files import filesystem
from tests.support.cluster import ROOT, wait_until
from tests.support.relay import relay
from tests.support.s3 import wait_for_port

HUB = "10.77.0.1"
SCHEDULER = f"tcp://{HUB}:8786"
_S3_PORT, _RELAY_PORT = 8333, 9000
_DASK = sys.executable, "-m", "dask"
_NO_DASHBOARD = "--no-dashboard", "--dashboard-address=127.0.0.1:0"


def enter_namespace() -> None:
    """Run this program again with no network but loopback, unless that is how it runs."""
    if os.environ.get("ARTEX_ISOLATED") != str(os.getpid()):
        os.environ["ARTEX_ISOLATED"] = str(os.getpid())
        as_root = ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", "--net", *as_root, sys.executable, *sys.orig_argv[1:]])


def _ip(*commands: str, inside: int | None = None) -> None:
    enter = ["nsenter", f"--target={inside}", "--net"] if inside else []
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Network:
    """The hub, which is this process's namespace, and a host for each worker."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._stack, self._hosts = folder, stack, 1
        self._requests = folder / "requests.log"
        _ip(
            "link set lo up",
            "link add hub type bridge",
            f"address add {HUB}/24 dev hub",
            "link set hub up",
        )
        self._start_s3()
        scheduler = self._start("scheduler", *_DASK, "scheduler", f"--host={HUB}", *_NO_DASHBOARD)
        wait_for_port(8786, scheduler, HUB)
        self._client = stack.enter_context(distributed.Client(SCHEDULER, set_as_default=False))

    def _start(self, name: str, *command: object, **variables: str) -> subprocess.Popen:
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)), env=os.environ | variables, stdout=log, stderr=log
            )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def _start_s3(self) -> None:
        """This process then reaches the server directly, with dummy keys."""
        keys = {"accessKey": "dummy", "secretKey": "dummy"}
        identity = {"name": "dummy", "credentials": [keys], "actions": ["Admin"]}
        (config := self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (data := self._folder / "s3").mkdir()
        server = self._start(
            "s3",
            *("weed", "server", f"-dir={data}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=4096", "-volume.max=100"),
            *("-s3", f"-s3.port={_S3_PORT}", f"-s3.config={config}", "-s3.port.iceberg=0"),
            *(f"-{part}.localSocket={self._folder}/{part}.sock" for part in ("s3", "filer")),
        )
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            AWS_ACCESS_KEY_ID="dummy",
            AWS_SECRET_ACCESS_KEY="dummy",
            AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{_S3_PORT}",
            CPL_AWS_EC2_API_ROOT_URL=f"http://127.0.0.1:{_S3_PORT}",
        )
        wait_for_port(_S3_PORT, server)

    def bucket(self, name: str) -> str:
        files, _ = filesystem(url := f"s3://{name}")

        def is_made() -> bool:
            with suppress(OSError):  # the server listens before it is ready
                files.mkdir(name)
            return files.exists(name)

        wait_until(is_made)
        return url

    @property
    def far_s3(self) -> dict[str, str]:
        """The variables by which any host reaches the server, while there is a `delay`."""
        url = f"http://{HUB}:{_RELAY_PORT}"
        return {"AWS_ENDPOINT_URL": url, "CPL_AWS_EC2_API_ROOT_URL": url}

    @contextmanager
    def delay(self, seconds: float) -> Iterator[None]:
        with (
            self._requests.open("a") as log,
            relay(_RELAY_PORT, _S3_PORT, host=HUB, delay=seconds, log=log),
        ):
            yield

    def requests(self) -> list[str]:
        """The method and path of every delayed request so far."""
        return self._requests.read_text().splitlines()

    def add_worker(self, core: int, threads: int) -> subprocess.Popen:
        """A worker on one core, with the settings of `deploy/dask.yaml` but for TLS.

        In place of the folder with the scenes, the model and the server's data, it sees an empty
        one of its own, which is its working folder and TMPDIR.
        """
        self._hosts += 1
        number, home = self._hosts, self._folder
        deployed = yaml.safe_load((ROOT / "deploy/dask.yaml").read_text())["distributed"]
        tuning = {key: str(value) for key, value in deployed["nanny"]["pre-spawn-environ"].items()}
        prepare = (
            'mount -t tmpfs tmpfs "$TMPDIR" && cd "$TMPDIR" && '
            'until ip -brief address | grep -q 10.77; do sleep 0.05; done && exec "$@"'
        )
        worker = self._start(
            f"worker-{number}",
            *("taskset", "-c", core, "unshare", "--net", "--mount", "sh", "-c", prepare, "sh"),
            *(*_DASK, "worker", SCHEDULER, "--no-nanny", f"--nthreads={threads}", *_NO_DASHBOARD),
            *(f"--host=10.77.0.{number}", f"--memory-limit={threads}GiB"),
            **(tuning | self.far_s3 | {"TMPDIR": str(home), "PYTHONPATH": str(ROOT)}),
        )
        own = Path("/proc/self/ns/net").readlink()
        wait_until(lambda: Path(f"/proc/{worker.pid}/ns/net").readlink() != own)
        _ip(
            f"link add host{number} type veth peer name eth0 netns {worker.pid}",
            f"link set host{number} master hub up",
        )
        address = f"address add 10.77.0.{number}/24 dev eth0"
        _ip("link set lo up", "link set eth0 up", address, inside=worker.pid)
        wait_until(lambda: any(f".{number}:" in each for each in self._client.nthreads()))
        return worker
