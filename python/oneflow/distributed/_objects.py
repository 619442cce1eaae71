"""Collectives on Python objects. These unpickle what the other ranks send, and so trust them.

The bytes always go over Gloo, so ``device`` and ``use_batch`` have no effect.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.distributed._collectives import Call, Kind
from oneflow.distributed._groups import GroupLike, ProcessGroup, find_or_warn
from oneflow.distributed._messages import recv, send

_OBJECT_TAG = -2


def _pack(value: object) -> Tensor:
    import numpy as np

    data = bytearray(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    return _C.from_numpy(np.frombuffer(data, np.uint8))


def _unpack(data: Tensor) -> Any:
    return pickle.loads(data.numpy().data)


def _room_for(size: int) -> Tensor:
    return _C.empty(size, dtype=_C.uint8, device="cpu")


def _exchange(label: str, group: ProcessGroup, parts: dict[int, Tensor]) -> list[Any]:
    """Sends each part to its member, and returns the objects that come, in the members' order."""
    ones = [1] * group.size()
    sent = [parts[member].numel() if member in parts else 0 for member in range(group.size())]
    sizes = _C.tensor(sent, device="cpu")
    Call(Kind.ALL_TO_ALL, group, label, counts=ones, receive_counts=ones).run(sizes, [sizes])
    received = sizes.tolist()
    data = _room_for(sum(received))
    call = Call(Kind.ALL_TO_ALL, group, label, counts=sent, receive_counts=received)
    call.run(_C.cat([_room_for(0), *parts.values()]), [data])
    return [_unpack(part) for part in data.split(received) if part.numel()]


def _require_list(origin: str, name: str, value: object, least: int, most: int | None) -> None:
    if not isinstance(value, list) or not least <= len(value) <= (
        len(value) if most is None else most
    ):
        expected = f" of {least} items" if most else " that is not empty" if least else ""
        raise ValueError(f"{origin}: {name} must be a list{expected}")


def _replace(origin: str, object_list: list[Any], received: list[Any]) -> None:
    if len(received) != len(object_list):
        raise ValueError(
            f"{origin}: {len(received)} objects were sent, but this rank's list has "
            f"{len(object_list)}"
        )
    object_list[:] = received


def all_gather_object(object_list: list[Any], obj: object, group: GroupLike = None) -> None:
    """Fills the list with each rank's ``obj``."""
    origin = "all_gather_object"
    if (found := find_or_warn(group, origin)) is None:
        return
    _require_list(origin, "object_list", object_list, found.size(), found.size())
    own, sizes = _pack(obj), _C.empty(found.size(), dtype=_C.int64, device="cpu")
    call = Call(Kind.ALL_GATHER, found, origin, counts=[1] * found.size())
    call.run(_C.tensor([own.numel()], device="cpu"), [sizes])
    counts = sizes.tolist()
    data = _room_for(sum(counts))
    call._replace(counts=counts).run(own, [data])
    object_list[:] = [_unpack(part) for part in data.split(counts)]


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: GroupLike = None,
    group_dst: int | None = None,
) -> None:
    """Fills the list of rank ``dst``, by default 0, with each rank's ``obj``."""
    origin = "gather_object"
    if (found := find_or_warn(group, origin)) is None:
        return
    root = found.position(origin, "dst", 0 if dst is group_dst is None else dst, group_dst)
    if found.member == root:
        _require_list(origin, "object_gather_list", object_gather_list, found.size(), found.size())
    received = _exchange(f"{origin} at rank {found.ranks[root]}", found, {root: _pack(obj)})
    if found.member == root and object_gather_list is not None:
        object_gather_list[:] = received


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: Sequence[Any] | None = None,
    src: int | None = None,
    group: GroupLike = None,
    group_src: int | None = None,
) -> None:
    """Sets the output's first item to this rank's entry of the list of ``src``, by default 0."""
    origin = "scatter_object_list"
    if (found := find_or_warn(group, origin)) is None:
        return
    root = found.position(origin, "src", 0 if src is group_src is None else src, group_src)
    _require_list(origin, "scatter_object_output_list", scatter_object_output_list, 1, None)
    parts = {}
    if found.member == root:
        items = list(scatter_object_input_list or ())
        _require_list(origin, "scatter_object_input_list", items, found.size(), found.size())
        parts = dict(enumerate(map(_pack, items)))
    label = f"{origin} at rank {found.ranks[root]}"
    [scatter_object_output_list[0]] = _exchange(label, found, parts)


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: GroupLike = None,
    device: _C.device | None = None,
    group_src: int | None = None,
) -> None:
    """Replaces the list's items with those of rank ``src``, by default 0."""
    origin = "broadcast_object_list"
    if (found := find_or_warn(group, origin)) is None:
        return
    root = found.position(origin, "src", 0 if src is group_src is None else src, group_src)
    _require_list(origin, "object_list", object_list, 0, None)
    call = Call(Kind.BROADCAST, found, origin, root=root)
    data = _pack(object_list) if found.member == root else _room_for(0)
    size = _C.tensor(data.numel(), device="cpu")
    call.run(size, [size])
    call.run(data.resize_(int(size)), [data])
    if found.member != root:
        _replace(origin, object_list, _unpack(data))


def send_object_list(
    object_list: Sequence[Any],
    dst: int | None = None,
    group: GroupLike = None,
    device: _C.device | None = None,
    group_dst: int | None = None,
    use_batch: bool = False,
) -> None:
    """Sends the items, for ``recv_object_list``."""
    data = _pack(list(object_list))
    for message in (_C.tensor(data.numel(), device="cpu"), data):
        send(message, dst, group, _OBJECT_TAG, group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: GroupLike = None,
    device: _C.device | None = None,
    group_src: int | None = None,
    use_batch: bool = False,
) -> int:
    """Replaces the list's items with those sent, and returns the sender's rank."""
    _require_list("recv_object_list", "object_list", object_list, 0, None)
    size = _C.tensor(0, device="cpu")
    sender = recv(size, src, group, _OBJECT_TAG, group_src)
    if sender >= 0:
        data = _room_for(int(size))
        recv(data, sender, group, _OBJECT_TAG)
        _replace("recv_object_list", object_list, _unpack(data))
    return sender
