"""Races OneFlow against PyTorch. A ratio is the peer's cost over the subject's: above 1 is good."""

import argparse
import subprocess
import sys
from collections.abc import Callable

from benchmarks.cuda_workloads import CUDA_WORKLOADS
from benchmarks.data_workloads import DATA_WORKLOADS
from benchmarks.distributed_workloads import DISTRIBUTED_WORKLOADS
from benchmarks.global_workloads import GLOBAL_WORKLOADS
from benchmarks.graph_workloads import GRAPH_WORKLOADS
from benchmarks.library_workloads import LIBRARY_WORKLOADS
from benchmarks.op_steps import LAYOUTS, OPS
from benchmarks.peaks import Peaks, measure_peaks
from benchmarks.race import Race, WorkerError
from benchmarks.report import describe_framework, describe_machine, heading
from benchmarks.scaling import CASES
from benchmarks.workloads import WORKLOADS

FRAMEWORKS = ("oneflow", "torch")
RIVALS = ["eager", "compile", "onnx"]
TABLES = (
    WORKLOADS,
    LIBRARY_WORKLOADS,
    DATA_WORKLOADS,
    DISTRIBUTED_WORKLOADS,
    GLOBAL_WORKLOADS,
    CUDA_WORKLOADS,
)


def at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"expected at least {minimum}, got {text}")
        return int(text)

    return integer


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/dev bench",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    names = [name for table in (*TABLES, GRAPH_WORKLOADS) for name in table]
    add("--workloads", nargs="+", choices=names, default=names, help="what to run")
    add("--batch-sizes", nargs="+", type=at_least(1), default=[16, 8, 4, 2, 1], help="of ResNet-50")
    add("--rivals", nargs="+", choices=RIVALS, default=RIVALS, help="of the GPT and of inference")
    add("--ops", nargs="+", choices=OPS, default=list(OPS), metavar="OP", help="to race")
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS, help="of their first operand")
    add(
        "--scale",
        nargs="+",
        choices=CASES,
        default=list(CASES),
        help="what to make ten times as large",
    )
    add("--tokens", type=at_least(1), default=32, help="that GPT-2 generates")
    add("--workers", nargs="+", type=at_least(0), default=[1, 4, 8], help="of a loader")
    add("--photos", type=at_least(2), default=1024, help="JPEGs in a loader's epoch")
    add("--checkpoint-mib", type=at_least(4), default=1024, help="the size of the checkpoint")
    add("--width", type=at_least(64), default=1024, help="of the layers in parallel graphs")
    add("--rounds", type=at_least(1), default=2, help="pairs of fresh processes for each row")
    add("--steps", type=at_least(1), default=7, help="timed steps for each side in a round")
    add("--warmup", type=at_least(0), default=3, help="untimed steps before them")
    add("--subject", choices=FRAMEWORKS, default="oneflow", help="the framework under test")
    add("--peer", choices=FRAMEWORKS, default="torch", help="the framework it races")
    add("--profile", action="store_true", help="print the profile of a model's step under its row")
    return parser.parse_args(argv)


def find_peaks(threads: int) -> Peaks | None:
    try:
        peaks = measure_peaks(threads)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"The machine's peaks are unknown: {error}")
        return None
    print(peaks)
    return peaks


def main(argv: list[str] | None = None) -> None:
    args = parse_arguments(argv)
    race = Race(args.subject, args.peer, args.steps, args.warmup, args.rounds)
    with_target = (args.subject, args.peer) == FRAMEWORKS
    print(describe_machine())
    threads = {}
    for name in dict.fromkeys((args.subject, args.peer)):
        description, threads[name] = describe_framework(name)
        print(description)
    peaks = find_peaks(threads[args.subject]) if threads[args.subject] else None
    print(f"Medians of {args.rounds} x {args.steps} steps, after {args.warmup} to warm up.")
    tables = [(each, args.subject, args.peer) for each in TABLES]
    if args.subject == "oneflow":
        tables.append((GRAPH_WORKLOADS, "nn.Graph", "peer"))
    elif not GRAPH_WORKLOADS.keys().isdisjoint(args.workloads):
        print("\nThe graph workloads are left out: they need --subject oneflow.")
    try:
        for workloads, subject, peer in tables:
            chosen = [workloads[name] for name in args.workloads if name in workloads]
            if chosen:
                print(f"\n{heading(subject, peer, with_target)}", flush=True)
            for workload in chosen:
                for row in workload(race, args):
                    print(row.format(with_target), flush=True)
                    if row.flops:
                        print(row.describe_share(peaks), flush=True)
                    if args.profile and row.profile:
                        print(f"\n{row.profile}", flush=True)
    except WorkerError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
