"""Collectives in place. Each is one of the core's ops, and records no gradient."""

from __future__ import annotations

import enum
import math
import operator
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from oneflow import _C
from oneflow._C import Tensor
from oneflow.distributed._deadlines import seconds_of
from oneflow.distributed._groups import GroupLike, ProcessGroup, find_or_warn
from oneflow.distributed._work import Work


class ReduceOp(enum.Enum):
    """How the ranks' values are combined. For bools, SUM is an or."""

    SUM = 0
    PRODUCT = 1
    MIN = 2
    MAX = 3
    AVG = 4
    BAND = 5
    BOR = 6
    BXOR = 7


class Kind(enum.IntEnum):
    ALL_REDUCE = 0
    BROADCAST = 1
    ALL_GATHER = 2
    REDUCE_SCATTER = 3
    ALL_TO_ALL = 4
    BARRIER = 5


class Call(NamedTuple):
    """The members compare ``label``, which starts with the function's name. Errors show it."""

    kind: Kind
    group: ProcessGroup
    label: str
    op: ReduceOp = ReduceOp.SUM
    root: int = 0
    counts: Sequence[int] = ()
    receive_counts: Sequence[int] = ()
    timeout: float | None = None

    def run(self, input: Tensor, outputs: Sequence[Tensor], async_op: bool = False) -> Work | None:
        """The result's elements fill ``outputs``, one after another."""
        if not isinstance(self.op, ReduceOp):
            raise TypeError(f"{self.label}: op must be a ReduceOp, got {self.op!r}")
        # Autograd takes no note of the write, as in PyTorch.
        source = input.data
        targets = [source if each is input else each.data for each in outputs]
        in_place = self.kind in (Kind.ALL_REDUCE, Kind.BROADCAST, Kind.BARRIER)
        is_direct = len(targets) == 1 and targets[0].is_contiguous()
        if in_place:
            source = result = source.contiguous()
        elif is_direct:
            result = targets[0].view(targets[0].numel())
        else:
            result = source.new_empty(sum(each.numel() for each in targets))

        def deliver() -> None:
            start, flat = 0, result.view(result.numel())
            for target in targets:
                target.copy_(flat[start : start + target.numel()].view(target.shape))
                start += target.numel()

        group = self.group
        in_background = bool(async_op) and not _C._is_tracing()
        native = _C._collective(
            *(self.kind, group.id, self.op.value, self.root, self.counts, self.receive_counts),
            *(self.label, self.timeout, source, result, in_background),
        )
        work = Work(native, outputs, None if is_direct else deliver)
        if not in_background:
            # Earlier work has ended by now, though the user may never wait for it.
            while group.undelivered and not _C._is_tracing():
                group.undelivered.pop(0).wait()
            work.wait()
        elif not is_direct:
            group.undelivered = [*(w for w in group.undelivered if not w.is_completed()), work]
        return work if async_op else None


def require_tensor(origin: str, name: str, value: object, like: Tensor | None = None) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{origin}: {name} must be a tensor, got {type(value).__name__}")
    if like is not None and (value.dtype, value.device) != (like.dtype, like.device):
        raise ValueError(
            f"{origin}: {name} must be {like.dtype} on {like.device}, "
            f"got {value.dtype} on {value.device}"
        )


def _sizes_of(
    origin: str, name: str, tensors: Sequence[Tensor] | None, like: Tensor, group: ProcessGroup
) -> list[int]:
    """Checks a list that has a tensor for each member."""
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"{origin}: {name} must be a list of tensors, got {type(tensors).__name__}")
    if len(tensors) != group.size():
        raise ValueError(f"{origin}: {name} must have {group.size()} tensors, got {len(tensors)}")
    for index, tensor in enumerate(tensors):
        require_tensor(origin, f"{name}[{index}]", tensor, like)
    return [tensor.numel() for tensor in tensors]


def _telling_shape(tensor: Tensor) -> list[int]:
    return [size for size in tensor.shape if size != 1] or [1]


def _require_same_shape(origin: str, name: str, given: Tensor, expected: Tensor) -> None:
    if _telling_shape(given) != _telling_shape(expected):
        raise ValueError(
            f"{origin}: {name} must have shape {tuple(expected.shape)}, got {tuple(given.shape)}"
        )


def _label(origin: str, parts: Sequence[Tensor]) -> str:
    shapes = [_telling_shape(part) for part in parts]
    return f"{origin} {shapes[0] if shapes.count(shapes[0]) == len(shapes) else shapes}"


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return _C.cat([tensor.data.reshape(tensor.numel()) for tensor in tensors])


