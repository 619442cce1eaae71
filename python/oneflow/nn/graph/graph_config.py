"""The options of a graph."""

from __future__ import annotations

from collections.abc import Callable, Sized
from typing import Any

from oneflow import _C
from oneflow.nn.graph._parallel import Zero


def _require(holds: bool, caller: str, expected: str, received: object) -> None:
    if not holds:
        raise AssertionError(f"{caller}: expected {expected}, got {received!r}")


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 1


def _cost(caller: str, value: float) -> float:
    _require(isinstance(value, int | float) and 0 <= value < 1e100, caller, "a number >= 0", value)
    return float(value)


class _Hint:
    """A method that checks and records its value, which has no effect."""

    def __init__(self, default: Any, choices: tuple[str, ...] = ()) -> None:
        self.default, self.choices = default, choices

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, config: GraphConfig, owner: type | None = None) -> Callable[..., None]:
        def record(mode: Any = self.default) -> None:
            """Has no effect, and records its value in ``hints``."""
            valid = mode in self.choices if self.choices else isinstance(mode, bool)
            _require(valid, self.name, f"one of {self.choices}" if self.choices else "a bool", mode)
            config.hints[self.name] = mode

        return record


class GraphConfig:
    """``graph.config``. A change takes effect at the next call, which traces again."""

    def __init__(self, optimizers: Sized = ()) -> None:
        self._optimizers = optimizers
        self._traced: dict[str, Any] = {
            "amp_dtype": None,
            "micro_batches": 1,
            "zero": None,
            "auto_parallel": False,
            "ignores_sbp": False,
            "step_cost": 0.05,
            "collective_cost": 16500.0,
        }
        self._shard_min_size = 1024
        self.hints: dict[str, Any] = {}

    @property
    def training(self) -> bool:
        """Whether the graph has an optimizer."""
        return len(self._optimizers) > 0

    def enable_amp(self, mode: bool = True, *, dtype: _C.dtype = _C.float16) -> None:
        """Traces ``build`` under ``autocast``. Parameters and their updates keep their dtype."""
        _require(isinstance(mode, bool), "enable_amp", "a bool", mode)
        _require(dtype in (_C.float16, _C.bfloat16), "enable_amp", "float16 or bfloat16", dtype)
        self._traced["amp_dtype"] = dtype if mode else None

    def set_gradient_accumulation_steps(self, value: int) -> None:
        """Runs each call as ``value`` micro-batches, and updates once with their mean gradient."""
        _require(_is_count(value), "set_gradient_accumulation_steps", "an integer >= 1", value)
        self._traced["micro_batches"] = value

    def enable_zero(
        self,
        mode: bool = True,
        *,
        stage: int = 2,
        shard_min_size: int = 1024,
        shard_restore_level: int = 1,
    ) -> None:
        """Splits broadcast parameters, their gradients and their optimizer state across ranks.

        Args:
            stage: 1 gathers the parameters and scatters the gradients once a call. 2 scatters each
                gradient as it is computed. 3 also gathers a parameter for each op that reads it.
            shard_min_size: a parameter whose pieces would have fewer elements stays as it is.
            shard_restore_level: with 0, ops see the parameters split. 1 and 2 are the same.
        """
        name, level = "enable_zero", shard_restore_level
        _require(isinstance(mode, bool), name, "a bool", mode)
        _require(stage in (1, 2, 3), name, "a stage from 1 to 3", stage)
        _require(_is_count(shard_min_size), name, "a shard_min_size >= 1", shard_min_size)
        _require(level in (0, 1, 2), name, "a shard_restore_level from 0 to 2", level)
        self._traced["zero"] = Zero(stage, shard_min_size, level > 0) if mode else None

    def set_zero_redundancy_optimizer_mode(self, mode: str = "distributed_split") -> None:
        """The older spelling of ``enable_zero``."""
        choices = ("distributed_split", "non_distributed")
        _require(mode in choices, "set_zero_redundancy_optimizer_mode", f"one of {choices}", mode)
        self.enable_zero(mode == "distributed_split", stage=1, shard_min_size=self._shard_min_size)

    def set_zero_redundancy_optimizer_min_size_after_split(self, value: int) -> None:
        """The older spelling of ``shard_min_size``."""
        name = "set_zero_redundancy_optimizer_min_size_after_split"
        _require(_is_count(value), name, "an integer >= 1", value)
        self._shard_min_size = value
        if self._traced["zero"]:
            self._traced["zero"] = self._traced["zero"]._replace(shard_min_size=value)

    def set_outputs_buffer_size(self, value: int = 2) -> None:
        """Has no effect, and records its value in ``hints``."""
        _require(_is_count(value), "set_outputs_buffer_size", "an integer >= 1", value)
        self.hints["set_outputs_buffer_size"] = value

    def enable_auto_parallel(self, mode: bool = True) -> None:
        """Chooses the sbps of all ops and parameters together, for the least time on each rank."""
        _require(isinstance(mode, bool), "enable_auto_parallel", "a bool", mode)
        self._traced["auto_parallel"] = mode

    def enable_auto_parallel_ignore_user_sbp_config(self, mode: bool = True) -> None:
        """Lets that search drop each ``to_global`` in ``build`` that keeps the placement."""
        name = "enable_auto_parallel_ignore_user_sbp_config"
        _require(isinstance(mode, bool), name, "a bool", mode)
        self._traced["ignores_sbp"] = mode

    def set_auto_parallel_computation_cost_ratio(self, ratio: float) -> None:
        """The bytes that a rank sends in the time of one multiply-add; at first 0.05."""
        self._traced["step_cost"] = _cost("set_auto_parallel_computation_cost_ratio", ratio)

    def set_auto_parallel_wait_time(self, cost: float) -> None:
        """The bytes that a rank sends while a collective starts; at first 16500."""
        self._traced["collective_cost"] = _cost("set_auto_parallel_wait_time", cost)

    allow_fuse_model_update_ops = _Hint(True)
    allow_fuse_add_to_output = _Hint(True)
    allow_fuse_cast_scale = _Hint(True)
    enable_multi_tensor_update = _Hint(True)
    enable_fused_model_update_cast = _Hint(True)
    enable_cudnn_conv_heuristic_search_algo = _Hint(True)
    enable_compress_memory = _Hint(True)
    enable_choose_best_memory_allocation = _Hint(True)
    enable_straighten_algorithm = _Hint(
        "MemoryFirst", ("Disable", "SpeedFirst", "MemoryFirst", "OverlapCpuGpu", "DelayShortGpu")
    )
    enable_auto_parallel_trunk_algo = _Hint(True)
    enable_auto_parallel_sbp_collector = _Hint(True)
    enable_auto_memory = _Hint(
        "AdaptiveMemory",
        ("Disable", "SlightMemoryDown", "ModerateMemoryDown", "HeavyMemoryDown", "AdaptiveMemory"),
    )

    def __repr__(self) -> str:
        return f"(CONFIG:config:GraphConfig(training={self.training}, ))"
