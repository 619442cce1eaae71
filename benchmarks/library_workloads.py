"""The workloads of torchvision, transformers and timm."""

from argparse import Namespace
from collections.abc import Callable, Iterator

from benchmarks import library_steps
from benchmarks.data_workloads import photo_rows
from benchmarks.race import Race
from benchmarks.report import Row, time_row


def _training(race: Race, label: str, model: str) -> Iterator[Row]:
    result = race.profiled().run(library_steps.vision_training, model=model, batch=8)
    yield time_row(f"{label} step, batch 8", result, 2.0)


def mobilenet(race: Race, args: Namespace) -> Iterator[Row]:
    return _training(race, "MobileNetV3-large", "mobilenet_v3_large")


def efficientnet(race: Race, args: Namespace) -> Iterator[Row]:
    return _training(race, "EfficientNet-B0", "efficientnet_b0")


def generate(race: Race, args: Namespace) -> Iterator[Row]:
    result = race.profiled().run(library_steps.generate, tokens=args.tokens)
    yield time_row(f"GPT-2 generate, {args.tokens} tokens", result, 1.15)


def swin_loader(race: Race, args: Namespace) -> Iterator[Row]:
    return photo_rows(race, args, "Swin pipeline", library_steps.swin_epoch, 1.15)


LIBRARY_WORKLOADS: dict[str, Callable[[Race, Namespace], Iterator[Row]]] = {
    "mobilenet": mobilenet,
    "efficientnet": efficientnet,
    "generate": generate,
    "swin-loader": swin_loader,
}
