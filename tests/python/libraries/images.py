"""Loads a folder of images as torchvision's and timm's users do, and saves the batches."""

import random
import sys

import numpy as np
import timm.data
import torch
from torchvision import datasets, transforms
from torchvision.transforms import v2

NORMALIZE = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def exact():
    on_images = [transforms.Resize(40), transforms.CenterCrop(32), transforms.ToTensor()]
    functional = transforms.functional
    yield [*on_images, transforms.Normalize(*NORMALIZE)]
    yield [
        transforms.ToTensor(),
        transforms.Resize((24, 30)),
        transforms.Pad(2, padding_mode="reflect"),
    ]
    yield [*on_images, transforms.GaussianBlur(3, 1.0), transforms.Grayscale()]
    yield [*on_images, lambda x: functional.rotate(functional.adjust_hue(x, 0.2), 20, 2)]
    yield [
        v2.ToImage(),
        v2.CenterCrop(32),
        v2.ToDtype(torch.float32, True),
        v2.Normalize(*NORMALIZE),
    ]
    yield [timm.data.create_transform(32)]


def drawn():
    for kind in (transforms, v2):
        cuts = [kind.RandomResizedCrop(32), kind.RandomHorizontalFlip()]
        colours = [kind.ColorJitter(0.4, 0.4, 0.4, 0.1), kind.RandAugment(4)]
        ends = [kind.ConvertImageDtype(torch.float32), kind.RandomErasing(0.9)]
        yield [*cuts, *colours, kind.PILToTensor(), *ends]
        yield [kind.PILToTensor(), *cuts, *colours, *ends]
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.9, "re_mode": "pixel"}
    yield [timm.data.create_transform(32, is_training=True, **options)]


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    batches = {}
    for group in (exact, drawn):
        for number, steps in enumerate(group()):
            dataset = datasets.ImageFolder(sys.argv[1], transforms.Compose(steps))
            [(images, labels)] = torch.utils.data.DataLoader(dataset, 100, num_workers=number % 2)
            batches[f"{group.__name__} {number}"], batches["labels"] = (
                images.numpy(),
                labels.numpy(),
            )
    np.savez(sys.argv[2], **batches)
