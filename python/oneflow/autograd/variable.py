"""``Variable``, which old scripts wrap their tensors in."""

from __future__ import annotations

from oneflow import _C


class _VariableType(type):
    def __call__(cls, data: _C.Tensor | None = None, requires_grad: bool = False) -> _C.Tensor:
        if data is None:
            data = _C.empty(0)
        if not isinstance(data, _C.Tensor):
            raise TypeError(f"Variable: data must be a tensor, got {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _C.Tensor)


class Variable(metaclass=_VariableType):
    """``Variable(t, requires_grad)`` is a detached alias of ``t``; every tensor is an instance."""
