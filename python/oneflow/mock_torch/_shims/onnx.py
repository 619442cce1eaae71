"""OneFlow does not export to ONNX."""

from typing import Any

__all__ = ["is_in_onnx_export", "parse_args", "register_custom_op_symbolic"]


def is_in_onnx_export() -> bool:
    return False


def register_custom_op_symbolic(*args: object, **kwargs: object) -> None:
    """Has no effect."""


def parse_args(*descriptors: str) -> Any:
    """A decorator that has no effect."""
    return lambda function: function
