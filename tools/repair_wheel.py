"""Makes a wheel self-contained: adds the libraries that it links, and their licences."""

import argparse
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

LIMIT = 50_000_000
# The `cuda` extra supplies these.
NVIDIA = ("libcublas*", "libcudnn*", "libcufft*", "libnvrtc*", "libnvJitLink*")
# Their code is compiled in, so the wheel has no file of theirs.
HEADER_PACKAGES = ("libhwy-dev", "libkissfft-dev", "libdlpack-dev")


def repaired(wheel: Path, folder: Path) -> Path:
    excluded = [f"--exclude={pattern}" for pattern in NVIDIA]
    command = ["auditwheel", "repair", *excluded, "--wheel-dir", str(folder), str(wheel)]
    subprocess.run(command, check=True)
    return next(folder.glob("*.whl"))


def package_of(library: str) -> str:
    """The Debian package of a copied library, whose name auditwheel has given a hash."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library)
    found = subprocess.run(["dpkg-query", "-S", f"*/{name}"], capture_output=True, text=True)
    if found.returncode != 0:
        sys.exit(f"error: no Debian package has {name}, so its licence is unknown")
    # A cross-compiler's copy has a longer name.
    return min((line.partition(":")[0] for line in found.stdout.splitlines()), key=len)


def add_licences(tree: Path) -> None:
    packages = {package_of(each.name) for each in (tree / "oneflow.libs").iterdir()}
    folder = next(tree.glob("*.dist-info")) / "licenses" / "bundled"
    folder.mkdir(parents=True)
    for package in sorted(packages.union(HEADER_PACKAGES)):
        text = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / f"{package}.txt").write_text(text)
        # Debian gives the common licences by reference.
        for common in Path("/usr/share/common-licenses").iterdir():
            if str(common) in text:
                (folder / f"{common.name}.txt").write_text(common.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="as pip built it")
    parser.add_argument("folder", type=Path, help="where the result goes")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        wheel, tree = repaired(args.wheel, Path(scratch)), Path(scratch, "tree")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(tree)
        add_licences(tree)
        pack = [sys.executable, "-m", "wheel", "pack", "--dest-dir", str(args.folder), str(tree)]
        subprocess.run(pack, check=True, stdout=subprocess.DEVNULL)
    result = args.folder / wheel.name
    size = result.stat().st_size
    if size >= LIMIT:
        sys.exit(f"error: {result} has {size / 1e6:.1f} MB, but must stay under {LIMIT / 1e6:.0f}")
    print(f"{result.name}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
