"""Every resource setting, in one table. docs/settings.md says what each one does."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Mapping
from typing import Any

from oneflow import _C

# The type of a setting is that of its initial value.
_INITIAL: dict[str, bool | int] = {
    "boxing.fusion": True,
    "boxing.nccl.fusion_threshold_mbytes": 16,
    "boxing.nccl.fusion_max_ops_num": 64,
    "boxing.nccl.fuse_all_reduce": True,
    "boxing.nccl.fuse_reduce": True,
    "boxing.nccl.fuse_broadcast": True,
    "boxing.nccl.fuse_reduce_scatter": False,
    "boxing.nccl.fuse_all_gather": False,
    "boxing.nccl.fuse_mixed_ops": False,
    "boxing.nccl.use_buffer_to_fuse_all_reduce": False,
    "boxing.nccl.stream_num": 1,
    "boxing.nccl.all_to_all": False,
    "boxing.nccl.use_compute_stream": False,
    "boxing.nccl.disable_group_boxing_by_dst_parallel": False,
    "backends.cudnn.reserved_mem_mbytes": 500,
    "backends.cudnn.fused_normalization_add_relu": True,
    "backends.cudnn.conv_heuristic_search_algo": True,
    "backends.cudnn.enabled": True,
    "backends.cudnn.benchmark": False,
    "backends.cudnn.deterministic": False,
    "backends.cudnn.allow_tf32": True,
    "backends.cuda.matmul.allow_tf32": False,
    "backends.cuda.matmul.allow_fp16_reduced_precision_reduction": True,
    "backends.cuda.matmul.allow_bf16_reduced_precision_reduction": True,
    "backends.cuda.graph_replay": True,
    "deterministic_algorithms": False,
}
_LEAST = {"boxing.nccl.fusion_max_ops_num": 1, "boxing.nccl.stream_num": 1}

_values = dict(_INITIAL)


class SettingTypeError(TypeError, AssertionError, RuntimeError):
    """OneFlow programs expect an ``AssertionError``, and PyTorch's a ``RuntimeError``."""


def snapshot() -> Mapping[str, object]:
    """Every resource setting by name, as it stands now. The mapping is read-only."""
    return types.MappingProxyType(dict(_values))


def assign(name: str, value: Any) -> None:
    kind = type(_INITIAL[name])
    if isinstance(value, bool) != (kind is bool) or not hasattr(value, "__index__"):
        raise SettingTypeError(f"{name}: expected {kind.__name__}, got {value!r}")
    number, least = operator.index(value), _LEAST.get(name, 0)
    if number < least:
        raise ValueError(f"{name}: expected at least {least}, got {number}")
    _values[name] = kind(number)
    _tell_core()


def _tell_core() -> None:
    cudnn, matmul = "backends.cudnn.", "backends.cuda.matmul.allow_"
    heuristic = _values[cudnn + "conv_heuristic_search_algo"] and not _values[cudnn + "benchmark"]
    reduced = [_values[f"{matmul}{half}_reduced_precision_reduction"] for half in ("fp16", "bf16")]
    for name, value in {
        "matmul_tf32": _values[matmul + "tf32"],
        "convolution_tf32": _values[cudnn + "allow_tf32"],
        "reduced_precision_sums": all(reduced),
        "deterministic": _values[cudnn + "deterministic"] or _values["deterministic_algorithms"],
        "time_algorithms": not heuristic,
        "fuse_norm_add_relu": _values[cudnn + "fused_normalization_add_relu"],
        "replay_graphs": _values["backends.cuda.graph_replay"],
    }.items():
        _C._set_accelerator_setting(name, bool(value))


def setter(name: str, *default: bool) -> Callable[..., None]:
    """The public function that sets ``name``, whose argument may have a default."""

    def set_value(val: bool | int) -> None:
        assign(name, val)

    set_value.__defaults__ = default or None
    set_value.__doc__ = f"Sets {name!r}, at first {_INITIAL[name]}, for graphs compiled afterwards."
    return set_value


class Flag:
    """A bool setting as an attribute, the way PyTorch spells its own."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> bool:
        return bool(_values[self._name])

    def __set__(self, instance: object, value: bool) -> None:
        assign(self._name, value)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Makes GPU kernels give the same bits on every run, as the CPU's always do.

    ``warn_only`` has no effect, since every op has such a kernel.
    """
    assign("deterministic_algorithms", mode)


def are_deterministic_algorithms_enabled() -> bool:
    """Whether ``use_deterministic_algorithms`` is on."""
    return bool(_values["deterministic_algorithms"])


def set_float32_matmul_precision(precision: str) -> None:
    """Unless it is "highest", float32 matrix products on a GPU may use TF32."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"expected 'highest', 'high' or 'medium', got {precision!r}")
    assign("backends.cuda.matmul.allow_tf32", precision != "highest")


def get_float32_matmul_precision() -> str:
    """Gives "high" if float32 matrix products may use TF32, and otherwise "highest"."""
    return "high" if _values["backends.cuda.matmul.allow_tf32"] else "highest"