def only_at(group: ProcessGroup, root: int, count: int) -> list[int]:
    return [count if member == root else 0 for member in range(group.size())]


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """Replaces ``tensor`` with the reduction of all ranks'. All get the same bits."""
    require_tensor("all_reduce", "tensor", tensor)
    if (found := find_or_warn(group, "all_reduce")) is None:
        return None
    return Call(Kind.ALL_REDUCE, found, "all_reduce", op).run(tensor, [tensor], async_op)


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Replaces ``tensor`` with that of rank ``src``."""
    require_tensor("broadcast", "tensor", tensor)
    if (found := find_or_warn(group, "broadcast")) is None:
        return None
    root = found.position("broadcast", "src", src, group_src)
    return Call(Kind.BROADCAST, found, "broadcast", root=root).run(tensor, [tensor], async_op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Replaces the ``tensor`` of rank ``dst`` with the reduction of all. The others keep theirs."""
    require_tensor("reduce", "tensor", tensor)
    if (found := find_or_warn(group, "reduce")) is None:
        return None
    root = found.position("reduce", "dst", dst, group_dst)
    counts = only_at(found, root, tensor.numel())
    call = Call(Kind.REDUCE_SCATTER, found, _label("reduce", [tensor]), op, counts=counts)
    return call.run(tensor, [tensor] if found.member == root else [], async_op)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """Fills the list with each rank's ``tensor``. Their shapes may differ."""
    require_tensor("all_gather", "tensor", tensor)
    if (found := find_or_warn(group, "all_gather")) is None:
        return None
    counts = _sizes_of("all_gather", "tensor_list", tensor_list, tensor, found)
    _require_same_shape("all_gather", "this rank's entry", tensor_list[found.member], tensor)
    call = Call(Kind.ALL_GATHER, found, _label("all_gather", tensor_list), counts=counts)
    return call.run(tensor, tensor_list, async_op)


def _even_counts(origin: str, whole: Tensor, part: Tensor, group: ProcessGroup) -> list[int]:
    if whole.numel() != part.numel() * group.size():
        raise ValueError(
            f"{origin}: {group.size()} parts of shape {tuple(part.shape)} do not make a tensor of "
            f"shape {tuple(whole.shape)}"
        )
    return [part.numel()] * group.size()


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """Fills the output with the ranks' inputs, joined or stacked along the first dimension."""
    origin = "all_gather_into_tensor"
    require_tensor(origin, "input_tensor", input_tensor)
    require_tensor(origin, "output_tensor", output_tensor, input_tensor)
    if (found := find_or_warn(group, origin)) is None:
        return None
    counts = _even_counts(origin, output_tensor, input_tensor, found)
    call = Call(Kind.ALL_GATHER, found, _label(origin, [input_tensor]), counts=counts)
    return call.run(input_tensor, [output_tensor], async_op)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """Fills ``output`` with the reduction of the entry that each rank's list has for this one."""
    origin = "reduce_scatter"
    require_tensor(origin, "output", output)
    if (found := find_or_warn(group, origin)) is None:
        return None
    counts = _sizes_of(origin, "input_list", input_list, output, found)
    _require_same_shape(origin, "output", output, input_list[found.member])
    call = Call(Kind.REDUCE_SCATTER, found, _label(origin, input_list), op, counts=counts)
    return call.run(_joined(input_list), [output], async_op)


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """Fills ``output`` with this rank's part, along the first dimension, of the reduced inputs."""
    origin = "reduce_scatter_tensor"
    require_tensor(origin, "input", input)
    require_tensor(origin, "output", output, input)
    if (found := find_or_warn(group, origin)) is None:
        return None
    counts = _even_counts(origin, input, output, found)
    call = Call(Kind.REDUCE_SCATTER, found, _label(origin, [output]), op, counts=counts)
    return call.run(input, [output], async_op)


