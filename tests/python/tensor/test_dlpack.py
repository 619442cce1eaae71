"""Sharing memory through DLPack and `asarray`."""

import array
import gc
import weakref

import numpy as np
import pytest
import torch
from ops.compare import assert_same
from ops.rows import ALL, COMPLEX

import oneflow as flow
from oneflow.utils.tensor import from_torch, to_torch


@pytest.mark.parametrize("dtype", ALL + COMPLEX)
def test_pytorch_shares_any_layout_both_ways(dtype):
    theirs = torch.arange(24).to(getattr(torch, dtype)).view(4, 6).T[1::2, 1:]
    ours = from_torch(theirs)
    assert_same(ours, theirs)
    assert_same(to_torch(ours), theirs)
    assert ours.data_ptr() == to_torch(ours).data_ptr() == theirs.data_ptr()


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_numpy_shares_both_ways(shape):
    source = np.zeros(shape)
    tensor = flow.from_dlpack(source)
    tensor += 1
    assert (source == 1).all()
    assert np.array_equal(np.from_dlpack(tensor), source)


def test_memory_lives_as_long_as_its_last_user():
    source = np.ones(10**5)
    alive, tensor = weakref.ref(source), flow.from_dlpack(source)
    back, unused = np.from_dlpack(tensor[5:]), flow.to_dlpack(tensor)
    del source, tensor
    assert back.sum() == 10**5 - 5
    del back
    assert alive() is not None
    del unused
    gc.collect()
    assert alive() is None


def test_a_capsule_is_taken_once():
    capsule = flow.utils.dlpack.to_dlpack(flow.ones(2))
    assert flow.utils.dlpack.from_dlpack(capsule).tolist() == [1, 1]
    for spent in (capsule, "text"):
        with pytest.raises(RuntimeError, match="capsule"):
            flow.from_dlpack(spent)


def test_copies_are_made_on_request():
    x = flow.ones(3)
    assert flow.from_dlpack(x, copy=True).data_ptr() != x.data_ptr()
    assert flow.from_dlpack(x.__dlpack__(copy=True)).data_ptr() != x.data_ptr()
    with pytest.raises(ValueError, match="copy=False"):
        flow.from_dlpack(x, device="meta", copy=False)


@pytest.mark.parametrize(
    "source",
    [
        lambda: flow.ones(2, requires_grad=True),
        lambda: flow.ones(2, device="meta"),
        lambda: np.ones(4)[::-1],
        lambda: np.ones(4, dtype=np.uint32),
    ],
)
def test_what_cannot_be_shared_raises(source):
    with pytest.raises(BufferError):
        flow.from_dlpack(source())


def test_exported_memory_is_plain_and_stays():
    with flow.backends.cpu.packing("always"):
        x = flow.arange(128.0).view(2, 16, 2, 2).clone()
    assert np.from_dlpack(x).ravel().tolist() == list(range(128))
    with pytest.raises(RuntimeError):
        x.resize_(1000)


@pytest.mark.parametrize("adopted", [False, True])
def test_a_graph_sees_writes_from_outside(adopted):
    weight = flow.from_dlpack(torch.ones(3)) if adopted else flow.ones(3)
    graph = flow.nn.Graph.trace(lambda x: x + weight.exp().log())
    graph(flow.zeros(3))
    to_torch(weight).fill_(0)
    assert graph(flow.zeros(3)).tolist() == [0, 0, 0]


@pytest.mark.cuda
def test_a_gpus_memory_is_shared():
    x = flow.arange(6.0, device="cuda")
    shared = flow.from_dlpack(x[1::2])
    shared *= 2
    assert (shared.device, x.__dlpack_device__()) == (x.device, (2, 0))
    assert x.tolist() == [0, 2, 2, 6, 4, 10]
    assert np.from_dlpack(x, device="cpu").tolist() == x.tolist()


def test_asarray_shares_what_it_can():
    numbers, tensor = np.arange(3), flow.ones(2, requires_grad=True)
    assert flow.asarray(numbers, copy=False).data_ptr() == numbers.ctypes.data
    assert flow.asarray(numbers, copy=True).data_ptr() != numbers.ctypes.data
    assert flow.asarray(tensor) is tensor
    assert not flow.asarray(tensor, requires_grad=False).requires_grad
    assert flow.asarray(array.array("h", [1, 2]), dtype=flow.int16).tolist() == [1, 2]
    assert flow.asarray(torch.ones(2)).tolist() == [1, 1]
    assert flow.asarray([[1, 2.5]], requires_grad=True).requires_grad
    for source, dtype in (([1], None), (numbers, flow.float32), (numbers[::-1], None)):
        with pytest.raises(ValueError, match="copy=False"):
            flow.asarray(source, dtype=dtype, copy=False)
