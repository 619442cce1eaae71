"""Pruning: a parameter ``name`` becomes ``name_orig * name_mask``, computed before each call.

An ``amount`` is a count, or a fraction, of the elements or slices that are not pruned yet.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad
from oneflow.nn.modules.module import Module

_M = TypeVar("_M", bound=Module)


def _count(amount: float, total: int) -> int:
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"prune: amount must be a number, got {type(amount).__name__}")
    whole = isinstance(amount, numbers.Integral)
    if not 0 <= amount <= (total if whole else 1):
        raise ValueError(f"prune: amount must be a fraction, or from 0 to {total}; got {amount}")
    return int(amount) if whole else round(amount * total)


def _keeping(scores: Tensor, amount: float) -> Tensor:
    """Ones, with zeros for the lowest of a vector of scores."""
    lowest = scores.topk(_count(amount, len(scores)), largest=False)[1]
    return _C.ones_like(scores).index_fill(0, lowest, 0)


def _hook_key(module: Module, name: str) -> int | None:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key
    return None


def _mask_of(module: Module, name: str) -> Tensor:
    if _hook_key(module, name) is None:
        return _C.ones_like(getattr(module, name))
    mask: Tensor = getattr(module, f"{name}_mask")
    return mask


class BasePruningMethod:
    """Subclasses define ``compute_mask``.

    ``PRUNING_TYPE`` says what that sees of a tensor that is partly pruned: its remaining elements
    ("unstructured"), its remaining slices of ``self.dim`` ("structured"), or all of it ("global").
    """

    PRUNING_TYPE = "global"
    _tensor_name: str
    dim: int

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """``default_mask``, with zeros for what the scores ``t`` say to prune."""
        raise NotImplementedError(f"{type(self).__name__} does not define compute_mask()")

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original: Tensor = getattr(module, f"{self._tensor_name}_orig")
        return original * _mask_of(module, self._tensor_name).to(original.dtype)

    @no_grad()
    def _narrowed(self, scores: Tensor, mask: Tensor) -> Tensor:
        if scores.shape != mask.shape:
            raise AssertionError(
                f"prune: expected scores of shape {tuple(mask.shape)}, got {tuple(scores.shape)}"
            )
        left: Any = ...
        if self.PRUNING_TYPE == "unstructured" and not mask.all():
            left = mask != 0
        elif self.PRUNING_TYPE == "structured":
            used = _slices(mask, self.dim).any(1)
            left = (*[slice(None)] * (self.dim % mask.dim()), used)
        narrowed = mask.clone()
        narrowed[left] = self.compute_mask(scores[left], mask[left]).to(mask.dtype)
        return narrowed

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of ``t``."""
        mask = _C.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(t if importance_scores is None else importance_scores, mask)

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> BasePruningMethod:
        """Prunes a parameter, by its own values unless there are ``importance_scores``."""
        method, key = cls(*args, **kwargs), _hook_key(module, name)
        method._tensor_name = name
        scores = getattr(module, name) if importance_scores is None else importance_scores
        mask = method._narrowed(scores, _mask_of(module, name))
        if key is None:
            module.register_parameter(f"{name}_orig", getattr(module, name))
            delattr(module, name)
            module.register_forward_pre_hook(method)
        else:
            module._forward_pre_hooks[key] = method
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        return method


class Identity(BasePruningMethod):
    """Prunes nothing."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class CustomFromMask(BasePruningMethod):
    """Prunes where ``mask`` is zero."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != t.shape:
            raise AssertionError(
                f"prune: expected a mask of shape {tuple(t.shape)}, got {tuple(self.mask.shape)}"
            )
        return default_mask * self.mask.to(default_mask.dtype)


class L1Unstructured(BasePruningMethod):
    """Prunes the elements nearest to zero."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * _keeping(t.abs().flatten(), self.amount).view_as(t)


class RandomUnstructured(L1Unstructured):
    """Prunes random elements."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return super().compute_mask(_C.rand_like(t), default_mask)


def _slices(tensor: Tensor, dim: int) -> Tensor:
    if tensor.dim() < 2:
        raise ValueError(f"prune: a tensor of shape {tuple(tensor.shape)} has no slices to prune")
    return tensor.movedim(dim, 0).flatten(1)


class LnStructured(BasePruningMethod):
    """Prunes the slices of ``dim`` that have the least ``n``-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        self.amount = amount
        self.n = n
        self.dim = dim

    def _scores(self, slices: Tensor) -> Tensor:
        return slices.norm(self.n, 1)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        kept = _keeping(self._scores(_slices(t, self.dim)), self.amount)
        return (default_mask.movedim(self.dim, -1) * kept).movedim(-1, self.dim)


class RandomStructured(LnStructured):
    """Prunes random slices of ``dim``."""

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount, None, dim)

    def _scores(self, slices: Tensor) -> Tensor:
        return slices.new_empty(len(slices)).uniform_()


def identity(module: _M, name: str) -> _M:
    """Adds a mask of ones, as is needed to load the state of a pruned module."""
    Identity.apply(module, name)
    return module


def custom_from_mask(module: _M, name: str, mask: Tensor) -> _M:
    """Prunes where ``mask`` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def l1_unstructured(
    module: _M, name: str, amount: float, importance_scores: Tensor | None = None
) -> _M:
    """Prunes the elements nearest to zero."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_unstructured(module: _M, name: str, amount: float) -> _M:
    """Prunes random elements."""
    RandomUnstructured.apply(module, name, amount)
    return module


def ln_structured(
    module: _M, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> _M:
    """Prunes the slices of ``dim`` that have the least ``n``-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def random_structured(module: _M, name: str, amount: float, dim: int) -> _M:
    """Prunes random slices of ``dim``."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes several parameters as if they were one vector."""
    if pruning_method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is not unstructured")
    named, given = [(module, name) for module, name in parameters], importance_scores or {}
    scores = [given.get(pair, getattr(*pair)).flatten() for pair in named]
    masks = [_mask_of(*pair) for pair in named]
    joint = pruning_method(**kwargs)._narrowed(_C.cat(scores), _C.cat([m.flatten() for m in masks]))
    for pair, mask, part in zip(named, masks, joint.split([m.numel() for m in masks]), strict=True):
        custom_from_mask(*pair, part.view_as(mask))


def remove(module: _M, name: str) -> _M:
    """Makes the pruned tensor a plain parameter, whose zeros can learn again."""
    key = _hook_key(module, name)
    if key is None:
        raise ValueError(f"prune.remove: {type(module).__name__}.{name} is not pruned")
    original = getattr(module, f"{name}_orig")
    original.data = original.detach() * _mask_of(module, name).to(original.dtype)
    del module._forward_pre_hooks[key]
    for suffix in ("", "_orig", "_mask"):
        delattr(module, name + suffix)
    module.register_parameter(name, original)
    return module


def is_pruned(module: Module) -> bool:
    """Whether any parameter of the module, or of one inside it, is pruned."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
