import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


@pytest.fixture
def run_example(child_environment):
    """Runs a script of examples/ as a user does."""

    def run(name, *arguments, ranks=None):
        launch = ["-m", "oneflow.distributed.launch", "--standalone", f"--nproc_per_node={ranks}"]
        command = [sys.executable, *(launch if ranks else ()), EXAMPLES / f"{name}.py", *arguments]
        return subprocess.run(command, env=child_environment, capture_output=True, text=True)

    return run
