"""The progress bar that libraries take from PyTorch: tqdm's if it is installed, or a silent one."""

import contextlib
from typing import Any

__all__ = ["tqdm"]


class _Silent(contextlib.AbstractContextManager[Any]):
    def update(self, n: int = 1) -> None:
        pass

    def close(self, *exception: object) -> None:
        pass

    __exit__ = close


def tqdm(*args: Any, **kwargs: Any) -> Any:
    try:
        import tqdm as library
    except ImportError:
        return _Silent()
    return library.tqdm(*args, **kwargs)
