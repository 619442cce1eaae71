"""OneFlow does not export to ONNX."""

__all__ = ["is_in_onnx_export", "register_custom_op_symbolic"]


def is_in_onnx_export() -> bool:
    return False


def register_custom_op_symbolic(*args: object, **kwargs: object) -> None:
    """Has no effect."""
