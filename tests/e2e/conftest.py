import os

import pytest
from harness import Trainhost

os.environ.update(OMP_NUM_THREADS="1", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
os.umask(0o022)  # the host refuses plugins in a folder that anyone can write to


@pytest.fixture
def trainhost(tmp_path):
    runner = Trainhost(tmp_path)
    yield runner
    runner.close()
