"""Each expression gives the same value, or the same exception type, under both frameworks."""

import pickle

import numpy as np
import pytest
import torch

import oneflow as flow

PARSING = """
x.sum(axis=0, keepdims=True)
x.sum(np.int32(1))
x.sum([T.tensor(0), np.int64(1)])
x.sum(True)
x.sum(0, dim=0)
x.sum(0, keepdim=np.True_)
x.sum(0, keepdim=1)
x.sum(nope=1)
x.sum(0, True, 3)
x.sum(dtype=float)
x.view(3, 2)
x.view([3, 2])
x.view(size=(6,))
x.view(T.Size([6]))
x.view(3, 2.0)
x.view()
x.permute(1, 0)
T.permute(x, 1, 0)
x.new_zeros(2, 3)
T.broadcast_tensors(x, i)
T.zeros(2, 3, dtype=int)
T.zeros((), dtype=bool)
T.zeros(2**70)
T.zeros(2, requires_grad=None)
T.zeros(2, requires_grad=True).requires_grad
T.zeros(2, dtype=T.int32, requires_grad=True)
T.zeros(2, layout=T.strided, device="cpu")
T.ones(2, out=T.zeros(0, dtype=T.int16))
T.randint(3, 10)
T.full((2,), T.tensor(1.5))
T.full((2,), np.int8(3))
T.cat([x, 1])
T.cat(x)
T.add(x, x, alpha=np.float32(2))
T.add(x, x, alpha=T.tensor(2.0, requires_grad=True))
T.add(x, x, out=T.zeros(0))
x.add(x, out=x)
x.add("a")
x.unsqueeze(2**70)
x.unsqueeze(1.0)
x.unsqueeze_(0).shape
x.max(1)
x.max(1).indices
tuple(T.max(x, 1, out=(T.zeros(0), T.zeros(0, dtype=T.int64))))
T.max(x, 1, out=(x,))
x.cumsum_(1)
x.clamp(None, 2)
"""
OPERATORS = """
(x + i, x - 1, 2 - x, x * True, 6 / (x + 1) > 2.5, i // 2, 7 % (i + 1), i**2, 2**i)
(i & 1, 1 | i, i ^ i, i << 1, 8 >> i, ~i, -x, +x, abs(-x), x @ x.T)
(x < 2, x <= 2, 2 == x, x != i, x > i, 2 >= x)
(x.__iadd__(1) is x, x.__imul__(i), x.__ipow__(2), i.__ifloordiv__(2))
i.__itruediv__(2)
(x == None, x != "a")
x < None
x + [1]
x + 2**70
x @ 2
pow(x, 2, 3)
~x
+i.bool()
(i * np.float32(2), np.float64(2) * x, i + np.int8(1))
x * np.ones(3)
"""
INDEXING = """
(x[1], x[-1, 1:], x[..., None], x[:, ::2], x[: 2**70], x[()], x[True], x[np.int64(1)])
(x[[]], x[[1, 0]], x[[True, False]], x[range(2)], x[(0, 1),], x[np.array([1, 1])], x[x > 2])
(x[[[0, 1], [1, 2]]], x[[slice(None), 0]], x[[i[:2], i[:2]]])
x[T.tensor(1)]._base is x._base
x[2]
x[2**70]
x[1.0]
x["a"]
x[1.0:]
x[::0]
x[::-1]
(x.__setitem__(0, 7), x.__setitem__((1, [0]), T.tensor(9.0)), x)
x.__setitem__(0, "a")
x.__setitem__(0, None)
x.__delitem__(0)
len(x)
len(x[0, 0])
"""
CONVERSION = """
(bool(i[0]), int(x[1, 1]), float(i[2]), [5, 6][i[1]], x[1, 1].item(), (i > 0)[1].item())
bool(x)
int(x)
float(x)
x.item()
[5, 6][x[0, 0]]
int(T.tensor(float("nan")))
int(T.tensor(1e30))
m.item()
m.tolist()
m.numpy()
(x.to(T.int8), x.to("cpu", T.float16), x.to(i), x.to(dtype=int), x.to(None) is x)
x.to(x, copy=True) is x
(x.bool(), x.byte(), x.char(), x.short(), x.int(), x.long(), x.half(), x.bfloat16(), x.double())
x.cuda("cpu")
x.to("nowhere")
"""
METADATA = """
(x.size(), x.size(-1), x.stride(), x.T.stride(0), x.ndim, x.numel(), T.numel(x), x.nbytes)
(x.mT, x.is_contiguous(), x.T.is_contiguous(), x[1].storage_offset(), i.is_signed(), m.is_meta)
x[0, 0].size(0)
x.stride(2)
x[0].mT
(m.data_ptr(), T.zeros(0).data_ptr(), x[1].data_ptr() - x.data_ptr())
setattr(x, "grad", 1)
setattr(x, "grad", x)
setattr(x, "data", 1)
setattr(x, "requires_grad", 1)
delattr(x, "data")
T.ones(2).set_()
T.ones(0).set_(x.untyped_storage())
T.ones(0).set_(x.untyped_storage(), 1, (2, 2), (1, 2))
T.ones(0).set_(x.untyped_storage(), 0, (8,)).untyped_storage().nbytes()
T.ones(0).set_(x.untyped_storage(), -1, (2,), (1,))
T.ones(0).set_(x.untyped_storage(), 0, (2,), (1, 1))
T.ones(0).set_(x[1], 1, (2,), (1,))
(x.resize_(2, 2), i.resize_as_(x).shape)
(len(T.UntypedStorage(3)), T.UntypedStorage(3).resize_(5).size())
T.UntypedStorage(-1)
"""
VALUES = """
(x.shape[1:], (1,) + x.shape, x.shape + (1,), 2 * x.shape, x.shape * 2, x.shape.numel())
(repr(x.shape)[-12:], hash(x.shape) == hash((2, 3)))
bool(T.Size([T.tensor(1), np.int32(2)]) == (1, 2))
T.Size([1.5])
x.shape + [1]
(repr(T.device("cpu", 0)), str(T.device("cuda:1")), T.device(type="meta").index)
(x.device == T.device("cpu"), x.device == "cpu", len({x.device, i.device, m.device}))
T.device("cpu:0", 0)
T.device("cpu", -1)
T.device(None)
(T.float is T.float32, T.long.itemsize, T.bool.is_signed, T.half.is_floating_point)
T.dtype()
(T.result_type(i, 1.0), T.promote_types(T.uint8, T.int8), T.can_cast(T.float, T.int))
T.Generator().manual_seed(-1).initial_seed()
T.Generator().manual_seed(2**64)
T.Generator().manual_seed(1.5)
T.Generator().set_state(x)
T.Generator().set_state(i.byte())
T.Generator("meta")
"""
DATA = """
(T.tensor(1), T.tensor([]), T.tensor([[], []]), T.tensor([True, 2]), T.tensor(((1, 2.5),)))
(T.tensor(range(3)), T.tensor(range(0)), T.tensor(bytearray(b"ab")), T.tensor([[1, 2], i[:2]]))
(T.tensor([np.float64(1)]), T.tensor([np.float16(1), 1.0]), T.tensor([np.int32(1), True]))
(T.tensor([np.True_]), T.tensor(np.float32(2)))
(T.tensor([T.ones(1), T.tensor(2)]), T.tensor([np.ones(2), np.zeros(2)]), T.tensor(x))
(T.tensor([2**70, 1.0]), T.tensor([1e40]), T.tensor([2**62 + 1]), T.tensor([1.7], dtype=T.int32))
(T.tensor([-1], dtype=T.uint8), T.tensor([2.5, 0], dtype=T.bool))
T.tensor(2**70)
T.tensor([300], dtype=T.uint8)
T.tensor([float("nan")], dtype=T.int32)
T.tensor([[1], [1, 2]])
T.tensor([[1], 2])
T.tensor([1, [2]])
T.tensor([x, x])
T.tensor([np.ones(2), np.ones(3)])
T.tensor(loop)
T.tensor("a")
T.tensor(["a"])
T.tensor(None)
T.tensor({1: 2})
T.tensor(np.array(["a"]))
T.tensor(np.array([1], dtype=object))
T.tensor(np.array(["2020-01-01"], dtype="datetime64[D]"))
(T.as_tensor(x) is x, T.tensor(x).data_ptr() == x.data_ptr())
T.from_numpy(np.arange(3)[::-1])
T.from_numpy(np.arange(3).astype(">i4"))
T.from_numpy([1])
(T.Tensor(), T.Tensor((2, 3)), T.Tensor(np.arange(2)), T.Tensor(i))
(T.Tensor(2, 3).shape, T.Tensor(x.shape).shape)
T.Tensor(1.5)
"""
CASES = PARSING + OPERATORS + INDEXING + CONVERSION + METADATA + VALUES + DATA


