"""OneFlow has no ``__torch_dispatch__``."""

__all__ = ["is_traceable_wrapper_subclass"]


def is_traceable_wrapper_subclass(tensor: object) -> bool:
    return False
