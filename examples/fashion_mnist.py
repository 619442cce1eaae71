"""Trains a small residual network on Fashion-MNIST and reports its test accuracy.

Under `python -m oneflow.distributed.launch`, the ranks share each epoch.
"""

import argparse
import gzip
import math
import struct
import sys
import time
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import oneflow as flow
from oneflow import distributed as dist
from oneflow import nn
from oneflow.utils.data import DataLoader, DistributedSampler, TensorDataset

try:
    from tqdm import tqdm
except ImportError:  # Then there is no progress bar.
    tqdm = None

DEBIAN_DATA = Path("/usr/share/datasets/fashion-mnist")
CLASSES = 10
SIDE = 28
PIXEL_MEAN, PIXEL_STD = 73.0, 90.0
# A run can be resumed only with the same values of these.
SETTINGS = ("epochs", "batch_size", "lr", "seed")


class DataError(Exception):
    """The data set or the checkpoint is missing or damaged."""


def read_idx(folder: Path, name: str, rank: int) -> NDArray[np.uint8]:
    """Reads an IDX file of unsigned bytes, gzipped or plain."""
    path = next((p for p in (folder / f"{name}.gz", folder / name) if p.exists()), None)
    if path is None:
        raise DataError(
            f"{folder} holds neither {name}.gz nor {name}. Run `sudo apt-get install "
            "dataset-fashion-mnist`, or point --data at a folder with the four IDX files."
        )
    try:
        content = path.read_bytes()
        if path.suffix == ".gz":
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from error

    header_size = 4 + 4 * rank
    if len(content) < header_size or content[:4] != bytes([0, 0, 8, rank]):
        raise DataError(f"{path} is not an IDX file of {rank}-dimensional bytes")
    shape = struct.unpack(f">{rank}I", content[4:header_size])
    expected, found = math.prod(shape), len(content) - header_size
    if expected == 0:
        raise DataError(f"{path} is empty")
    if found != expected:
        raise DataError(f"{path} should hold {expected} values, but holds {found}")
    return np.frombuffer(content, np.uint8, offset=header_size).reshape(shape)


def load_split(folder: Path, split: str) -> TensorDataset:
    images = read_idx(folder, f"{split}-images-idx3-ubyte", 3)
    labels = read_idx(folder, f"{split}-labels-idx1-ubyte", 1)
    where = f"the {split} files in {folder}"
    if images.shape[1:] != (SIDE, SIDE):
        raise DataError(f"{where} should hold {SIDE}x{SIDE} images, not {images.shape[1:]}")
    if len(images) != len(labels):
        raise DataError(f"{where} hold {len(images)} images but {len(labels)} labels")
    if labels.max() >= CLASSES:
        raise DataError(f"{where} hold the label {labels.max()}; the last class is {CLASSES - 1}")
    pixels = (flow.from_numpy(images.astype(np.float32)) - PIXEL_MEAN) / PIXEL_STD
    return TensorDataset(pixels.unsqueeze(1), flow.from_numpy(labels.astype(np.int64)))


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride=stride, padding=size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv_norm(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            conv_norm(outputs, outputs, 3),
        )
        same_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same_shape else conv_norm(inputs, outputs, 1, stride)

    def forward(self, x: flow.Tensor) -> flow.Tensor:
        return flow.relu(self.body(x) + self.shortcut(x))


def make_model() -> nn.Module:
    return nn.Sequential(
        conv_norm(1, 16, 3),
        nn.ReLU(inplace=True),
        ResidualBlock(16, 16, stride=1),
        ResidualBlock(16, 32, stride=2),
        ResidualBlock(32, 64, stride=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, CLASSES),
    )


def rate_factor(progress: float) -> float:
    """Rises to 1 over the first fifth of training, then falls to 0."""
    return min(progress / 0.2, (1 - progress) / 0.8)


def evaluate(model: nn.Module, data: TensorDataset) -> float:
    model.eval()
    correct = 0
    with flow.no_grad():
        for images, labels in DataLoader(data, batch_size=256):
            correct += int((model(images).argmax(dim=1) == labels).sum().item())
    return correct / len(data)


@dataclass
class Progress:
    epoch: int = 0
    step: int = 0
    total_loss: float = 0.0


def save(
    parts: dict[str, Any], loader: DataLoader[Any], progress: Progress, args: argparse.Namespace
) -> None:
    """Writes all that decides the rest of the run. A kill at any moment leaves a whole file."""
    if args.resume is None:
        return
    ranks: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(ranks, {"loader": loader.state_dict(), "random": flow.get_rng_state()})
    if dist.get_rank() > 0:
        return
    state = {name: part.state_dict() for name, part in parts.items()}
    settings = {name: getattr(args, name) for name in SETTINGS}
    state.update(progress=asdict(progress), ranks=ranks, settings=settings)
    try:
        flow.save(state, args.resume)
    except OSError as error:
        raise DataError(f"cannot save: {error}") from error


