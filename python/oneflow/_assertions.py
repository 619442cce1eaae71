"""Assertions that PyTorch's compilers understand, and that models therefore use."""

from __future__ import annotations

from collections.abc import Callable

from oneflow._C import Tensor

Message = Callable[[], str] | None


def _assert(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check_with(error_type: type[Exception], cond: object, message: Message = None) -> None:
    if not cond:
        raise error_type("a check failed" if message is None else message())


def _check(cond: object, message: Message = None) -> None:
    _check_with(RuntimeError, cond, message)


def _check_tensor_all_with(
    error_type: type[Exception], cond: Tensor, message: Message = None
) -> None:
    _check_with(error_type, cond.all(), message)


def _check_tensor_all(cond: Tensor, message: Message = None) -> None:
    _check_tensor_all_with(RuntimeError, cond, message)


def _assert_async(input: Tensor, assert_msg: str = "an assertion failed") -> None:
    _check(input, lambda: assert_msg)
