"""The handle that every ``register_*_hook`` returns."""

from oneflow._hooks import RemovableHandle

__all__ = ["RemovableHandle"]