def plain(value, lib):
    if isinstance(value, lib.Tensor):
        return plain(value.dtype, lib), tuple(value.shape), value.tolist()
    if isinstance(value, lib.dtype):
        return str(value).split(".")[1]
    if isinstance(value, tuple):
        return type(value).__name__, [plain(item, lib) for item in value]
    return type(value), value


def outcome(expression, lib):
    loop = []
    loop.append(loop)
    names = {"T": lib, "np": np, "loop": loop, "m": lib.ones(1, device="meta")}
    names |= {"x": lib.arange(6.0).view(2, 3), "i": lib.arange(3)}
    try:
        value = eval(expression, names)
    except Exception as error:
        return type(error)
    return plain(value, lib)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("expression", [line for line in CASES.splitlines() if line])
def test_like_pytorch(expression):
    expected = outcome(expression, torch)
    assert expected not in (NameError, SyntaxError, AttributeError)
    assert outcome(expression, flow) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.unsqueeze("a"), r"unsqueeze\(\): argument 'dim' must be an int, but got str"),
        (lambda x: flow.cat([x, 1]), "'tensors' must be a list .* one that holds int"),
        (lambda x: x.max("a"), r"(?s)max\(other\).*max\(dim, keepdim=False\).*but got str"),
        (lambda x: x.narrow(0, 1), "argument 'length' is missing"),
        (lambda x: x.sum(nope=1), "unexpected keyword argument 'nope'"),
    ],
)
def test_a_mismatch_says_what_was_expected(call, message):
    with pytest.raises(TypeError, match=message):
        call(flow.ones(2))


