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


def test_a_kernel_compiles_against_a_cached_one_and_is_then_loaded_alone(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def run(code):
        script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from kernels import *; {code}"
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
        return (done.stdout + done.stderr).decode().split()

    assert run("print(inner(4)[-1], len(inner.stats.cache_hits))") == ["6", "0"]
    assert run("print(outer(5), len(inner.stats.cache_hits))") == ["10", "1"]
    last = run("print(outer(6), len(inner.signatures), 'scipy.linalg' in sys.modules); outer(-1)")
    assert last[:3] + last[-2:] == ["15", "0", "False", "ValueError:", "negative"]
