"""Runs a script with OneFlow in PyTorch's place, or prints the shell commands that put it there."""

from __future__ import annotations

import argparse
import os
import runpy
import shlex
import sys

from oneflow import mock_torch
from oneflow.mock_torch._importer import SITE


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m oneflow.mock_torch", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    run = commands.add_parser("run", help="run a script, and the processes that it starts")
    enable = commands.add_parser("enable", help="the default; use as eval $(...)")
    disable = commands.add_parser("disable", help="undo that; use as eval $(...)")
    for each in (parser, run, enable, disable):
        flag = {"action": "store_true", "default": argparse.SUPPRESS}
        each.add_argument("--lazy", **flag, help="give placeholders for missing names")  # type: ignore[arg-type]
        each.add_argument("--verbose", **flag, help="print the names that OneFlow lacks")  # type: ignore[arg-type]
    run.add_argument("-m", dest="module", action="store_true", help="the script is a module")
    run.add_argument("script")
    run.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser


def _variables(args: argparse.Namespace) -> dict[str, str]:
    on = args.command != "disable"
    paths = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    paths = [SITE] * on + [each for each in paths if each != SITE]
    variables = {"PYTHONPATH": os.pathsep.join(paths)}
    for name in ("lazy", "verbose"):
        if not on or name in args:
            variables[f"ONEFLOW_MOCK_TORCH_{name.upper()}"] = str(int(on))
    return variables


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    if args.command != "run":
        print("export", *(f"{name}={shlex.quote(each)}" for name, each in _variables(args).items()))
        return
    if not args.module and not os.path.exists(args.script):
        parser.error(f"there is no file {args.script}")
    os.environ.update(_variables(args))
    sys.argv = [args.script, *args.arguments]
    sys.path[0] = os.getcwd() if args.module else os.path.dirname(os.path.realpath(args.script))
    mock_torch.enable()
    if args.module:
        runpy.run_module(args.script, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(args.script, run_name="__main__")


if __name__ == "__main__":
    main()