def test_an_error_names_what_the_user_called():
    with pytest.raises(RuntimeError, match=r"^multiply\(\): "):
        flow.multiply(flow.ones(2), flow.ones(3))
    with pytest.raises(RuntimeError, match=r"^zeros\(\): only CPU tensors can be pinned"):
        flow.zeros(2, device="meta", pin_memory=True)


def test_a_list_may_change_while_it_is_read():
    class Emptying:
        def __index__(self):
            items.clear()
            return 2

    items = [Emptying(), 10**6, 10**6]
    assert flow.zeros(items).shape == (2,)
    items = [Emptying(), 10**6, 10**6]
    with pytest.raises(IndexError):
        flow.tensor(items, dtype=flow.int64)


def test_what_cannot_fit_in_memory_raises():
    assert issubclass(flow.OutOfMemoryError, RuntimeError)
    for call in (
        lambda: flow.empty(2**50),
        lambda: flow.tensor(range(2**50)),
        flow.ones(1).expand(2**20, 2**20).tolist,
    ):
        with pytest.raises(flow.OutOfMemoryError):
            call()


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_values_pickle(protocol):
    def again(value):
        return pickle.loads(pickle.dumps(value, protocol))

    for value in (flow.half, flow.strided, flow.channels_last, flow.add, flow.Tensor.add):
        assert again(value) is value
    for value in (flow.Size([2, 3]), flow.device("cuda:1"), flow.ones(2).max(0)):
        assert type(again(value)) is type(value) and again(value) == value
    generator = flow.Generator().manual_seed(5)
    flow.rand(1, generator=generator)
    assert flow.rand(3, generator=again(generator)).equal(flow.rand(3, generator=generator))


def test_a_docstring_has_the_signature():
    assert flow.add.__doc__.startswith("add(input, other, *, alpha=1, out=None) -> Tensor\n\n")
    assert flow.Tensor.add_.__doc__.startswith("add_(other, *, alpha=1) -> Tensor\n\n")
