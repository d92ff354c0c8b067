import os
import subprocess
import sys

KERNELS = """
import numpy as np
from artex_scale.core.jit import kernel

@kernel
def inner(size):
    if size < 0:
        raise ValueError("negative")
    return np.arange(size).cumsum()

@kernel
def outer(size):
    return inner(size).max()
"""


def test_a_kernel_is_compiled_once(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def run(code):
        script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from kernels import *; {code}"
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
        return (done.stdout + done.stderr).decode().split()

    assert run("print(inner(4)[-1], len(inner.stats.cache_hits))") == ["6", "0"]
    assert run("print(outer(5), len(inner.stats.cache_hits))") == ["10", "1"]
    assert run("print(outer(6), len(outer.stats.cache_hits))") == ["15", "1"]
