"""Run pytest with these arguments in Windows' own Python, under Wine.

It needs `wine` and `micromamba`. Python and the dependencies are installed once, in .venv/windows.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = Path(os.environ.get("ARTEX_WINE_HOME") or ROOT / ".venv/windows")
PYTHON = HOME / "python"
WINE = {
    "WINEPREFIX": str(HOME / "prefix"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "ucrtbase=n,b",  # Wine's own C library lacks what NumPy calls
    "PYTHONPATH": f"Z:{ROOT}",
}


def install() -> None:
    if not PYTHON.exists():
        create = ["micromamba", "create", "-qy", "-p", PYTHON, "--platform", "win-64"]
        subprocess.run([*create, "-c", "conda-forge", "python=3.11"], check=True)
    platform = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11"]
    target = ["--target", PYTHON / "Lib/site-packages"]
    # Later builds of pydantic's core need a library that Wine 8 lacks.
    wanted = ["-r", ROOT / "pyproject.toml", "--extra", "label", "pydantic==2.7.0", "pytest"]
    uv = [sys.executable, "-m", "uv", "pip", "install", "-q"]
    subprocess.run([*uv, *platform, *target, *wanted], check=True)


def wine(*command: object) -> int:
    """Under Wine, Python starts only if each of its streams is a terminal or a pipe."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["wine", *command], cwd=ROOT, env=os.environ | WINE, **pipes) as process:
        for line in process.stdout:
            print(line.decode(errors="replace").rstrip(), flush=True)
    return process.returncode


if __name__ == "__main__":
    install()
    wine("winecfg", "-v", "win10")
    sys.exit(wine(PYTHON / "python.exe", "-m", "pytest", *sys.argv[1:]))
