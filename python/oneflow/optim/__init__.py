"""Optimizers and learning-rate schedulers."""

import importlib as _importlib
import typing as _typing

from oneflow.optim.adadelta import Adadelta
from oneflow.optim.adagrad import Adagrad
from oneflow.optim.adam import Adam, AdamW
from oneflow.optim.adam_variants import Adamax, NAdam, RAdam
from oneflow.optim.lamb import LAMB
from oneflow.optim.lbfgs import LBFGS
from oneflow.optim.optimizer import Optimizer
from oneflow.optim.rmsprop import RMSprop
from oneflow.optim.sgd import SGD

__all__ = [
    "LAMB",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "lr_scheduler",
    "swa_utils",
]

if _typing.TYPE_CHECKING:
    from oneflow.optim import lr_scheduler, swa_utils
else:

    def __getattr__(name: str) -> object:
        if name in ("lr_scheduler", "swa_utils"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
