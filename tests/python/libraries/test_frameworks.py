import subprocess
import sys
from pathlib import Path

import pytest

NAMES = ["oneflow", "torch", "onnxruntime", "tensorboard"]


@pytest.mark.parametrize("order", [NAMES, NAMES[::-1]], ids=["first", "last"])
def test_other_frameworks_work_beside_oneflow(child_environment, tmp_path, order):
    command = [sys.executable, Path(__file__).with_name("frameworks.py"), *order]
    done = subprocess.run(command, env=child_environment, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
