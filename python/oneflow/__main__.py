"""``python -m oneflow doctor`` describes this installation, as a bug report should."""

import argparse
import importlib.metadata
import os
import platform
from collections.abc import Iterator

import oneflow as flow

_SETTINGS = ("ONEFLOW_", "OMP_", "CUDA_VISIBLE_DEVICES")
_SECRET = "ONEFLOW_JOB_TOKEN"


def _installed(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _findings() -> Iterator[tuple[str, str]]:
    yield "OneFlow", f"{flow.__version__}, in {os.path.dirname(flow.__file__)}"
    yield "Python", f"{platform.python_version()}, on {platform.platform()}"
    for package in ("numpy", "safetensors"):
        yield package, _installed(package)
    yield "instruction set", flow.backends.cpu.get_cpu_capability()
    yield (
        "threads",
        f"{flow.get_num_threads()}; this process may use {len(os.sched_getaffinity(0))} cores",
    )
    if flow.cuda.is_available():
        for index in range(flow.cuda.device_count()):
            major, minor = flow.cuda.get_device_capability(index)
            yield f"cuda:{index}", f"{flow.cuda.get_device_name(index)}, sm_{major}{minor}"
    else:
        yield "CUDA", f"not available: {flow.cuda.unavailable_reason()}"
    for name, value in sorted(os.environ.items()):
        if name.startswith(_SETTINGS):
            yield name, "set" if name == _SECRET else value


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m oneflow")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="print versions, threads, and the state of CUDA")
    parser.parse_args()
    for name, value in _findings():
        print(f"{name}: {value}", flush=True)


if __name__ == "__main__":
    main()
