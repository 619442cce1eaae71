import subprocess
import sys
from pathlib import Path

import pytest
from ops.compare import FULL

FOLDER = Path(__file__).parent
SABOTAGED = """
import os, fuzz_calls, oneflow
def fail(*args):
    {}
oneflow.sin, fuzz_calls.SECONDS = fail, 0.2
fuzz_calls.main(0, 9, "flow.sin")
"""


def printed(arguments, environment, folder):
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=environment, cwd=folder, text=True).splitlines()


def test_no_odd_call_crashes_or_hangs(child_environment, tmp_path):
    arguments = [FOLDER / "fuzz_calls.py", "0", "1000" if FULL else "20"]
    *faults, summary = printed(arguments, child_environment, tmp_path)
    assert not faults, "\n".join(faults)
    assert int(summary.split()[1]) > 2000


@pytest.mark.parametrize(
    ("body", "ending"), [("os.abort()", "ends with -6"), ("while True: pass", "hangs")]
)
def test_the_fuzzer_notices(child_environment, tmp_path, body, ending):
    fault, _ = printed(["-c", SABOTAGED.format(body)], child_environment, tmp_path)
    assert fault.startswith(f"flow.sin {ending} at seed ") and "flow.sin(" in fault
