"""Runs clang-tidy on every written C++ file, skipping those that passed with the same inputs."""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG = "clang++-19"
CLANG_TIDY = "clang-tidy-19"
EMULATED = "gen/emulated"


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def clang_flags(command: str, source: str) -> list[str]:
    """Turns a compile command into the flags with which clang parses the same code."""
    words = shlex.split(command)
    output = words.index("-o")
    del words[output : output + 2]
    start = next(i for i, word in enumerate(words) if word.startswith("-"))
    # Warnings are the compiler's job.
    flags = [w for w in words[start:] if w not in ("-c", source) and not w.startswith("-W")]
    if "-fopenmp" in flags:
        # Borrow GCC's omp.h, less the form of an attribute that clang rejects.
        include = run(words[start - 1], "-print-file-name=include").stdout.strip()
        flags += ["-idirafter", include, "-D__malloc__(...)="]
    return flags


def read_units(build: Path) -> list[Unit]:
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        # Clang cannot parse this CUDA, so kernels are read as the emulator's build has them.
        if source.is_relative_to(build / EMULATED):
            kernel = ROOT / source.relative_to(build / EMULATED).with_suffix("")
            units[kernel] = Unit(kernel, ["-xc++", *clang_flags(entry["command"], entry["file"])])
        if source.is_relative_to(build) or source.suffix == ".cu":
            continue
        # A SIMD file is listed once per instruction set. One that has vector paths is enough.
        if source not in units or "-DONEFLOW_ISA=avx2" in entry["command"]:
            units[source] = Unit(source, clang_flags(entry["command"], entry["file"]))
    return sorted(units.values(), key=lambda unit: -unit.source.stat().st_size)


@functools.cache
def file_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@functools.cache
def tool_settings(folder: Path) -> str:
    version = run(CLANG, "--version").stdout
    return version + run(CLANG_TIDY, "--dump-config", folder / "any.cpp", "--").stdout


def cache_key(unit: Unit) -> str | None:
    """Hashes all that the verdict depends on, or gives None if the includes cannot be listed."""
    listing = run(CLANG, *unit.flags, "-M", "-MT", "unit", unit.source)
    if listing.returncode != 0:
        return None
    description = shlex.join([str(unit.source), *unit.flags]).replace(str(ROOT), "")
    digest = hashlib.sha256((description + tool_settings(unit.source.parent)).encode())
    for path in shlex.split(listing.stdout.replace("\\\n", " "))[1:]:
        digest.update(file_digest(Path(path)))
    return digest.hexdigest()


def check(unit: Unit, cache: Path) -> str:
    key = cache_key(unit)
    if key and (cache / key).exists():
        return "cached"
    result = run(CLANG_TIDY, "--quiet", unit.source, "--", *unit.flags)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return "failed"
    if key:
        (cache / key).touch()
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="CMake's build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("files", type=Path, nargs="*", help="check only these source files")
    args = parser.parse_args()

    units = read_units(args.build.resolve())
    if args.files:
        wanted = {file.resolve() for file in args.files}
        units = [unit for unit in units if unit.source in wanted]
        if unknown := wanted - {unit.source for unit in units}:
            parser.error(f"not compiled by the build: {', '.join(sorted(map(str, unknown)))}")
    args.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(functools.partial(check, cache=args.cache), units))
    counts = (f"{verdicts.count(verdict)} {verdict}" for verdict in ("passed", "cached", "failed"))
    print("clang-tidy:", ", ".join(counts))
    return int("failed" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
