"""What a graph's settings make of its global tensors: ZeRO, auto-parallel and fused collectives.

ZeRO splits a broadcast parameter where it lies, so its gradient is scattered to it and its
optimizer state is made split, by the rules that hold for any tensor. Only the model's ops still see
it whole. The stages differ in when collectives run:

    stage  parameters are gathered  gradients are scattered
    1      once a call              once a call
    2      once a call              as each is computed
    3      for each op              as each is computed
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from oneflow import _C, _resources
from oneflow._C import Tensor
from oneflow._placement import placement
from oneflow.sbp import _BROADCAST


class Zero(NamedTuple):
    stage: int
    shard_min_size: int
    restores: bool


class _Split(NamedTuple):
    before: tuple[int, ...]
    after: tuple[int, ...]
    zero: Zero


# By the parameter's identity, so that every graph that shares it knows.
_splits: dict[int, _Split] = {}


def _split_of(param: Tensor) -> _Split | None:
    split = _splits.get(id(param))
    return split if split is not None and split.after == _C._sbp_of(param) else None


def _zero_layout(param: Tensor, sbp: tuple[int, ...], least: int) -> tuple[int, ...]:
    """``sbp`` with its first broadcast axis split, if that leaves pieces large enough."""
    mesh = (placement._of(param.device) or placement.all("cpu"))._mesh
    piece = param.numel() // math.prod(n for n, code in zip(mesh, sbp, strict=True) if code >= 0)
    for axis, parts in enumerate(mesh):
        # One that another axis splits already would need more than an all-gather.
        dims = sorted((d for d, size in enumerate(param.shape) if size >= parts), key=sbp.count)
        if sbp[axis] == _BROADCAST and parts > 1 and dims and piece // parts >= least:
            return (*sbp[:axis], dims[0], *sbp[axis + 1 :])
    return sbp


def split_parameters(params: Iterable[Tensor], zero: Zero) -> None:
    for param in params:
        known = _split_of(param)
        before = known.before if known else _C._sbp_of(param)
        _C._respread(param, _zero_layout(param, before, zero.shard_min_size))
        if id(param) not in _splits:
            weakref.finalize(param, _splits.pop, id(param))
        _splits[id(param)] = _Split(before, _C._sbp_of(param), zero)


def _fusion() -> list[int]:
    settings: Mapping[str, Any] = _resources.snapshot()
    kinds = ("all_reduce", "reduce_scatter", "all_gather")
    return [
        *(int(settings["boxing.fusion"] and settings[f"boxing.nccl.fuse_{k}"]) for k in kinds),
        min(settings["boxing.nccl.fusion_threshold_mbytes"], 2**40) * 2**20,
        min(settings["boxing.nccl.fusion_max_ops_num"], 2**40),
    ]


class Parallel:
    """The part of one trace that concerns global parameters."""

    def __init__(self, options: dict[str, Any], params: list[Tensor], trained: list[Tensor]):
        self._options = options
        self._trained = trained
        self._splits = [
            (param, split)
            for param in params
            if (split := _split_of(param)) and split.before != split.after
        ]
        self._searched = [param for param in params if not _split_of(param)]

    def begin_step(self) -> None:
        settings, zero = _resources.snapshot(), self._options["zero"]
        stage = zero.stage if zero else 0
        _C._trace_boxing(
            not settings["boxing.nccl.disable_group_boxing_by_dst_parallel"] and stage < 3,
            bool(settings["boxing.nccl.use_compute_stream"])
            or stage > 1
            or self._options["micro_batches"] > 1,
        )
        restored = [(param, split) for param, split in self._splits if split.zero.restores]
        for once in (True, False) if restored else ():
            own = [(param, split) for param, split in restored if (split.zero.stage < 3) == once]
            _C._trace_section("begin")
            params, sbps = [param for param, _ in own], [split.before for _, split in own]
            _C._trace_read_as(params, sbps, _fusion(), once)
            _C._trace_section("step")
        if self._options["auto_parallel"]:
            costs = self._options["step_cost"], self._options["collective_cost"]
            _C._trace_search(self._searched, *costs)
            return
        scattered = {id(param) for param, split in self._splits if split.zero.stage > 1}
        for param in self._trained:
            if id(param) not in scattered:
                _C._trace_keep_grad(param)

    def end_step(self) -> None:
        params = [param for param, _ in self._splits]
        _C._trace_read_as(params, [()] * len(params), _fusion(), False)


def reduce_gradients(params: list[Tensor], grads: dict[int, Tensor]) -> dict[int, Tensor]:
    """``grads``, with each that is global spread as its parameter is."""
    params = [
        param
        for param in params
        if param.is_global and id(param) in grads and grads[id(param)].sbp != param.sbp
    ]
    sbps = [_C._sbp_of(param) for param in params]
    spread = _C._spread_all([grads[id(param)] for param in params], sbps, _fusion())
    return grads | dict(zip(map(id, params), spread, strict=True))
