"""The launcher's command line."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

import oneflow

_RENDEZVOUS_PORT = 29400


def _integer(least: int, most: int = 65535) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"expected {least} to {most}, got '{text}'")
        return int(text)

    return convert


def _machines(text: str) -> int:
    least, _, most = text.partition(":")
    if most and most != least:
        raise argparse.ArgumentTypeError("the number of machines is fixed, and cannot be a range")
    return _integer(1)(least)


def _processes(text: str) -> int:
    if text not in ("auto", "cpu", "gpu"):
        return _integer(1)(text)
    gpus = 0 if text == "cpu" else oneflow.cuda.device_count()
    if text == "gpu" and not gpus:
        raise argparse.ArgumentTypeError(f"there is no GPU: {oneflow.cuda.unavailable_reason()}")
    return gpus or oneflow.get_num_threads()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m oneflow.distributed.launch",
        description="Starts this machine's ranks of a job. Options take - as well as _.",
    )

    def option(name: str, help: str, *others: str, **settings: Any) -> None:
        spellings = [each for one in (name, *others) for each in (one, one.replace("_", "-"))]
        parser.add_argument(*dict.fromkeys(spellings), help=help, **settings)

    flag: dict[str, Any] = {"action": "store_true"}
    option("--nnodes", "the number of machines (1)", type=_machines, default=1)
    option("--node_rank", "this machine's number (0)", type=_integer(0))
    option("--nproc_per_node", "a number, gpu, cpu or auto (1)", type=_processes, default=1)
    option("--master_addr", "the address of machine 0 (127.0.0.1)", default="127.0.0.1")
    option("--master_port", "its port; 0 picks one (29500)", type=_integer(0), default=29500)
    option("--standalone", "one machine, on a free port", **flag)
    option("--rdzv_endpoint", "HOST[:PORT] of machine 0; machines then need no --node_rank")
    option("--rdzv_backend", "has no effect", choices=["static", "c10d"])
    option("--rdzv_id", "a name that all machines must share", default="none")
    option(
        "--max_restarts",
        "how often to start again after a failure (0)",
        type=_integer(0),
        default=0,
    )
    option("--module", "run the script as python -m does", "-m", **flag)
    option("--no_python", "run the script as a program", **flag)
    option("--redirect_stdout_and_stderr", "write LOGDIR/local_rank_N/stdout and stderr", **flag)
    option("--logdir", "where those files go (log)", "--log_dir", default="log")
    option("--use_env", "has no effect: ranks always read the environment", **flag)
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """``node_rank`` is None if the machines are to number themselves."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.module and options.no_python:
        parser.error("--module and --no_python exclude each other")
    if not (options.module or options.no_python or os.path.exists(options.script)):
        parser.error(f"there is no script '{options.script}'")
    if options.rdzv_endpoint:
        try:
            url = urlsplit(f"//{options.rdzv_endpoint}")
            options.master_addr = url.hostname or "127.0.0.1"
            options.master_port = _RENDEZVOUS_PORT if url.port is None else url.port
        except ValueError as error:
            parser.error(f"--rdzv_endpoint must be HOST[:PORT]: {error}")
    if options.node_rank is None and (options.nnodes == 1 or not options.rdzv_endpoint):
        options.node_rank = 0
    if (options.node_rank or 0) >= options.nnodes:
        parser.error(f"--node_rank must be below --nnodes, which is {options.nnodes}")
    if options.standalone:
        options.master_port = 0
    if options.nnodes == 1:
        options.master_addr = "127.0.0.1"
    elif options.master_port == 0:
        parser.error("several machines need a fixed port, and cannot be --standalone")
    return options
