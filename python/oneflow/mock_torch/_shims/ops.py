"""``torch.ops``. It has only the ops that ``library.custom_op`` has defined in Python."""

__all__ = ["load_library"]


def load_library(path: str) -> None:
    raise OSError(f"cannot load {path}: it is built against PyTorch, and this is OneFlow")
