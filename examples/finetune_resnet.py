"""Fine-tunes a pretrained ResNet on a folder that has a subfolder of images for each class."""

import argparse
import math
import os
import random
import re
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

import oneflow as flow
from oneflow import nn
from oneflow.utils.data import DataLoader, Dataset

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
# ImageNet's channels, which the pretrained weights expect.
MEAN = flow.tensor([0.485, 0.456, 0.406]).view(3, 1, 1) * 255
STD = flow.tensor([0.229, 0.224, 0.225]).view(3, 1, 1) * 255
HELD_OUT = 0.2
# The pretrained layers learn this much more slowly than the new head.
BODY_RATE = 0.1

Sample = tuple[Path, int]
Weights = Mapping[str, flow.Tensor]


class InputError(Exception):
    """The images or the weights are missing or unusable."""


def conv_like(weight: flow.Tensor, stride: int) -> nn.Conv2d:
    outputs, inputs, size, _ = weight.shape
    return nn.Conv2d(inputs, outputs, size, stride=stride, padding=size // 2, bias=False)


class Block(nn.Module):
    """A basic or a bottleneck block, whichever the weights under ``prefix`` belong to."""

    def __init__(self, weights: Weights, prefix: str, stride: int) -> None:
        super().__init__()
        self.depth = 3 if f"{prefix}.conv3.weight" in weights else 2
        for number in range(1, self.depth + 1):
            weight = weights[f"{prefix}.conv{number}.weight"]
            self.add_module(
                f"conv{number}", conv_like(weight, stride if number == self.depth - 1 else 1)
            )
            self.add_module(f"bn{number}", nn.BatchNorm2d(len(weight)))
        self.downsample: nn.Module = nn.Identity()
        if (projection := weights.get(f"{prefix}.downsample.0.weight")) is not None:
            norm = nn.BatchNorm2d(len(projection))
            self.downsample = nn.Sequential(conv_like(projection, stride), norm)

    def forward(self, x: flow.Tensor) -> flow.Tensor:
        y = x
        for number in range(1, self.depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(y))
            y = flow.relu(y if number < self.depth else y + self.downsample(x))
        return y


class ResNet(nn.Module):
    """The network that ``weights`` belong to, in timm's and torchvision's names."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.conv1 = conv_like(weights["conv1.weight"], stride=2)
        self.bn1 = nn.BatchNorm2d(len(weights["conv1.weight"]))
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        matches = (re.fullmatch(r"(layer\d)\.\d+\.conv1\.weight", name) for name in weights)
        depths = Counter(match[1] for match in matches if match)
        self.stages = sorted(depths)
        for name in self.stages:
            strides = [1 if name == "layer1" else 2] + [1] * (depths[name] - 1)
            blocks = [Block(weights, f"{name}.{i}", stride) for i, stride in enumerate(strides)]
            self.add_module(name, nn.Sequential(*blocks))
        classes, features = weights["fc.weight"].shape
        self.fc = nn.Linear(features, classes)
        self.load_state_dict(weights)

    def forward(self, x: flow.Tensor) -> flow.Tensor:
        x = self.maxpool(flow.relu(self.bn1(self.conv1(x))))
        for name in self.stages:
            x = getattr(self, name)(x)
        logits: flow.Tensor = self.fc(x.mean((2, 3)))
        return logits


def download(name: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(name, "model.safetensors")
    except Exception as error:  # The hub's client has many kinds, from several libraries.
        raise InputError(
            f"{name} is no file, and cannot be downloaded from Hugging Face: {error}"
        ) from error


def load_pretrained(source: str) -> ResNet:
    try:
        saved = flow.load(source if os.path.exists(source) else download(source), "cpu")
    except (OSError, flow.serialization.CheckpointError) as error:
        raise InputError(error) from error
    try:
        return ResNet(saved.get("state_dict", saved))
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is not a plain ResNet with timm's or torchvision's names: {error!r}"
        ) from error


def find_images(folder: Path) -> tuple[list[str], list[Sample], list[Sample]]:
    """The classes, the images to train on, and those held out: the same ones on every run."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    classes: list[str] = []
    train: list[Sample] = []
    held_out: list[Sample] = []
    for subfolder in sorted(folder.glob("[!.]*")):
        paths = sorted(p for p in subfolder.rglob("[!.]*") if p.suffix.lower() in SUFFIXES)
        if len(paths) == 1:
            raise InputError(f"{subfolder} needs at least two images, to train and to test on")
        if paths:
            random.Random(0).shuffle(paths)
            samples = [(path, len(classes)) for path in paths]
            count = math.ceil(HELD_OUT * len(paths))
            held_out += samples[:count]
            train += samples[count:]
            classes.append(subfolder.name)
    if len(classes) < 2:
        raise InputError(f"{folder} needs two or more subfolders of images, one for each class")
    return classes, train, held_out


class Images(Dataset[tuple[flow.Tensor, int]]):
    """A random square of each image, perhaps flipped, if ``augment``; otherwise the middle one."""

    def __init__(self, samples: list[Sample], size: int, augment: bool) -> None:
        self.samples, self.size, self.augment = samples, size, augment

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[flow.Tensor, int]:
        path, label = self.samples[index]
        try:
            with Image.open(path) as file:
                image = ImageOps.exif_transpose(file).convert("RGB")
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot read {path}: {error}") from None
        share, across, down = 0.875, 0.5, 0.5
        if self.augment:
            share, across, down = random.uniform(0.6, 1), random.random(), random.random()
        side = share * min(image.size)
        left, top = across * (image.width - side), down * (image.height - side)
        box = left, top, min(left + side, image.width), min(top + side, image.height)
        image = image.resize((self.size, self.size), Image.Resampling.BICUBIC, box)
        if self.augment and random.random() < 0.5:
            image = ImageOps.mirror(image)
        return (flow.from_numpy(np.array(image)).permute(2, 0, 1) - MEAN) / STD, label


def fine_tune(args: argparse.Namespace) -> None:
    flow.manual_seed(args.seed)
    random.seed(args.seed)
    classes, train, held_out = find_images(args.images)
    print(f"{len(classes)} classes, {len(train)} images to train on, {len(held_out)} held out")
    model = load_pretrained(args.weights)
    body = [weight for name, weight in model.named_parameters() if not name.startswith("fc.")]
    model.fc = nn.Linear(model.fc.in_features, len(classes))
    groups = [{"params": body, "lr": BODY_RATE * args.lr}, {"params": model.fc.parameters()}]
    optimizer = flow.optim.AdamW(groups, lr=args.lr)

    def loader(samples: list[Sample], training: bool) -> DataLoader[tuple[flow.Tensor, int]]:
        batch_size = min(args.batch_size, len(samples))
        dataset = Images(samples, args.size, training)
        return DataLoader(
            dataset, batch_size, shuffle=training, num_workers=args.workers, drop_last=training
        )

    train_loader, test_loader = loader(train, True), loader(held_out, False)
    scheduler = flow.optim.lr_scheduler.CosineAnnealingLR(
        optimizer, args.epochs * len(train_loader)
    )
    for epoch in range(args.epochs):
        title, losses = f"epoch {epoch + 1}/{args.epochs}", []
        model.train()
        for images, labels in tqdm(train_loader, desc=title, leave=False, disable=None):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            scheduler.step()
            losses.append(loss.item())
        model.eval()
        with flow.no_grad():
            correct = sum(int((model(x).argmax(1) == y).sum()) for x, y in test_loader)
        accuracy = correct / len(held_out)
        print(f"{title}: loss {np.mean(losses):.3f}, held-out accuracy {accuracy:.2%}", flush=True)
        flow.save({"state_dict": model.state_dict(), "classes": classes}, args.output)
    print(f"saved to {args.output}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("images", type=Path, help="the folder")
    add("--weights", default="timm/resnet18.a1_in1k", help="a file, or a name on Hugging Face")
    add("--output", type=Path, default="finetuned.pt", help="gets the weights and the classes")
    add("--epochs", type=int, default=5, help="passes over the training images")
    add("--batch-size", type=int, default=32, help="images in a step")
    add("--lr", type=float, default=0.003, help="the head's first learning rate")
    add("--size", type=int, default=224, help="the side that images are scaled to")
    add("--workers", type=int, default=2, help="processes that decode images")
    add("--seed", type=int, default=0, help="seeds the head, the order and the crops")
    args = parser.parse_args()
    least = {"epochs": 1, "batch_size": 2, "lr": 0, "size": 32, "workers": 0, "seed": 0}
    for name, bound in least.items():
        if not bound <= getattr(args, name) < 2**63:
            parser.error(f"--{name.replace('_', '-')} must be {bound} or more")
    if args.output.suffix == ".safetensors" or args.output.is_dir():
        parser.error(f"--output must be a file such as finetuned.pt, got {args.output}")
    if not args.output.parent.is_dir():
        parser.error(f"--output must be in a folder that exists, got {args.output}")
    return args


if __name__ == "__main__":
    try:
        fine_tune(parse_arguments())
    except InputError as error:
        # From a worker, the message comes at the end of a traceback.
        sys.exit(f"error: {str(error).rpartition('InputError: ')[2].strip()}")
