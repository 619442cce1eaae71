"""Finding the forward line behind a failure or a NaN in the backward pass."""

from __future__ import annotations

import warnings

from oneflow import _C


def _state() -> tuple[bool, bool]:
    return _C.is_anomaly_enabled(), _C.is_anomaly_check_nan_enabled()


class detect_anomaly:
    """A ``with`` block in which each operation remembers the Python stack that ran it.

    An error in its backward then shows that stack. With ``check_nan``, a NaN gradient is such an
    error. The mode holds for every thread.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        self._outer_states: list[tuple[bool, bool]] = []
        warnings.warn("anomaly detection slows every operation: use it to debug", stacklevel=2)

    def __enter__(self) -> None:
        outer = _state()
        _C._set_anomaly_mode(True, self.check_nan)
        self._outer_states.append(outer)

    def __exit__(self, *exc_info: object) -> None:
        _C._set_anomaly_mode(*self._outer_states.pop())


class set_detect_anomaly:
    """Turns ``detect_anomaly``'s mode on or off at once; as a ``with`` block, for that scope."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_detect_anomaly: mode must be a bool, got {type(mode).__name__}")
        self._outer_state = _state()
        _C._set_anomaly_mode(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exc_info: object) -> None:
        _C._set_anomaly_mode(*self._outer_state)
