import gc
import weakref

import numpy as np
import pytest

import oneflow as flow

DTYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64".split()


@pytest.mark.parametrize("name", DTYPES)
def test_memory_is_shared_both_ways(name):
    array = np.zeros((3, 4), name)[1:, ::2].T
    tensor = flow.from_numpy(array)
    assert tensor.dtype is getattr(flow, name) and tensor.stride() == (2, 4)
    tensor[1, 0] = 1
    assert array.tolist() == [[0, 0], [1, 0]]
    back = tensor[1].numpy()
    back[1] = 1
    assert back.dtype == name and array.tolist() == [[0, 0], [1, 1]]


def test_as_tensor_shares_and_tensor_copies():
    array = np.zeros(2)
    shared, copied = flow.as_tensor(array), flow.tensor(array)
    array[0] = 1
    assert (shared.tolist(), copied.tolist()) == ([1, 0], [0, 0])


def read_only():
    return np.frombuffer(np.arange(3).tobytes(), np.int64)


def misaligned():
    array = np.zeros(25, np.uint8)[1:].view(np.int64)
    array[:] = range(3)
    return array


@pytest.mark.parametrize("make", [read_only, misaligned])
def test_memory_that_a_write_would_fault_on_is_copied(make):
    array = make()
    assert flow.from_numpy(array).add_(1).tolist() == [1, 2, 3]
    assert array.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6).reshape(2, 3)[::-1, ::-1],
        np.arange(3, dtype=">f4"),
        np.arange(3, dtype=np.uint16),
        np.array([(1, 2.0), (3, 4.0)], dtype="i1,f4")["f1"],
        np.broadcast_to(np.arange(2), (3, 2)),
        np.array(5.0),
        np.zeros((0, 2)),
    ],
)
def test_any_array_can_be_copied(array):
    for tensor in (flow.tensor(array), flow.as_tensor(array), flow.tensor([array])[0]):
        assert tensor.shape == array.shape and tensor.tolist() == array.tolist()
    assert flow.empty(array.shape).copy_(array).numpy().tolist() == array.tolist()


def test_uint64_never_wraps():
    for data in (np.array([2**63], np.uint64), [np.uint64(2**63)]):
        with pytest.raises(ValueError):
            flow.tensor(data)


def test_each_side_keeps_the_memory_alive():
    array = np.arange(4.0)
    tensor, watched = flow.from_numpy(array)[1:], weakref.ref(array)
    del array
    back = tensor.numpy()
    del tensor
    gc.collect()
    assert watched() is not None and back.tolist() == [1, 2, 3]
    del back
    assert watched() is None


def test_shared_memory_cannot_move():
    tensor = flow.ones(2)
    array = tensor.numpy()
    with pytest.raises(RuntimeError, match="NumPy"):
        tensor.resize_(1000)
    tensor.data = flow.zeros(2)
    assert array.tolist() == [1, 1]


def test_a_shrunken_storage_is_never_read():
    tensor = flow.ones(100)
    tensor.untyped_storage().resize_(4)
    for read in (tensor.numpy, tensor.tolist, tensor.data_ptr):
        with pytest.raises(RuntimeError):
            read()


def test_more_than_pytorch_accepts():
    assert flow.ones(2, requires_grad=True).numpy().tolist() == [1, 1]
    assert flow.ones(2).bfloat16().numpy().dtype == np.float32
    x = flow.zeros(2, 2)
    x[0], x[1] = [1, 2], np.array([3, 4])
    assert (np.ones(2, np.float32) + x).tolist() == [[2, 3], [4, 5]]
