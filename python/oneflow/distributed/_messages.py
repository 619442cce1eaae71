"""Tensors from one rank to another. Those with the same group and tag arrive in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oneflow import _C
from oneflow._C import Tensor
from oneflow.distributed._collectives import require_tensor
from oneflow.distributed._groups import GroupLike, find_or_warn
from oneflow.distributed._work import Work

_ANY_RANK = -1


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Starts to send a copy of ``tensor``, which may be changed at once."""
    require_tensor("send", "tensor", tensor)
    if (found := find_or_warn(group, "send")) is None:
        return None
    route = (found.id, found.ranks[found.position("send", "dst", dst, group_dst)], tag)
    source = tensor.data.cpu() if found.through_host else tensor.data
    if _C._is_tracing():
        _C._send(source, *route)
        return Work(None)
    return Work(_C._start_send(source, *route))


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Sends ``tensor``. Unless it is small and on the CPU, this waits for the receiver."""
    if work := isend(tensor, dst, group, tag, group_dst):
        work.wait()


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Starts to receive into ``tensor``, from any rank if none is named."""
    require_tensor("recv", "tensor", tensor)
    if (found := find_or_warn(group, "recv")) is None:
        return None
    peer = _ANY_RANK
    if src is not None or group_src is not None:
        peer = found.ranks[found.position("recv", "src", src, group_src)]
    target = tensor.data
    device = _C.device("cpu") if found.through_host else target.device
    landing = target
    if device != target.device or not target.is_contiguous():
        landing = target.new_empty(target.shape, device=device)
    if not _C._is_tracing():
        native = _C._start_receive(landing, found.id, peer, tag)
        return Work(native, [tensor], None if landing is target else lambda: target.copy_(landing))
    if peer == _ANY_RANK:
        raise _C.TracingError("recv: a graph must name the rank that it receives from")
    # A job's ops run in order, so this one comes where the result is waited for.
    work = Work(None, [tensor], lambda: target.copy_(_C._receive(landing, found.id, peer, tag)))
    work._source = peer
    return work


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Receives into ``tensor``, and returns the sender's rank."""
    if (work := irecv(tensor, src, group, tag, group_src)) is None:
        return -1
    try:
        return work.source_rank()
    except BaseException:
        # Or it would take the message that is meant for the next call.
        if work._native is not None:
            work._native.abandon_receive()
        raise


class P2POp:
    """A call of ``isend`` or ``irecv``, for ``batch_isend_irecv`` to make."""

    def __init__(
        self,
        op: Callable[..., Work | None],
        tensor: Tensor,
        peer: int | None = None,
        group: GroupLike = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"P2POp: op must be isend or irecv, got {op!r}")
        require_tensor("P2POp", "tensor", tensor)
        self.op, self.tensor, self.group, self.tag = op, tensor, group, tag
        self.peer, self.group_peer = peer, group_peer


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts them all. Their order cannot cause a deadlock."""
    if not p2p_op_list or not all(isinstance(each, P2POp) for each in p2p_op_list):
        raise ValueError("batch_isend_irecv: expected a list of one or more P2POp")
    works = (
        each.op(each.tensor, each.peer, each.group, each.tag, each.group_peer)
        for each in p2p_op_list
    )
    return [work for work in works if work is not None]
