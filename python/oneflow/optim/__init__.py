"""Optimizers and learning-rate schedulers."""

import importlib as _importlib
import typing as _typing

from oneflow.optim.adadelta import Adadelta
from oneflow.optim.adagrad import Adagrad
from oneflow.optim.adam import Adam, AdamW
from oneflow.optim.lamb import LAMB
from oneflow.optim.optimizer import Optimizer
from oneflow.optim.rmsprop import RMSprop
from oneflow.optim.sgd import SGD

__all__ = [
    "LAMB",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "lr_scheduler",
]

if _typing.TYPE_CHECKING:
    from oneflow.optim import lr_scheduler
else:

    def __getattr__(name: str) -> object:
        if name == "lr_scheduler":
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
