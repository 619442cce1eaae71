"""The default random generators of the GPUs."""

from __future__ import annotations

from collections.abc import Iterable

from oneflow import _C
from oneflow._C import Tensor
from oneflow.cuda._devices import DeviceLike, device_count, is_available


def manual_seed(seed: int) -> None:
    """Seeds the current GPU's generator, if there is a GPU."""
    if is_available():
        _C._cuda_generator(None).manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seeds the generators of all GPUs. It neither loads nor starts CUDA."""
    _C._seed_accelerators(_C.Generator().manual_seed(int(seed)))


def seed() -> None:
    """``manual_seed`` from the system's entropy."""
    manual_seed(_C.Generator().seed())


def seed_all() -> None:
    """``manual_seed_all`` from the system's entropy."""
    manual_seed_all(_C.Generator().seed())


def initial_seed() -> int:
    """The seed of the current GPU's generator."""
    return _C._cuda_generator(None).initial_seed()


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The state of a GPU's generator."""
    return _C._cuda_generator(device).get_state()


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Restores a GPU's generator from ``get_rng_state``'s result."""
    _C._cuda_generator(device).set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """The state of each GPU's generator."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Restores the GPUs' generators from ``get_rng_state_all``'s result."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
