"""Loading data and checkpoints. Each function sets up in a worker, as those of `steps` do."""

import ctypes
import multiprocessing
import random
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.steps import Figures, Step

SIDE = 224
BATCH = 32
DISTINCT_PHOTOS = 64


def write_photos(folder: Path) -> None:
    """JPEGs of ImageNet's usual size and weight, 500x375 and about 100 KB."""
    generator = np.random.default_rng(0)
    for index in range(DISTINCT_PHOTOS):
        coarse = Image.fromarray(generator.integers(0, 256, (24, 32, 3), dtype=np.uint8))
        smooth = np.array(coarse.resize((500, 375), Image.Resampling.BICUBIC))
        pixels = np.clip(smooth + generator.normal(0, 16, smooth.shape), 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{index}.jpg", quality=90)


class Photos:
    """Decodes, crops, resizes, flips and normalises, as a loader for ImageNet does."""

    def __init__(self, framework: ModuleType, folder: str, count: int) -> None:
        self.from_numpy = framework.from_numpy
        self.paths, self.count = sorted(Path(folder).glob("*.jpg")), count
        self.mean = framework.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
        self.std = framework.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = Image.open(self.paths[index % len(self.paths)]).convert("RGB")
        width, height = (int(side * random.uniform(0.4, 1)) for side in image.size)
        left, top = random.randint(0, image.width - width), random.randint(0, image.height - height)
        image = image.crop((left, top, left + width, top + height))
        image = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        if random.random() < 0.5:
            image = ImageOps.mirror(image)
        # The ops of torchvision's ToTensor and Normalize.
        pixels = self.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float().div(255)
        return pixels.clone().sub_(self.mean).div_(self.std), index % 1000


def epoch(loader: Iterable[Any]) -> Step:
    def step() -> float:
        start = time.perf_counter()
        for inputs, _ in loader:
            # One value of each page, as a model would make the process map them all.
            inputs.view(-1)[::1024].sum()
        return time.perf_counter() - start

    return step


def photo_loader(framework: ModuleType, dataset: Any, **options: Any) -> Any:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    return framework.utils.data.DataLoader(dataset, BATCH, shuffle=True, **options)


def photo_epoch(framework: ModuleType, folder: str, count: int, workers: int) -> Step:
    """Starting and stopping the workers is part of it."""
    dataset = Photos(framework, folder, count)
    return epoch(photo_loader(framework, dataset, num_workers=workers))


def table_epoch(framework: ModuleType, rows: int, columns: int) -> Step:
    data = framework.utils.data
    dataset = data.TensorDataset(framework.randn(rows, columns), framework.arange(rows))
    return epoch(data.DataLoader(dataset, batch_size=256, shuffle=True))


def _proportional_bytes(process: int | str) -> int:
    """Resident memory, with each shared page divided among the processes that map it."""
    lines = Path(f"/proc/{process}/smaps").read_text().splitlines()
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def loader_memory(framework: ModuleType, folder: str, count: int) -> Callable[[], Figures]:
    """The memory of a loader and its persistent workers after each of 20 epochs."""
    dataset = Photos(framework, folder, count)
    one_epoch = epoch(photo_loader(framework, dataset, num_workers=2, persistent_workers=True))

    def measure() -> Figures:
        figures: Figures = {}
        for number in range(1, 21):
            one_epoch()
            workers = [str(child.pid) for child in multiprocessing.active_children()]
            figures[str(number)] = sum(map(_proportional_bytes, ["self", *workers]))
        return figures

    return measure


def write_checkpoint(framework: ModuleType, path: str, mebibytes: int) -> Callable[[], Figures]:
    """Weights of 4 MiB, each with a bias."""

    def write() -> Figures:
        shapes = {"weight": (1024, 1024), "bias": (1024,)}
        layers = range(max(1, mebibytes // 4))
        state = {f"{i}.{name}": framework.rand(shapes[name]) for i in layers for name in shapes}
        framework.save(state, path)
        return {"bytes": Path(path).stat().st_size}

    return write


def checkpoint_load(framework: ModuleType, path: str) -> Step:
    """With default arguments, from the page cache, into memory that is new to the process."""

    def step() -> float:
        start = time.perf_counter()
        state = framework.load(path)
        seconds = time.perf_counter() - start
        del state
        # A program loads once, so blocks that the last step left in a cache would flatter it.
        ctypes.CDLL(None).malloc_trim(0)
        getattr(framework.backends.cpu, "empty_cache", lambda: None)()
        return seconds

    return step
