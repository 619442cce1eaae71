"""Data parallelism: each rank has the whole model and a part of the batch."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow._nesting import map_tensors
from oneflow.distributed import _groups, all_gather_into_tensor, all_gather_object
from oneflow.nn.modules.module import Module
from oneflow.nn.modules.sync_batchnorm import SyncBatchNorm

_NAME = "DistributedDataParallel"
_DEFAULT_BUCKET_MB = 25


def _describe(tensor: Tensor) -> str:
    text = f"{tensor.dtype} {list(tensor.shape)} on {tensor.device.type}"
    if tensor.requires_grad and not tensor.is_contiguous():
        text += f" with strides {list(tensor.stride())}"
    return text + (", trained" if tensor.requires_grad else "")


def _require_same(kind: str, named: list[tuple[str, Tensor]], group: _groups.ProcessGroup) -> None:
    """Raises on every rank, or on none. Names need not agree."""
    ours = [(name, _describe(tensor)) for name, tensor in named]
    digest = zlib.crc32(repr([text for _, text in ours]).encode())
    digests = _C.empty(group.size(), dtype=_C.int64, device="cpu")
    all_gather_into_tensor(digests, _C.tensor([digest], device="cpu"), group)
    if set(digests.tolist()) == {digest}:
        return
    lists: list[Any] = [None] * group.size()
    all_gather_object(lists, ours, group)
    for index, entries in enumerate(itertools.zip_longest(*lists, fillvalue=("nothing", ""))):
        other = next((m for m, entry in enumerate(entries) if entry[1] != entries[0][1]), 0)
        if other:
            sides = (
                f"\n  rank {group.ranks[m]} has {len(lists[m])}, and there {' '.join(entries[m])}"
                for m in (0, other)
            )
            raise RuntimeError(
                f"{_NAME}: the ranks' {kind} differ at number {index}:{''.join(sides)}"
            )


def _hook_outputs(output: Any, hook: Callable[[Tensor], None]) -> None:
    if isinstance(output, Tensor):
        if output.grad_fn is not None:
            output.register_hook(hook)
    elif isinstance(output, tuple | list | dict):
        for item in output.values() if isinstance(output, dict) else output:
            _hook_outputs(item, hook)
    elif dataclasses.is_dataclass(output):
        for field in dataclasses.fields(output):
            _hook_outputs(getattr(output, field.name, None), hook)


class DistributedDataParallel(Module):
    """Gives ``module`` the same weights on all ranks, and averages its gradients during backward.

    Attributes that the wrapper lacks are read from ``module``.

    Args:
        device_ids: one device, to which the inputs are moved.
        broadcast_buffers: False keeps each rank's own buffers, at the start and ever after.
        forward_sync_buffers: False stops only their copy before each forward pass.
        init_sync: compare the ranks' models, and copy the first rank's values.
        broadcast_parameters: False leaves the parameters out of that copy.
        bucket_cap_mb: the gradients that travel together, in MiB; by default 25.
        bucket_size: the most parameters in a bucket. ``use_bucket=False`` makes it 1.
        static_graph: promises that all ranks use the same parameters. Only a model with
            ``SyncBatchNorm`` needs that for its buckets to travel while backward goes on.

    ``output_device``, ``dim``, ``find_unused_parameters``, ``check_reduction`` and
    ``gradient_as_bucket_view`` have no effect: unused parameters are always found, and gradients
    always live in the buckets.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[_C.device | str | int] | None = None,
        output_device: _C.device | str | int | None = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: _groups.GroupLike = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        *,
        forward_sync_buffers: bool | None = None,
        broadcast_parameters: bool = True,
        bucket_size: int | None = None,
        use_bucket: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(module, Module):
            raise TypeError(f"{_NAME}: expected a Module, got {type(module).__name__}")
        if bucket_cap_mb is not None and not 0 <= bucket_cap_mb < math.inf:
            raise ValueError(f"{_NAME}: bucket_cap_mb must be 0 or more, got {bucket_cap_mb}")
        if bucket_size is not None and bucket_size < 1:
            raise ValueError(f"{_NAME}: bucket_size must be 1 or more, got {bucket_size}")
        self.module = module
        self.device_ids = list(device_ids) if device_ids else None
        self.output_device, self.dim = output_device, dim
        self.process_group = _groups.require(process_group, _NAME)
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.bucket_bytes_cap = min(
            int((_DEFAULT_BUCKET_MB if bucket_cap_mb is None else bucket_cap_mb) * 2**20),
            sys.maxsize,
        )
        self._bucket_size = (bucket_size or sys.maxsize) if use_bucket else 1
        shares_buffers = broadcast_buffers is None or bool(broadcast_buffers)
        self.broadcast_buffers = (
            shares_buffers if forward_sync_buffers is None else forward_sync_buffers
        )
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self._input_device = self._check_devices()

        if init_sync and self.process_group.size() > 1:
            parameters = self._shared(module.named_parameters())
            buffers = self._shared(module.named_buffers()) if shares_buffers else []
            _require_same("parameters", parameters, self.process_group)
            _require_same("buffers", buffers, self.process_group)
            self._broadcast("weights", (parameters if broadcast_parameters else []) + buffers)
        self._make_reducer()

    def _check_devices(self) -> _C.device | None:
        if self.device_ids is None:
            return None
        devices = {parameter.device for parameter in self.module.parameters()}
        if len(self.device_ids) > 1 or len(devices) > 1 or _C.device("cpu") in devices:
            raise ValueError(
                f"{_NAME}: device_ids must be None, or the one GPU that the module is on; got "
                f"{self.device_ids} for a module on {sorted(map(str, devices))}"
            )
        return _C.device(self.device_ids[0])

    def _shared(self, named: Iterator[tuple[str, Tensor]]) -> list[tuple[str, Tensor]]:
        ignored = getattr(self.module, "_ddp_params_and_buffers_to_ignore", ())
        return [(name, tensor) for name, tensor in named if name not in ignored]

    def _broadcast(self, what: str, named: list[tuple[str, Tensor]]) -> None:
        tensors = [tensor for _, tensor in named]
        _C._broadcast_all(tensors, self.process_group.id, 0, f"{_NAME}'s {what}")

    def _make_reducer(self) -> None:
        self._reducer = None
        if self.process_group.size() == 1:
            return
        # Ranks that use different parameters would start a bucket at different points among the
        # collectives of the backward pass.
        communicates = any(isinstance(each, SyncBatchNorm) for each in self.module.modules())
        self._reducer = _C._new_reducer(
            [parameter for _, parameter in self._shared(self.module.named_parameters())],
            *(self.process_group.id, self.bucket_bytes_cap, self._bucket_size),
            bool(self.static_graph) or not communicates,
        )

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if (device := self._input_device) is not None:
            inputs, kwargs = map_tensors(lambda each: each.to(device), (inputs, kwargs))
        if (reducer := self._reducer) is None:
            return self.module(*inputs, **kwargs)
        averages = _C.is_grad_enabled() and bool(self.require_backward_grad_sync)
        if _C.is_grad_enabled():
            reducer.prepare(averages)
        # Each rank's buffers have drifted since the last step. A job does the same on every call.
        is_traced = _C._is_tracing()
        if self.broadcast_buffers and (averages if is_traced else self.require_forward_param_sync):
            self._broadcast("buffers", self._shared(self.module.named_buffers()))
        if not is_traced:
            self.require_forward_param_sync = averages

        output = self.module(*inputs, **kwargs)
        # This rank must take part even if none of its parameters gets a gradient.
        if averages:
            _hook_outputs(output, reducer.note_output)
        return output

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of forward passes inside only add up. The next other pass averages them."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    def __getattr__(self, name: str) -> Any:
        module = vars(self).get("_modules", {}).get("module")
        if name == "module" and module is not None:
            return module
        try:
            return super().__getattr__(name)
        except AttributeError:
            if module is None or name.startswith("__"):
                raise
        return getattr(module, name)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_reducer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._make_reducer()
