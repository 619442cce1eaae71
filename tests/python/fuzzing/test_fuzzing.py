import subprocess
import sys

import pytest
from ops.compare import FULL

# The seeds of a short run, and the fewest targets.
FUZZERS = {"table": (20, 400), "api": (20, 1900), "checkpoints": (300, 6), "rendezvous": (40, 3)}
SABOTAGED = """
import os, oneflow
from fuzzing import __main__ as fuzzing
def fail(*args):
    {}
oneflow.sin, fail.__module__, fuzzing.SECONDS = fail, "oneflow", 0.2
fuzzing.main("api", 0, 9, "flow.sin")
"""


def printed(arguments, environment, folder):
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=environment, cwd=folder, text=True).splitlines()


@pytest.mark.parametrize("fuzzer", FUZZERS)
def test_nothing_crashes_or_hangs(child_environment, tmp_path, fuzzer):
    seeds, least = FUZZERS[fuzzer]
    arguments = ["-m", "fuzzing", fuzzer, "0", str(seeds * 50 if FULL else seeds)]
    *faults, summary = printed(arguments, child_environment, tmp_path)
    assert not faults, "\n".join(faults)
    assert int(summary.split()[1]) >= least


@pytest.mark.parametrize(
    ("body", "ending"), [("os.abort()", "ends with -6"), ("while True: pass", "hangs")]
)
def test_the_fuzzer_notices(child_environment, tmp_path, body, ending):
    fault, _ = printed(["-c", SABOTAGED.format(body)], child_environment, tmp_path)
    assert fault.startswith(f"flow.sin {ending} at seed ") and "flow.sin(" in fault
