"""Generates C++ headers, Python bindings and the type stub from op schemas."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from cpp_bindings import render_all_ops, render_bindings
from cpp_header import render_header
from forms import all_forms, require_distinct_names
from schema import Family, SchemaError, read_family
from stub import render_stub

STUB_TEMPLATE = Path(__file__).resolve().parents[2] / "oneflow" / "bindings" / "module.pyi.in"


def render(families: Sequence[Family]) -> dict[str, str]:
    require_distinct_names(families)
    files = {
        "oneflow/bindings/all_ops.cpp": render_all_ops(families),
        "_C.pyi": render_stub(STUB_TEMPLATE.read_text(encoding="utf-8"), all_forms(families)),
    }
    for family in families:
        files[f"oneflow/ops/{family.name}.api.h"] = render_header(family)
        files[f"oneflow/bindings/{family.name}_ops.cpp"] = render_bindings(family)
    return files


def write_if_changed(path: Path, text: str) -> None:
    """An untouched file keeps its time, so that nothing is rebuilt for it."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="opgen", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder to write to")
    parser.add_argument("schemas", type=Path, nargs="+")
    arguments = parser.parse_args()
    try:
        files = render([read_family(path) for path in sorted(arguments.schemas)])
        for name, text in files.items():
            write_if_changed(arguments.out / name, text)
    except (SchemaError, OSError) as error:
        sys.exit(f"opgen: {error}")


if __name__ == "__main__":
    main()
