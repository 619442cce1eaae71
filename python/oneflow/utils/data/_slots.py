"""How a batch gets from a worker to the loader.

Note [Batch slots]: a worker owns a few slots of shared memory, which the loader maps once. The
large tensors of a batch lie in one slot, and are collated straight into it. The loader lends them
to the user as parts of the slot, and tells the worker to reuse it only when no part is alive. Small
tensors are copied, so that keeping the labels does not keep the images. Without shared memory,
everything goes through the socket.
"""

from __future__ import annotations

import collections
import io
import itertools
import os
import pickle
from typing import Any, NamedTuple

from oneflow import _C, _pickling, _shared_memory
from oneflow._C import Tensor, UntypedStorage
from oneflow._storages import storage_from_bytes
from oneflow.overrides import DisableTorchFunction
from oneflow.utils.data.collate import LEAST_SHARED_BYTES

_ALIGNMENT = 64
# A user who keeps more batches of one worker gets copies, which bounds the shared memory.
_MOST_LENT = 4

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class Packet(NamedTuple):
    """A batch. Each place is the bytes themselves, or their offset and number in the slot."""

    slot: int | None
    new_slot_bytes: int
    dropped_slots: list[int]
    # Those of the large tensors, then that of the pickle.
    places: list[bytes | tuple[int, int]]


def _aligned(nbytes: int) -> int:
    return nbytes + -nbytes % _ALIGNMENT


def _dense_bytes(tensor: Tensor) -> tuple[UntypedStorage, tuple[int, ...]]:
    """Just the tensor's elements, for it may be one row of the dataset, and their strides."""
    host = tensor.detach().cpu()
    if not host.is_contiguous() and _C.empty_like(host, device="meta").stride() != host.stride():
        host = host.clone()
    offset = host.storage_offset() * host.itemsize if host.numel() else 0
    return host.untyped_storage()._part(offset, host.nbytes), host.stride()


def _rebuild(*arguments: Any) -> Tensor:
    raise AssertionError("only a batch's unpickler can rebuild its tensors")


class _Pickler(pickle.Pickler):
    large: list[UntypedStorage]

    def reducer_override(self, obj: Any) -> Any:
        if getattr(type(obj), "__reduce_ex__", None) is not _pickling.reduce_tensor:
            return NotImplemented
        with DisableTorchFunction():
            if obj.is_meta:
                return NotImplemented
            storage, stride = _dense_bytes(obj)
            data: bytes | int = len(self.large)
            if storage.nbytes() < LEAST_SHARED_BYTES:
                data = bytes(memoryview(storage))
            else:
                self.large.append(storage)
            device = None if obj.is_cpu else obj.device
            layout = obj.dtype, tuple(obj.shape), stride, device, obj.requires_grad
        return _rebuild, (type(obj), data, *layout), _pickling.python_state(obj)


class _Unpickler(pickle.Unpickler):
    large: list[UntypedStorage]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != (__name__, _rebuild.__name__):
            return super().find_class(module, name)
        large = self.large  # Not `self`, whose memo would then keep the batch in a cycle.

        def rebuild(
            cls: Any, data: Any, dtype: Any, size: Any, stride: Any, device: Any, needs_grad: bool
        ) -> Tensor:
            storage = large[data] if isinstance(data, int) else storage_from_bytes(data)
            tensor = _C.empty(0, dtype=dtype, device="cpu").set_(storage, 0, size, stride)
            tensor = tensor if device is None else tensor.to(device)
            if cls is Tensor and not needs_grad:
                return tensor
            return Tensor._make_subclass(cls, tensor, needs_grad)  # type: ignore[no-any-return]

        return rebuild


class _Slot:
    _numbers = itertools.count()

    def __init__(self, nbytes: int) -> None:
        self.storage = _shared_memory.allocate(nbytes)
        self.number = next(self._numbers)
        self.is_known = False

    def offset_of(self, part: UntypedStorage) -> int | None:
        offset = part.data_ptr() - self.storage.data_ptr()
        return offset if 0 <= offset < self.storage.nbytes() else None