def _rooted(
    origin: str,
    name: str,
    parts: Sequence[Tensor] | None,
    own: Tensor,
    group: ProcessGroup,
    root: int,
) -> tuple[str, list[int], list[int]]:
    """For gather and scatter: the label, and the counts of the list and of ``own``."""
    sizes = [0] * group.size()
    if (group.member == root) != bool(parts):
        raise ValueError(f"{origin}: rank {group.ranks[root]}, and no other, must give {name}")
    if parts:
        sizes = _sizes_of(origin, name, parts, own, group)
        for index, part in enumerate(parts):
            _require_same_shape(origin, f"{name}[{index}]", part, own)
    label = f"{_label(origin, [own])} at rank {group.ranks[root]}"
    return label, sizes, only_at(group, root, own.numel())


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fills the list of rank ``dst``, by default 0, with each rank's ``tensor``."""
    require_tensor("gather", "tensor", tensor)
    if (found := find_or_warn(group, "gather")) is None:
        return None
    root = found.position("gather", "dst", 0 if dst is group_dst is None else dst, group_dst)
    label, listed, own = _rooted("gather", "gather_list", gather_list, tensor, found, root)
    call = Call(Kind.ALL_TO_ALL, found, label, counts=own, receive_counts=listed)
    return call.run(tensor, gather_list or [], async_op)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Fills ``tensor`` with this rank's entry of the list of rank ``src``, by default 0."""
    require_tensor("scatter", "tensor", tensor)
    if (found := find_or_warn(group, "scatter")) is None:
        return None
    root = found.position("scatter", "src", 0 if src is group_src is None else src, group_src)
    label, listed, own = _rooted("scatter", "scatter_list", scatter_list, tensor, found, root)
    call = Call(Kind.ALL_TO_ALL, found, label, counts=listed, receive_counts=own)
    return call.run(
        _joined(scatter_list) if scatter_list else tensor.new_empty(0), [tensor], async_op
    )


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """Sends input i to rank i, and fills output i with what that rank sends this one."""
    origin = "all_to_all"
    if (found := find_or_warn(group, origin)) is None:
        return None
    if not isinstance(input_tensor_list, list | tuple) or not input_tensor_list:
        raise TypeError(f"{origin}: input_tensor_list must be a list of {found.size()} tensors")
    like = input_tensor_list[0]
    require_tensor(origin, "input_tensor_list[0]", like)
    sent = _sizes_of(origin, "input_tensor_list", input_tensor_list, like, found)
    received = _sizes_of(origin, "output_tensor_list", output_tensor_list, like, found)
    call = Call(Kind.ALL_TO_ALL, found, origin, counts=sent, receive_counts=received)
    return call.run(_joined(input_tensor_list), output_tensor_list, async_op)


def _split_counts(name: str, tensor: Tensor, splits: Sequence[int] | None, size: int) -> list[int]:
    rows = tensor.shape[0] if tensor.dim() else -1
    lengths = [operator.index(each) for each in splits] if splits else [rows // size] * size
    if len(lengths) != size or min(lengths) < 0 or sum(lengths) != rows:
        raise ValueError(
            f"all_to_all_single: {name} of shape {tuple(tensor.shape)} cannot be cut into "
            f"{size} parts of {lengths if splits else 'equally many'} rows"
        )
    return [length * math.prod(tensor.shape[1:]) for length in lengths]


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """``all_to_all`` on parts along the first dimension, which by default are equal."""
    origin = "all_to_all_single"
    require_tensor(origin, "input", input)
    require_tensor(origin, "output", output, input)
    if (found := find_or_warn(group, origin)) is None:
        return None
    sent = _split_counts("input", input, input_split_sizes, found.size())
    received = _split_counts("output", output, output_split_sizes, found.size())
    call = Call(Kind.ALL_TO_ALL, found, origin, counts=sent, receive_counts=received)
    return call.run(input, [output], async_op)


def barrier(
    group: GroupLike = None,
    async_op: bool = False,
    device_ids: Sequence[int] | None = None,
    timeout: timedelta | None = None,
) -> Work | None:
    """Waits for all ranks, each of which first waits for its current GPU stream, if it has one.

    The group's earlier work is done when it returns. ``device_ids`` has no effect.
    """
    if (found := find_or_warn(group, "barrier")) is None:
        return None
    seconds = None if timeout is None else seconds_of(timeout, "barrier")
    cuda = sys.modules.get("oneflow.cuda")
    call = Call(Kind.BARRIER, found, "barrier", timeout=seconds)
    nothing = _C.empty(0, dtype=_C.uint8, device="cpu")
    if async_op or _C._is_tracing() or not (cuda and cuda.is_initialized()):
        return call.run(nothing, [nothing], async_op)
    cuda.current_stream().synchronize()
    call.run(nothing, [nothing])
    # The group's work in the background is queued only by now, on the communication stream.
    cuda.synchronize()
    return None


def monitored_barrier(
    group: GroupLike = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
) -> None:
    """``barrier``, which names every missing rank, whatever ``wait_all_ranks`` is."""
    barrier(
        group, timeout=timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout
    )
