"""Run the demo, the tests or the linters in .venv, which is set up first if need be.

python dev.py demo [DIR]
python dev.py test [pytest's options]
python dev.py lint
python dev.py oldest    (the demo, with every dependency at its lower bound)
python dev.py windows   (tests/windows.py; on Linux under Wine, which needs wine and micromamba)
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOLS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
OLDEST = ".venv/oldest"

#: What each job installs, and the commands that it runs.
JOBS = {
    "demo": (".", [["artex", "demo"]]),
    "test": (".[dev]", [["pytest", "--numprocesses=auto", "--dist=loadfile"]]),
    "lint": (
        ".[dev]",
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    ),
    "oldest": (
        ".[dev]",
        [
            ["uv", "venv", "--quiet", "--clear", "--python", sys.executable, OLDEST],
            ["uv", "pip", "install", "-qp", OLDEST, "--resolution=lowest-direct", ".", "pytest>=8"],
            [
                "uv",
                "run",
                "--no-project",
                "-p",
                OLDEST,
                "pytest",
                "--noconftest",
                "tests/oldest.py",
            ],
        ],
    ),
    "windows": (
        ".[dev]",
        [["pytest", "--noconftest", "tests/windows.py"]]
        if os.name == "nt"
        else [["python", "scripts/under_wine.py", "--noconftest", "tests/windows.py"]],
    ),
}


def run(tool, *arguments):
    if status := subprocess.call([TOOLS / tool, *arguments], cwd=ROOT):
        sys.exit(status)


def install(requirement):
    stamp, wanted = TOOLS.parent / f"installed{requirement}", (ROOT / "pyproject.toml").read_bytes()
    if not TOOLS.exists():
        venv.create(TOOLS.parent, with_pip=True)
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing into {TOOLS.parent}. This happens once.", file=sys.stderr)
        run("python", "-m", "pip", "install", "--quiet", "--editable", requirement)
        stamp.write_bytes(wanted)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    requirement, commands = JOBS[sys.argv[1]]
    install(requirement)
    for command in commands:
        run(*command, *sys.argv[2:])
