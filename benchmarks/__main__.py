"""Races OneFlow against PyTorch. A ratio is the peer's cost over the subject's: above 1 is good."""

import argparse
import sys
from collections.abc import Callable

from benchmarks.cuda_workloads import CUDA_WORKLOADS
from benchmarks.data_workloads import DATA_WORKLOADS
from benchmarks.distributed_workloads import DISTRIBUTED_WORKLOADS
from benchmarks.global_workloads import GLOBAL_WORKLOADS
from benchmarks.graph_workloads import GRAPH_WORKLOADS
from benchmarks.race import Race, WorkerError
from benchmarks.report import describe_framework, describe_machine, heading
from benchmarks.workloads import WORKLOADS

FRAMEWORKS = ("oneflow", "torch")
TABLES = (WORKLOADS, DATA_WORKLOADS, DISTRIBUTED_WORKLOADS, GLOBAL_WORKLOADS, CUDA_WORKLOADS)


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
    add("--photos", type=at_least(2), default=1024, help="JPEGs in a loader's epoch")
    add("--checkpoint-mib", type=at_least(4), default=1024, help="the size of the checkpoint")
    add("--width", type=at_least(64), default=1024, help="of the layers in parallel graphs")
    add("--rounds", type=at_least(1), default=2, help="pairs of fresh processes for each row")
    add("--steps", type=at_least(1), default=7, help="timed steps for each side in a round")
    add("--warmup", type=at_least(0), default=3, help="untimed steps before them")
    add("--subject", choices=FRAMEWORKS, default="oneflow", help="the framework under test")
    add("--peer", choices=FRAMEWORKS, default="torch", help="the framework it races")
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_arguments(argv)
    race = Race(args.subject, args.peer, args.steps, args.warmup, args.rounds)
    with_target = (args.subject, args.peer) == FRAMEWORKS
    print(describe_machine())
    for name in dict.fromkeys((args.subject, args.peer)):
        print(describe_framework(name))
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
    except WorkerError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
