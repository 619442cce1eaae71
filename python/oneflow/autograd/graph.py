"""The nodes of the backward graph, and how they keep tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow import _C
from oneflow._C import Node, Tensor

__all__ = ["Node", "save_on_cpu", "saved_tensors_hooks"]


class saved_tensors_hooks:
    """A ``with`` block whose operations keep ``pack_hook(tensor)`` in place of a saved tensor.

    The backward pass calls ``unpack_hook`` on that object, perhaps more than once, for a tensor
    of the original shape and dtype. Only the thread's innermost block applies.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        for hook in (pack_hook, unpack_hook):
            if not callable(hook):
                raise TypeError(f"a saved-tensor hook must be callable, got {type(hook).__name__}")
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        _C._push_saved_tensor_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exc_info: object) -> None:
        _C._pop_saved_tensor_hooks()


def _to_cpu(tensor: Tensor) -> tuple[Tensor, _C.device]:
    return tensor.cpu(), tensor.device


def _to_origin(packed: tuple[Tensor, _C.device]) -> Tensor:
    return packed[0].to(packed[1])


class save_on_cpu(saved_tensors_hooks):
    """A ``with`` block whose saved tensors wait in host memory for the backward pass.

    ``pin_memory`` and ``device_type`` have no effect.
    """

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(_to_cpu, _to_origin)
