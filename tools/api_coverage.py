"""Prints docs/coverage.md, which compares OneFlow's names with PyTorch's and the public project's.

tools/dev python tools/api_coverage.py > docs/coverage.md
"""

import inspect
import pkgutil
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

NAMESPACES = [
    "",
    *"Tensor nn nn.functional nn.init nn.utils linalg fft special optim optim.lr_scheduler".split(),
    *"distributions autograd func utils.data amp hub".split(),
]
LEFT_OUT = {
    "`one_embedding`": r"one_embedding\.",
    "the OFRecord, COCO and `nn.image` readers": r"nn\.(OFRecord|COCO|image\.|CoinFlip|CropMirror)",
    "quantisation": r"nn\.(Qat|\w*Quantization|\w*Observer)",
    "RDMA: its functions only say that it is off": r"env\.\w*rdma",
    "loading repositories through `hub`": r"hub\.(help|list|load)$",
}


def find(name: str) -> Any:
    """The object of a dotted name, or None."""
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return None


def listing(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in names), 100, break_long_words=False)


def documented(namespace: Any) -> Iterator[str]:
    """What PyTorch has there and explains; the rest is its own machinery."""
    for name in dir(namespace):
        value = None if name.startswith("_") else getattr(namespace, name, None)
        origin = getattr(value, "__module__", None) or "torch"
        if not isinstance(value, ModuleType) and str(origin).startswith("torch"):
            if (callable(value) or inspect.isdatadescriptor(value)) and value.__doc__:
                yield name


def parameters(value: Any) -> dict[str, inspect.Parameter] | None:
    try:
        return dict(inspect.signature(value).parameters)
    except (TypeError, ValueError):
        return None


def differences(ours: Any, theirs: Any) -> Iterator[str]:
    own, wanted = parameters(ours), parameters(theirs)
    if not own or not wanted or any(each.kind is each.VAR_KEYWORD for each in own.values()):
        return
    for position, (name, expected) in enumerate(wanted.items()):
        if name.startswith("_") or expected.kind in (expected.VAR_KEYWORD, expected.VAR_POSITIONAL):
            continue
        plain = isinstance(expected.default, int | float | str)
        if name not in own and not (position == 0 and name == "self"):
            yield f"no `{name}`"
        elif plain and own[name].default != expected.default:
            yield f"`{name}={own[name].default!r}`, not `{expected.default!r}`"


def public_project() -> tuple[list[str], dict[str, list[str]]]:
    """Its names, and by reason those that are left out or missing."""
    lines = Path(__file__).with_name("api_names.txt").read_text().splitlines()
    names = [line.removeprefix("oneflow.") for line in lines if not line.startswith("#")]
    absent: dict[str, list[str]] = {}
    for name in names:
        reason = next((why for why, pattern in LEFT_OUT.items() if re.match(pattern, name)), None)
        if reason or find(f"oneflow.{name}") is None:
            absent.setdefault(reason or "missing", []).append(name)
    return names, absent


def page() -> Iterator[str]:
    yield "# API coverage"
    yield (
        "`tools/api_coverage.py` writes this page. It compares names and signatures;\n"
        "[Differences from PyTorch](differences.md) has the behaviour that differs."
    )
    names, absent = public_project()
    present = len(names) - sum(map(len, absent.values()))
    yield "## The public OneFlow project"
    yield f"OneFlow has {present} of the {len(names)} names in its reference. It leaves out:"
    yield "\n".join(f"- {why} ({len(own)} names)" for why, own in sorted(absent.items()))

    yield f"## PyTorch {torch.__version__.partition('+')[0]}"
    rows = ["| namespace | documented names | in OneFlow |", "| --- | --- | --- |"]
    lacking, differing = [], []
    for namespace in NAMESPACES:
        theirs, ours = (
            find(f"{package}.{namespace}".rstrip(".")) for package in ("torch", "oneflow")
        )
        wanted, title = list(documented(theirs)), f"torch.{namespace}".rstrip(".")
        missing = [name for name in wanted if not hasattr(ours, name)]
        rows.append(f"| `{title}` | {len(wanted)} | {len(wanted) - len(missing)} |")
        if missing:
            lacking += [f"### Not in `{title.replace('torch', 'oneflow')}`", listing(missing)]
        for name in (name for name in wanted if name not in missing):
            if found := list(differences(getattr(ours, name), getattr(theirs, name))):
                differing.append(f"| `{f'{namespace}.{name}'.lstrip('.')}` | {'; '.join(found)} |")
    yield "\n".join(rows)
    yield "### Signatures that differ"
    yield "This covers what both write in Python. The op table tests the arguments of compiled ops."
    yield "\n".join(["| name | in OneFlow |", "| --- | --- |", *differing])
    yield from lacking


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(*page(), sep="\n\n")
