"""Seeding and state of the default random generator."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator

from oneflow import _C
from oneflow._C import Generator, Tensor, default_generator


def manual_seed(seed: int) -> Generator:
    """Seeds the default generators of all devices, and returns the CPU's."""
    _C._seed_accelerators(default_generator.manual_seed(int(seed)))
    return default_generator


def seed() -> int:
    """Seeds the default generators from the system's entropy, and returns the seed."""
    return manual_seed(default_generator.seed()).initial_seed()


def initial_seed() -> int:
    """The seed that the default generator was last given."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The state of the default generator, for ``set_rng_state``."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Puts the default generator back to a state from ``get_rng_state``."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[_C.device | str | int] | None = None,
    enabled: bool = True,
    *,
    device_type: str | None = None,
) -> Iterator[None]:
    """Restores the default generators of the CPU and the GPUs in ``devices`` after the block.

    By default those are all GPUs, once one has been used. ``device_type`` has no effect.
    """
    states = [(generator, generator.get_state()) for generator in default_generators(devices)]
    try:
        yield
    finally:
        for generator, state in states if enabled else ():
            generator.set_state(state)


def default_generators(devices: Iterable[_C.device | str | int] | None = None) -> list[Generator]:
    """The CPU's, then those of ``devices``: by default all GPUs, once one has been used."""
    if devices is None:
        cuda = sys.modules.get("oneflow.cuda")
        devices = range(cuda.device_count() if cuda and cuda.is_initialized() else 0)
    return [default_generator, *map(_C._cuda_generator, devices)]