class SlotWriter:
    """The worker's side."""

    def __init__(self) -> None:
        # Pairs of a slot's number and whether it may be reused. Another thread appends them.
        self.returned: collections.deque[tuple[int, bool]] = collections.deque()
        self._sent: dict[int, _Slot] = {}
        self._free: list[_Slot] = []
        self._dropped: list[int] = []
        self._slot: _Slot | None = None
        self._used = 0
        self._capacity = 0

    def allocate(self, nbytes: int) -> UntypedStorage | None:
        """Room in the slot of the batch that is being made, if there is some."""
        if self._slot is None:
            self._open(nbytes)
        if self._slot is None or self._used + nbytes > self._slot.storage.nbytes():
            return None
        part = self._slot.storage._part(self._used, nbytes)
        self._used += _aligned(nbytes)
        return part

    def abandon(self) -> None:
        """Gives up the slot of the batch that was being made."""
        if self._slot is not None:
            self._free.append(self._slot)
        self._slot, self._used = None, 0

    def _open(self, nbytes: int) -> None:
        if nbytes > self._capacity:
            # Batches that have grown once will again.
            self._capacity = _aligned(nbytes + nbytes // 4 if self._capacity else nbytes)
        while self.returned:
            number, is_reusable = self.returned.popleft()
            slot = self._sent.pop(number)
            if is_reusable:
                self._free.append(slot)
        while self._free:
            slot = self._free.pop()
            # The dataset or the collate function may have kept a tensor.
            if slot.storage.nbytes() >= self._capacity and not slot.storage._has_parts():
                self._slot = slot
                return
            self._dropped.append(slot.number)
        try:
            self._slot = _Slot(self._capacity)
        except OSError:
            self._slot = None

    def pack(self, batch: Any) -> tuple[Packet, int | None]:
        """The packet, and the descriptor of its slot if the loader has not seen that."""
        buffer = io.BytesIO()
        pickler = _Pickler(buffer, pickle.HIGHEST_PROTOCOL)
        large = pickler.large = []
        pickler.dump(batch)
        last: list[Any] = [buffer.getvalue()]
        if len(last[0]) >= 2 * LEAST_SHARED_BYTES:  # It would fill the socket, and stall us.
            large.append(storage_from_bytes(last.pop()))
        slot = self._slot_for(large)
        if slot is None:
            self.abandon()
            return Packet(None, 0, [], [bytes(memoryview(part)) for part in large] + last), None
        places = [self._place(slot, part) for part in large] + last
        is_new, slot.is_known = not slot.is_known, True
        packet = Packet(slot.number, slot.storage.nbytes() * is_new, self._dropped, places)
        self._sent[slot.number] = slot
        self._slot, self._used, self._dropped = None, 0, []
        return packet, slot.storage._shared_file() if is_new else None

    def _slot_for(self, parts: list[UntypedStorage]) -> _Slot | None:
        if not parts:
            return None
        if (slot := self._slot) is not None:
            outside = [part for part in parts if slot.offset_of(part) is None]
            needed = self._used + sum(_aligned(part.nbytes()) for part in outside)
            if needed <= slot.storage.nbytes():
                return slot
            self._capacity = max(self._capacity, needed)
            self.abandon()
        self._open(sum(_aligned(part.nbytes()) for part in parts))
        return self._slot

    def _place(self, slot: _Slot, part: UntypedStorage) -> tuple[int, int]:
        offset = slot.offset_of(part)
        if offset is None:
            offset = self._used
            self._used += _aligned(part.nbytes())
            memoryview(slot.storage)[offset : offset + part.nbytes()] = memoryview(part)
        return offset, part.nbytes()


class SlotReader:
    """The loader's side, for one worker."""

    def __init__(self) -> None:
        self._slots: dict[int, UntypedStorage] = {}
        # The count of forks when each was lent.
        self._lent: dict[int, int] = {}

    def accept(self, packet: Packet, file: int | None) -> None:
        for number in packet.dropped_slots:
            self._slots.pop(number, None)
        if packet.slot is not None and file is not None:
            self._slots[packet.slot] = _C._map_file(file, packet.new_slot_bytes, shared=True)

    def discard(self, packet: Packet) -> None:
        if packet.slot is not None:
            self._lent[packet.slot] = _forks

    def unpack(self, packet: Packet) -> Any:
        copies = sum(self._slots[number]._has_parts() for number in self._lent) >= _MOST_LENT
        self.discard(packet)

        def part(place: tuple[int, int]) -> UntypedStorage:
            assert packet.slot is not None
            return self._slots[packet.slot]._part(*place)

        def storage(place: bytes | tuple[int, int]) -> UntypedStorage:
            if isinstance(place, bytes):
                return storage_from_bytes(place)
            return storage_from_bytes(memoryview(part(place))) if copies else part(place)

        *large, last = packet.places
        unpickler = _Unpickler(io.BytesIO(last if isinstance(last, bytes) else part(last)))
        unpickler.large = list(map(storage, large))
        return unpickler.load()

    def take_returns(self) -> list[tuple[int, bool]]:
        """The slots that nothing here uses any more, and whether each may be reused."""
        returns = []
        for number in [each for each in self._lent if not self._slots[each]._has_parts()]:
            # A process that was forked meanwhile may still have the batch.
            is_reusable = self._lent.pop(number) == _forks
            if not is_reusable:
                del self._slots[number]
            returns.append((number, is_reusable))
        return returns
