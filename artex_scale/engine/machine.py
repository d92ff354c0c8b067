"""The cores and memory that this process may use, inside a container or a batch job too."""

import math
import os
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = (math.ceil(quota / period) for quota, period in _limits("cpu.max"))
    return min([allowed or 1, *quotas])


def memory() -> int:
    """In bytes. It ignores other programs, so that a rerun picks the same tiles and can resume."""
    limits = _limits("memory.max") + _limits("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(name: str) -> list[list[int]]:
    """The numbers in a Linux control file, for each group around this process that sets them."""
    try:
        own = Path(Path("/proc/self/cgroup").read_text().rpartition(":/")[2].strip())
    except OSError:
        return []
    files = (_CGROUP / group / name for group in (own, *own.parents))
    settings = (file.read_text().split() for file in files if file.exists())
    return [[int(word) for word in words] for words in settings if "max" not in words]
