import os
from pathlib import Path

import pytest
from hypothesis import settings

# No test may look for cloud credentials outside this machine.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", CPL_AWS_AUTODETECT_EC2="NO")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="folder of public data; see docs/benchmarks.md")


@pytest.fixture(scope="session")
def data(request):
    folder = request.config.getoption("--data")
    if folder is None or not folder.is_dir():
        pytest.skip("needs the public data: pass --data=FOLDER")
    return folder.resolve()
