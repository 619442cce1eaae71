"""Averaging the weights that training passes through."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import oneflow as flow
from oneflow import Tensor, nn
from oneflow.nn.modules.batchnorm import _BatchNorm
from oneflow.optim.lr_scheduler import LRScheduler
from oneflow.optim.lr_scheduler._cosine import cosine_fall
from oneflow.optim.optimizer import Optimizer

__all__ = ["SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "update_bn"]

Average = Callable[[Tensor, Tensor, Tensor], Tensor]


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An ``avg_fn`` that keeps ``decay`` of the average at each update."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1, got {decay}")
    return lambda average, current, count: average * decay + current * (1 - decay)


def _on_lists(average: Average) -> Callable[..., None]:
    @flow.no_grad()
    def update(averages: Sequence[Tensor], currents: Sequence[Tensor], count: Tensor) -> None:
        for own, current in zip(averages, currents, strict=True):
            own.copy_(average(own, current, count.to(own.device)))

    return update


def get_ema_multi_avg_fn(decay: float = 0.999) -> Callable[..., None]:
    """The same as a ``multi_avg_fn``."""
    return _on_lists(get_ema_avg_fn(decay))


class AveragedModel(nn.Module):
    """A copy of ``model`` whose parameters are the mean of those given to ``update_parameters``.

    Args:
        avg_fn: ``(average, current, count)`` gives a new average, in place of the mean.
        multi_avg_fn: the same for lists, in place.
        use_buffers: average the buffers too, instead of copying them.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: nn.Module,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: Callable[..., None] | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", flow.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @flow.no_grad()
    def update_parameters(self, model: nn.Module) -> None:
        """Takes ``model``'s present weights into the average."""
        ours, theirs = ([*each.parameters(), *each.buffers()] for each in (self.module, model))
        theirs = [new.detach().to(own.device) for own, new in zip(ours, theirs, strict=True)]
        averaged = len(ours) if self.use_buffers else len([*model.parameters()])
        averaged = averaged if self.n_averaged else 0
        mean = self.avg_fn or (lambda average, new, count: average + (new - average) / (count + 1))
        if averaged:
            update = self.multi_avg_fn or _on_lists(mean)
            update(ours[:averaged], theirs[:averaged], self.n_averaged)
        for own, new in zip(ours[averaged:], theirs[averaged:], strict=True):
            own.copy_(new)
        self.n_averaged += 1


@flow.no_grad()
def update_bn(loader: Iterable[Any], model: nn.Module, device: Any = None) -> None:
    """Takes the statistics of each batch norm afresh, over the inputs of ``loader``."""
    norms = {each: each.momentum for each in model.modules() if isinstance(each, _BatchNorm)}
    was_training = model.training
    try:
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        for batch in loader if norms else ():
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device))
    finally:
        for norm, momentum in norms.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves each group's rate to ``swa_lr`` over ``anneal_epochs`` steps, by "cos" or "linear"."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        groups = optimizer.param_groups
        rates = swa_lr if isinstance(swa_lr, Sequence) else [swa_lr] * len(groups)
        if len(rates) != len(groups):
            raise ValueError(f"SWALR: {len(rates)} rates for {len(groups)} groups")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f"SWALR: anneal_strategy is 'cos' or 'linear', got {anneal_strategy!r}"
            )
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"SWALR: anneal_epochs must be an int >= 0, got {anneal_epochs!r}")
        for group, rate in zip(groups, rates, strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _remaining(self, step: int) -> float:
        done = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return cosine_fall(done) if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[float]:
        # From the present rate, as another scheduler has usually run until this one takes over.
        before, now = (self._remaining(self._step_count - back) for back in (2, 1))
        kept = now / before if before else 0
        groups = self.optimizer.param_groups
        return [each["swa_lr"] + (each["lr"] - each["swa_lr"]) * kept for each in groups]
