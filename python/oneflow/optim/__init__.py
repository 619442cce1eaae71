"""Optimizers and learning-rate schedulers."""

import importlib as _importlib
import typing as _typing

from oneflow.optim.adam import Adam, AdamW
from oneflow.optim.optimizer import Optimizer
from oneflow.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]

if _typing.TYPE_CHECKING:
    from oneflow.optim import lr_scheduler
else:

    def __getattr__(name: str) -> object:
        if name == "lr_scheduler":
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
