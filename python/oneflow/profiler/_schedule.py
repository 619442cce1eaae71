"""Which steps of a loop are recorded."""

import enum
from collections.abc import Callable


class ProfilerAction(enum.Enum):
    """What to do in a step. ``RECORD_AND_SAVE`` ends a cycle."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def schedule(
    *,
    wait: int,
    warmup: int,
    active: int,
    repeat: int = 0,
    skip_first: int = 0,
    skip_first_wait: int = 0,
) -> Callable[[int], ProfilerAction]:
    """Cycles of ``wait + warmup`` steps that are not recorded, then ``active`` that are.

    Args:
        repeat: the number of cycles; 0 is no limit.
        skip_first: steps before the first cycle.
        skip_first_wait: if not 0, the first cycle has no ``wait`` steps.
    """
    if active < 1 or min(wait, warmup, repeat, skip_first) < 0:
        raise AssertionError(
            "schedule: active must be positive and no count negative, got "
            f"{wait=}, {warmup=}, {active=}, {repeat=}, {skip_first=}"
        )

    def action_at(step: int) -> ProfilerAction:
        if step < skip_first:
            return ProfilerAction.NONE
        elapsed = step - skip_first + (wait if skip_first_wait else 0)
        cycle, place = divmod(elapsed, wait + warmup + active)
        if place < wait or 0 < repeat <= cycle:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        is_last = place == wait + warmup + active - 1
        return ProfilerAction.RECORD_AND_SAVE if is_last else ProfilerAction.RECORD

    return action_at
