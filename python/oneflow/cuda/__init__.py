"""What a script asks before it picks a device. There is no CUDA back end."""

from oneflow.cuda import amp as amp


def is_available() -> bool:
    """Whether tensors can be placed on a GPU."""
    return device_count() > 0


def device_count() -> int:
    """The number of usable GPUs."""
    return 0


def manual_seed(seed: int) -> None:
    """Has no effect, as there is no GPU generator to seed."""


def manual_seed_all(seed: int) -> None:
    """Has no effect, as there is no GPU generator to seed."""
