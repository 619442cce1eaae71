"""Packs a build, with its tests and benchmarks, for a GPU machine that has no network."""

import argparse
import importlib.util
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAME = "oneflow-gpu-bundle"
LIMIT = 50 << 20
SOURCES = (
    "python/oneflow/**/*.py",
    "benchmarks/*.py",
    "benchmarks/*.c",
    "tests/python/conftest.py",
    "tests/python/ops/**/*.py",
    "tests/python/cuda/*.py",
    "tools/opgen/*.py",
    "oneflow/ops/*.schema",
    "pyproject.toml",
    "LICENSE",
)
# All are pure Python.
PYTEST_PACKAGES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
# Every system has its own of these, and NVIDIA's come from their wheels.
LEFT_OUT = re.compile(r"lib(c|m|dl|rt|pthread|z|lzma|gcc_s|stdc\+\+|oneflow|cu\w+|nv\w+)\.so")


def system_libraries(binary: Path) -> Iterator[tuple[str, Path]]:
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    for name, path in re.findall(r"(\S+) => (/\S+)", listing):
        if not LEFT_OUT.match(name):
            yield f"lib/{name}", Path(path).resolve()


def package_files(name: str) -> Iterator[tuple[str, Path]]:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        sys.exit(f"error: the package {name} is not installed")
    origin = Path(spec.origin)
    top = origin.parent if spec.submodule_search_locations else origin
    for path in sorted(top.rglob("*.py")) if top.is_dir() else [top]:
        yield f"site/{path.relative_to(top.parent)}", path


def contents(build: Path) -> dict[str, Path]:
    files = {str(p.relative_to(ROOT)): p for pattern in SOURCES for p in sorted(ROOT.glob(pattern))}
    files["run.py"] = Path(__file__).with_name("run.py")
    extension = max(build.glob("_C.*.so"), key=lambda path: path.stat().st_mtime)
    for binary in (build / "liboneflow.so", build / "liboneflow_cuda.so", extension):
        files[f"python/oneflow/{binary.name}"] = binary
    files.update(system_libraries(build / "liboneflow.so"))
    for name in PYTEST_PACKAGES:
        files.update(package_files(name))
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="CMake's build folder")
    parser.add_argument("archive", type=Path, help="the .tar.gz to write")
    args = parser.parse_args()
    args.archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(args.archive, "w:gz", compresslevel=4) as archive:
        for name, path in contents(args.build).items():
            archive.add(path, f"{NAME}/{name}")
    size = args.archive.stat().st_size
    if size >= LIMIT:
        sys.exit(f"error: the bundle has {size >> 20} MiB, but must stay under {LIMIT >> 20}")
    print(f"{args.archive}: {size / 2**20:.1f} MiB. Unpack it, and run: python3 {NAME}/run.py")


if __name__ == "__main__":
    main()
