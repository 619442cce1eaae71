"""The workloads of data loaders and checkpoints."""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import data_steps
from benchmarks.race import Race
from benchmarks.report import Row, memory_row, time_row
from benchmarks.steps import Step


def photo_rows(
    race: Race, args: Namespace, name: str, setup: Callable[..., Step], target: float
) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        data_steps.write_photos(Path(folder))
        for workers in args.workers:
            options = {"folder": folder, "count": args.photos, "workers": workers}
            label = f"{name}, {workers} worker{'s' * (workers > 1)}"
            yield time_row(label, race.run(setup, **options), target)


def photos(race: Race, args: Namespace) -> Iterator[Row]:
    return photo_rows(race, args, f"{args.photos} JPEGs", data_steps.photo_epoch, 1.1)


def table(race: Race, args: Namespace) -> Iterator[Row]:
    for columns in (32, 784):
        result = race.run(data_steps.table_epoch, rows=100_000, columns=columns)
        yield time_row(f"TensorDataset epoch, {columns} columns", result, 10.0)


def loader_memory(race: Race, args: Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        data_steps.write_photos(Path(folder))
        (epochs,) = race.measure(data_steps.loader_memory, 1, folder=folder, count=args.photos // 2)
    yield memory_row("loader memory, epoch 20 vs own 2", int(epochs["20"]), int(epochs["2"]), 0.95)


def checkpoint(race: Race, args: Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.pt"
        (written,) = race.measure(
            data_steps.write_checkpoint, 1, path=path, mebibytes=args.checkpoint_mib
        )
        result = race.run(data_steps.checkpoint_load, path=path)
    yield time_row(f"load a {args.checkpoint_mib} MiB checkpoint", result, 0.8)
    growth = result.subject.peak_memory - result.subject.memory_after_import
    yield memory_row("  peak growth vs the file's size", growth, int(written["bytes"]), 0.95)


DATA_WORKLOADS: dict[str, Callable[[Race, Namespace], Iterator[Row]]] = {
    "photos": photos,
    "table": table,
    "loader-memory": loader_memory,
    "checkpoint": checkpoint,
}
