"""Learning-rate schedulers: each ``step()`` writes the rates of an optimizer's groups."""

from oneflow.optim.lr_scheduler._base import LRScheduler
from oneflow.optim.lr_scheduler._composite import ChainedScheduler, SequentialLR, WarmupLR
from oneflow.optim.lr_scheduler._cosine import (
    CosineAnnealingLR,
    CosineAnnealingWarmRestarts,
    CosineDecayLR,
)
from oneflow.optim.lr_scheduler._cyclic import CyclicLR, OneCycleLR
from oneflow.optim.lr_scheduler._factors import (
    ConstantLR,
    ExponentialLR,
    LinearLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from oneflow.optim.lr_scheduler._lambdas import LambdaLR, MultiplicativeLR
from oneflow.optim.lr_scheduler._plateau import ReduceLROnPlateau
from oneflow.optim.optimizer import Optimizer as Optimizer

_LRScheduler = LRScheduler
WarmUpLR = WarmupLR

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CosineDecayLR",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
    "WarmUpLR",
    "WarmupLR",
    "_LRScheduler",
]
