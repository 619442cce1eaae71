import copy
import pickle

import pytest

import oneflow as flow
from oneflow import _pickling

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()


class Tagged(flow.Tensor):
    pass


@pytest.fixture(params=["deepcopy", 2, pickle.HIGHEST_PROTOCOL])
def clone(request):
    if request.param == "deepcopy":
        return copy.deepcopy
    return lambda value: pickle.loads(pickle.dumps(value, request.param))


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_values_and_geometry(clone, name, device):
    x = flow.arange(12).to(device, getattr(flow, name)).view(3, 4)
    for view in (x, x.t(), x[1:, ::2], x[1, 1], x[:0], x[0].expand(2, 4), x.new_tensor([])):
        result = clone(view)
        for read in (repr, lambda t: t.dtype, flow.Tensor.stride, flow.Tensor.storage_offset):
            assert read(result) == read(view)


def test_views_share_with_each_other_but_not_with_the_original(clone):
    x = flow.zeros(4)
    whole, tail = clone([x, x[2:]])
    tail.fill_(1)
    assert whole.tolist() == [0, 0, 1, 1]
    assert x.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("cls", [flow.Tensor, Tagged, flow.nn.Parameter])
def test_class_and_attributes(clone, cls):
    x = flow.Tensor._make_subclass(cls, flow.ones(2), True)
    x.notes, x.itself = ["a"], x
    result = clone(x)
    assert type(result) is cls and result.requires_grad
    assert result.notes == ["a"] and result.notes is not x.notes
    assert result.itself is result


def test_a_non_leaf_becomes_a_leaf(clone):
    result = clone(flow.ones(2, requires_grad=True) * 3)
    assert result.is_leaf and result.requires_grad and result.tolist() == [3, 3]


def test_deepcopy_keeps_the_gradient_except_of_a_parameter():
    x, param = flow.ones(1, requires_grad=True), flow.nn.Parameter(flow.ones(1))
    (2 * x * param).backward()
    assert copy.deepcopy(x).grad.tolist() == [2]
    assert copy.deepcopy(param).grad is None


def test_a_shallow_copy_shares_memory():
    x = flow.zeros(2)
    copy.copy(x).fill_(1)
    assert x.tolist() == [1, 1]


def test_a_stored_version_1_pickle_loads():
    stored = (
        b"\x80\x03coneflow._pickling\nrebuild_tensor_v1\n(coneflow\nTensor\n"
        b"coneflow._pickling\nrebuild_storage_v1\n(C\x06\x01\x00\x02\x00\x03\x01K\x06Vcpu\ntR"
        b"Vint16\nK\x02\x85K\x01\x85K\x01\x89tR."
    )
    result = pickle.loads(stored)
    assert result.dtype == flow.int16 and result.tolist() == [2, 259]


def test_damage_is_refused():
    with pytest.raises(RuntimeError, match="damaged"):
        _pickling.rebuild_storage_v1(b"abc", 4, "cpu")
    storage = _pickling.rebuild_storage_v1(b"abcd", 4, "cpu")
    with pytest.raises(RuntimeError, match="does not fit"):
        _pickling.rebuild_tensor_v1(flow.Tensor, storage, "float32", (2,), (1,), 0, False)
