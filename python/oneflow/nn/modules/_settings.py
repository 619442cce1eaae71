"""The text of a layer's ``extra_repr``."""

from __future__ import annotations


def settings(layer: object, *names: str) -> str:
    """``name=value`` for each attribute; ``inplace`` shows only when it is on."""
    values = ((name, getattr(layer, name)) for name in names)
    return ", ".join(f"{name}={value!r}" for name, value in values if value or name != "inplace")
