"""Checks and races OneFlow on this machine's GPU, in under nine minutes.

Each stage runs in its own process with a time limit, and writes a log. One that fails does not stop
the others.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
PYTHON = sys.executable
PYTEST = (PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short")
# For a stage that is out of time to report: pytest explains its failures only as it ends.
GRACE_SECONDS = 3
SANITIZED_TRAINING = "tests/python/cuda/test_cuda_training.py::test_training_matches_the_cpu"
# cuDNN's description of the device, with which it can make plans on a machine that has none.
DUMP = """
import ctypes, os, sys, oneflow as flow
print(flow.cuda.get_device_properties())
text = ctypes.create_string_buffer(1 << 20)
plugin = ctypes.CDLL(os.environ["ONEFLOW_CUDA_PLUGIN"])
assert 0 < plugin.oneflow_cuda_describe_device(0, text, ctypes.c_int64(len(text))) < len(text)
open(sys.argv[1], "wb").write(text.value)
"""


@dataclass(frozen=True)
class Stage:
    seconds: int
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)


def stages(out: Path, emulated: str | None) -> dict[str, Stage]:
    """The limits add up to 520 seconds."""
    table = [*PYTEST, "tests/python/ops/test_op_table.py", "-k"]
    tests = [*PYTEST, "tests/python/cuda"]
    checked = [*PYTEST, "tests/python/cuda/test_kernels.py"]
    race = [PYTHON, "-m", "benchmarks", "--workloads", "cuda-resnet50", "--rounds", "1"]
    dump = [PYTHON, "-c", DUMP, str(out / "device.json")]
    uncached = {"ONEFLOW_CUDA_CACHE": "off"}
    if emulated:
        # A sample of each stage. The emulator's guard pages stand in for the sanitizer.
        brief = ["--peer", "oneflow", "--batch-sizes", "1", "--steps", "1", "--warmup", "0"]
        return {
            "table": Stage(150, [*table, "cuda and glu"]),
            "tests": Stage(70, [*tests, "-k", "test_gradients_cross_devices"]),
            "sanitizer": Stage(130, [*PYTEST, SANITIZED_TRAINING], uncached),
            "device": Stage(20, dump),
            "race": Stage(150, [*race, *brief], {"ONEFLOW_EMULATOR_STUB": "1"}),
        }
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    sanitizer = shutil.which("compute-sanitizer") or str(home / "bin" / "compute-sanitizer")
    sanitize = [sanitizer, "--error-exitcode", "9", "--report-api-errors", "no"]
    return {
        "table": Stage(150, [*table, "cuda"], {"ONEFLOW_TEST_CUDA_REFERENCE": "torch"}),
        "tests": Stage(70, tests),
        "sanitizer": Stage(130, [*sanitize, *checked, SANITIZED_TRAINING], uncached),
        "device": Stage(20, dump),
        "race": Stage(150, [*race, "--batch-sizes", "16", "8", "4", "2", "1"]),
    }


def environment(emulated: str | None) -> dict[str, str]:
    variables = dict(os.environ, PYTHONUNBUFFERED="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    for name, folders in (("PYTHONPATH", ("python", "site")), ("LD_LIBRARY_PATH", ("lib",))):
        paths = [*(str(BUNDLE / folder) for folder in folders), variables.get(name)]
        variables[name] = os.pathsep.join(filter(None, paths))
    # Naming the plugin also makes tests fail, instead of being skipped, if it finds no GPU.
    variables["ONEFLOW_CUDA_PLUGIN"] = emulated or str(BUNDLE / "python/oneflow/liboneflow_cuda.so")
    return variables


def run(stage: Stage, variables: dict[str, str], log: Path) -> str:
    with log.open("w") as output:
        try:
            process = subprocess.Popen(
                stage.command,
                cwd=BUNDLE,
                env=variables | stage.variables,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            return f"FAILED to start: {error}"
        try:
            status = process.wait(stage.seconds)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT)
                process.wait(GRACE_SECONDS)
            return "FAILED: out of time"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if status == 0 and "needs a GPU" in log.read_text(errors="replace"):
        return "FAILED: no GPU"
    return "passed" if status == 0 else f"FAILED with status {status}"


def main() -> int:
    names = list(stages(Path(), None))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-results"), help="where logs go")
    parser.add_argument("--stages", nargs="+", choices=names, default=names, help="what to run")
    parser.add_argument("--emulated", metavar="PLUGIN", help="rehearse on the emulated device")
    args = parser.parse_args()
    # A shell's background job ignores SIGINT, and the stages would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    out = args.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    emulated = args.emulated and os.path.abspath(args.emulated)
    verdicts = []
    for name in args.stages:
        start, log = time.monotonic(), out / f"{name}.log"
        verdict = run(stages(out, emulated)[name], environment(emulated), log)
        print(*log.read_text(errors="replace").splitlines()[-15:], sep="\n")
        verdicts.append(f"{name}: {verdict} ({time.monotonic() - start:.0f} s)")
        print(verdicts[-1], end="\n\n", flush=True)
    summary = "".join(f"{verdict}\n" for verdict in verdicts)
    (out / "summary.txt").write_text(summary)
    print(summary, end="")
    return int("FAILED" in summary)


if __name__ == "__main__":
    sys.exit(main())
