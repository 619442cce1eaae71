"""Steps of libraries that were written for PyTorch. OneFlow runs them under `mock_torch`."""

import importlib
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from PIL import Image

from benchmarks.data_steps import SIDE, epoch, photo_loader
from benchmarks.steps import Step, image_task, training

PROMPT_TOKENS = 32


def library(framework: ModuleType, name: str) -> Any:
    if framework.__name__ == "oneflow":
        framework.mock_torch.enable()
    return importlib.import_module(name)


def vision_training(framework: ModuleType, model: str, batch: int) -> Step:
    build = getattr(library(framework, "torchvision.models"), model)
    return training(framework, image_task(framework, build, batch), graph=False)


def generate(framework: ModuleType, tokens: int) -> Step:
    """Greedy decoding by GPT-2 of 124 million random parameters."""
    transformers = library(framework, "transformers")
    framework.manual_seed(0)
    config = transformers.GPT2Config()
    model = transformers.GPT2LMHeadModel(config).eval()
    prompt = framework.arange(PROMPT_TOKENS)[None]
    options = {"min_new_tokens": tokens, "max_new_tokens": tokens, "do_sample": False}
    options |= {"attention_mask": framework.ones_like(prompt), "pad_token_id": config.eos_token_id}

    def step() -> float:
        start = time.perf_counter()
        text = model.generate(prompt, **options)
        seconds = time.perf_counter() - start
        if text.size(1) != PROMPT_TOKENS + tokens:
            raise RuntimeError(f"expected {tokens} new tokens, got {text.size(1) - PROMPT_TOKENS}")
        return seconds

    return step


class AugmentedPhotos:
    """With the settings that Swin was trained with."""

    def __init__(self, framework: ModuleType, folder: str, count: int) -> None:
        self.paths, self.count = sorted(Path(folder).glob("*.jpg")), count
        self.transform = library(framework, "timm.data").create_transform(
            SIDE,
            is_training=True,
            color_jitter=0.4,
            auto_augment="rand-m9-mstd0.5-inc1",
            interpolation="bicubic",
            re_prob=0.25,
            re_mode="pixel",
            re_count=1,
        )

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = Image.open(self.paths[index % len(self.paths)]).convert("RGB")
        return self.transform(image), index % 1000


def swin_epoch(framework: ModuleType, folder: str, count: int, workers: int) -> Step:
    dataset = AugmentedPhotos(framework, folder, count)
    return epoch(photo_loader(framework, dataset, num_workers=workers))
