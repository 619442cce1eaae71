"""``_foreach_add`` and its kin, which apply an op along lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oneflow._C import Tensor

PREFIX = "_foreach_"
# These take a number where the ops of the same name do not.
_WITH_NUMBERS = {
    "maximum": "clamp_min",
    "minimum": "clamp_max",
    "maximum_": "clamp_min_",
    "minimum_": "clamp_max_",
}


def _call(op: str, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if op.startswith("addc") and len(args) == 3:
        kwargs, args = {"value": args[-1]}, args[:-1]
    elif op == "norm":
        kwargs = {"p" if key == "ord" else key: value for key, value in kwargs.items()}
    elif op == "pow" and not isinstance(tensor, Tensor):
        return tensor ** args[0]
    elif op == "copy_":
        args = args[:1]
    return getattr(tensor, _WITH_NUMBERS.get(op, op))(*args, **kwargs)


def function(name: str) -> Callable[..., Any] | None:
    """The function that ``name`` stands for, if there is such an op."""
    op = name.removeprefix(PREFIX)
    if not callable(getattr(Tensor, _WITH_NUMBERS.get(op, op), None)):
        return None

    def foreach(*args: Any, **kwargs: Any) -> Sequence[Tensor]:
        if op.startswith("addc") and len(args) == 4 and isinstance(args[3], Tensor):
            args = (*args[:3], args[3].tolist())
        lengths = {len(each) for each in args if isinstance(each, list | tuple)}
        if len(lengths) != 1 or 0 in lengths:
            raise RuntimeError(
                f"{name}: expected lists of one length above 0, got {sorted(lengths)}"
            )
        columns = [
            each if isinstance(each, list | tuple) else [each] * max(lengths) for each in args
        ]
        results = tuple(_call(op, *row, **kwargs) for row in zip(*columns, strict=True))
        return args[0] if op.endswith("_") else results

    foreach.__name__ = foreach.__qualname__ = name
    return foreach
