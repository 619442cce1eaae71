"""Whether a step's time and memory grow in proportion to the batch, the depth and the length."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import ModuleType

from benchmarks import steps
from benchmarks.graph_steps import memory_of_steps
from benchmarks.race import Race
from benchmarks.report import Row, memory_row, time_row
from benchmarks.steps import Figures, Step, Task

FACTOR = 10
TARGET = 0.8

# Each makes a task at some multiple of its smallest size.
CASES: dict[str, Callable[[ModuleType, int], Task]] = {
    "resnet50-batch": lambda lib, times: steps.resnet50_task(lib, 2 * times),
    "gpt-batch": lambda lib, times: steps.gpt_task(lib, batch=8 * times),
    "gpt-depth": lambda lib, times: steps.gpt_task(lib, layers=4 * times),
    "gpt-length": lambda lib, times: steps.gpt_task(lib, length=128 * times),
    # The allocator does not count the small tensors of a smaller batch.
    "lstm-length": lambda lib, times: steps.lstm_task(lib, length=64 * times, batch=128),
}


def step_at(framework: ModuleType, case: str, times: int, graph: bool) -> Step:
    return steps.training(framework, CASES[case](framework, times), graph)


def memory_at(framework: ModuleType, case: str, times: int, graph: bool) -> Callable[[], Figures]:
    return memory_of_steps(framework, CASES[case](framework, times), graph)


def scaling(race: Race, args: Namespace) -> Iterator[Row]:
    """The peer's column holds what the small size would cost if it grew in proportion."""
    if race.subject != "oneflow":
        return
    for case in args.scale:
        for graph in (False, True):
            large, small = ({"case": case, "times": n, "graph": graph} for n in (FACTOR, 1))
            result = race.profiled().run_variants(step_at, large, small)
            # Attention's arithmetic grows with the square of the length. Its memory should not.
            growth = max(FACTOR, result.subject.work["flops"] / result.peer.work["flops"])
            grown = replace(result.peer, seconds=[growth * each for each in result.peer.seconds])
            label = f"{case} x{FACTOR}, {'graph' if graph else 'eager'}: time"
            yield time_row(label, replace(result, peer=grown), TARGET)
            if round(growth) > FACTOR:
                yield Row(f"  its arithmetic grows {growth:.1f}x", "", "", [])
            held, base = (int(race.measure(memory_at, 1, **o)[0]["bytes"]) for o in (large, small))
            yield memory_row("  memory", held, FACTOR * base, TARGET)
