"""Registrations for FX's tracer, which have no effect."""

from typing import TypeVar

__all__ = ["register_pytree_flatten_spec", "wrap"]

T = TypeVar("T")


def wrap(fn_or_name: T) -> T:
    return fn_or_name


def register_pytree_flatten_spec(*args: object, **kwargs: object) -> None:
    pass