def read_checkpoint(path: Path | None) -> Any:
    """Only the first rank reads it, so machines need no shared disk."""
    state = [None]
    if dist.get_rank() == 0 and path is not None and path.exists():
        try:
            state[0] = flow.load(path)
        except (OSError, ValueError) as error:
            raise DataError(error) from error
    dist.broadcast_object_list(state, src=0)
    return state[0]


def resume(parts: dict[str, Any], loader: DataLoader[Any], args: argparse.Namespace) -> Progress:
    state = read_checkpoint(args.resume)
    if state is None:
        save(parts, loader, Progress(), args)  # A path that cannot be written fails now.
        return Progress()
    try:
        for name in SETTINGS:
            if (value := state["settings"][name]) != getattr(args, name):
                raise DataError(
                    f"{args.resume} is of a run with --{name.replace('_', '-')} {value}"
                )
        if len(state["ranks"]) != dist.get_world_size():
            raise DataError(f"{args.resume} is of a run on {len(state['ranks'])} ranks")
        for name, part in parts.items():
            part.load_state_dict(state[name])
        own = state["ranks"][dist.get_rank()]
        loader.load_state_dict(own["loader"])
        flow.set_rng_state(own["random"])
        progress = Progress(**state["progress"])
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        raise DataError(f"{args.resume} is not a checkpoint of this example: {error!r}") from error
    if dist.get_rank() == 0:
        print(f"resuming after {progress.epoch} epochs and {progress.step} steps", flush=True)
    return progress


def train(train_data: TensorDataset, test_data: TensorDataset, args: argparse.Namespace) -> None:
    flow.manual_seed(args.seed)
    model = make_model()
    parallel = nn.parallel.DistributedDataParallel(model)
    reports = dist.get_rank() == 0
    criterion = nn.CrossEntropyLoss()
    optimizer = flow.optim.AdamW(model.parameters(), lr=args.lr, weight_decay=0.05)
    sampler = DistributedSampler(train_data, seed=args.seed)
    loader: DataLoader[tuple[flow.Tensor, ...]] = DataLoader(
        train_data, batch_size=args.batch_size, sampler=sampler
    )
    steps = args.epochs * len(loader)
    scheduler = flow.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: rate_factor((step + 0.5) / steps)
    )

    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    progress = resume(parts, loader, args)

    start = time.perf_counter()
    for epoch in range(progress.epoch, args.epochs):
        model.train()
        sampler.set_epoch(epoch)
        title = f"epoch {epoch + 1}/{args.epochs}"
        bar: Any = None
        if tqdm and reports:
            interval = 0.1 if sys.stderr.isatty() else 5
            bar = tqdm(loader, title, initial=progress.step, leave=False, mininterval=interval)
        for images, labels in bar or loader:
            optimizer.zero_grad()
            loss = criterion(parallel(images), labels)
            loss.backward()
            optimizer.step()
            scheduler.step()
            progress.step += 1
            progress.total_loss += loss.item()
            if bar:
                bar.set_postfix(loss=f"{progress.total_loss / progress.step:.3f}", refresh=False)
            if progress.step % args.save_every == 0:
                save(parts, loader, progress, args)
        if reports:
            accuracy = evaluate(model, test_data)
            print(
                f"{title}: loss {progress.total_loss / len(loader):.3f}, "
                f"test accuracy {accuracy:.2%}, {time.perf_counter() - start:.0f} s so far",
                flush=True,
            )
        progress = Progress(epoch + 1)
        save(parts, loader, progress, args)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=DEBIAN_DATA, help="folder of the IDX files")
    parser.add_argument("--epochs", type=int, default=3, help="passes over the training set")
    parser.add_argument("--batch-size", type=int, default=64, help="images in a rank's step")
    parser.add_argument("--lr", type=float, default=0.01, help="peak learning rate")
    parser.add_argument("--seed", type=int, default=0, help="seeds the weights and the shuffling")
    parser.add_argument(
        "--resume",
        type=Path,
        nargs="?",
        const=Path("fashion_mnist.pt"),
        metavar="FILE",
        help="keep a checkpoint in FILE, or %(const)s, and go on from it if it exists",
    )
    parser.add_argument("--save-every", type=int, default=100, help="steps between checkpoints")
    args = parser.parse_args()
    if args.resume is not None and args.resume.suffix == ".safetensors":
        parser.error("--resume must be a file such as run.pt: safetensors holds only tensors")
    for name in ("epochs", "batch_size", "lr", "save_every"):
        if not 0 < getattr(args, name) < math.inf:
            parser.error(f"--{name.replace('_', '-')} must be positive, got {getattr(args, name)}")
    if not 0 <= args.seed < 2**63:
        parser.error(f"--seed must be from 0 to 2**63 - 1, got {args.seed}")
    return args


def main() -> None:
    args = parse_arguments()
    try:
        train_data, test_data = load_split(args.data, "train"), load_split(args.data, "t10k")
        train(train_data, test_data, args)
    except DataError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
