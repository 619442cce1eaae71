from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import oneflow as flow

# `x` is a float32 matrix, and `h` the same in the half type.
CALLS = {
    "matmul": lambda F, x, h: x @ x,
    "mixed mm": lambda F, x, h: x.mm(h),
    "bmm": lambda F, x, h: x[None].bmm(x[None]),
    "addmm": lambda F, x, h: x.addmm(x, x),
    "linear": lambda F, x, h: F.linear(x, x, x[0]),
    "conv1d": lambda F, x, h: F.conv1d(x[None], x[..., None]),
    "conv2d": lambda F, x, h: F.conv2d(x[None, None], x[None, None], x[0, :1]),
    "attention": lambda F, x, h: F.scaled_dot_product_attention(x[None], x[None], x[None]),
    "float64": lambda F, x, h: x.double() @ x.double(),
    "relu": lambda F, x, h: h.relu(),
    "float32 relu": lambda F, x, h: x.relu(),
    "add": lambda F, x, h: x + h,
    "in place": lambda F, x, h: x.clone().addmm_(x, x),
    "out": lambda F, x, h: (
        x * (torch if isinstance(x, torch.Tensor) else flow).mm(x.data, x.data, out=x.data * 0)
    ),
    "softmax": lambda F, x, h: h.softmax(0),
    "layer_norm": lambda F, x, h: F.layer_norm(h, (4,), x[0], x[1]),
    "batch_norm": lambda F, x, h: F.batch_norm(h, None, None, x[0], x[1], training=True),
    "mse_loss": lambda F, x, h: F.mse_loss(h, h * 2),
    "l1_loss": lambda F, x, h: F.l1_loss(h, x * 2),
    "cross_entropy": lambda F, x, h: F.cross_entropy(h, x.argmax(1)),
    "nll_loss": lambda F, x, h: F.nll_loss(h, x.argmax(1)),
    "logits": lambda F, x, h: F.binary_cross_entropy_with_logits(h, x.detach().abs()),
}


def outcome(lib, call, half):
    x = lib.tensor(np.random.default_rng(0).uniform(-1, 1, (4, 4)).astype("f"), requires_grad=True)
    with lib.autocast("cpu", getattr(lib, half)):
        y = call(lib.nn.functional, x, x.to(getattr(lib, half)))
    y.float().sin().sum().backward()
    assert x.grad.dtype == lib.float32
    return str(y.dtype).partition(".")[2], y.detach().float().numpy(), x.grad.numpy()


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", CALLS)
def test_dtypes_values_and_gradients(name, half):
    ours, theirs = (outcome(lib, CALLS[name], half) for lib in (flow, torch))
    assert ours[0] == theirs[0]
    for a, b in zip(ours[1:], theirs[1:], strict=True):
        tolerance = 4 * flow.finfo(getattr(flow, half)).eps * np.abs(b).max()
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance)


def test_blocks_nest_decorate_and_stay_in_their_thread(lib):
    def product():
        return lib.ones(2, 2).mm(lib.ones(2, 2)).dtype

    with pytest.raises(KeyError), lib.autocast("cpu", lib.float16, cache_enabled=False):
        with lib.autocast("cpu", enabled=False):
            assert product() == lib.float32 and not lib.is_autocast_enabled("cpu")
            with lib.amp.autocast("cpu"):
                assert product() == lib.get_autocast_dtype("cpu") == lib.float16
        assert lib.is_autocast_enabled("cpu") and not lib.is_autocast_enabled()
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(product).result() == lib.float32
        raise KeyError
    assert lib.autocast("cpu")(product)() == lib.get_autocast_dtype("cpu") == lib.bfloat16
    assert product() == lib.float32


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_forms_for_one_device(lib):
    with lib.cpu.amp.autocast():
        assert lib.is_autocast_enabled("cpu")
    assert lib.cpu.amp.GradScaler(4.0).get_scale() == 4
    with lib.cuda.amp.autocast(enabled=False):
        assert not lib.is_autocast_enabled("cuda")


def test_misuse(lib):
    missing = [] if lib.cuda.is_available() else [("cuda",)]
    for args in [("cpu", lib.float32), *missing]:
        with pytest.warns(UserWarning), lib.autocast(*args):
            assert not lib.is_autocast_enabled(args[0])
    with pytest.raises(RuntimeError):
        lib.autocast("abacus")
    with pytest.raises(ValueError):
        lib.autocast(1)


@pytest.mark.parametrize("cast", [False, True])
def test_custom_functions(lib, cast):
    seen = []

    class Product(lib.autograd.Function):
        @staticmethod
        @lib.amp.custom_fwd(device_type="cpu", cast_inputs=lib.float32 if cast else None)
        def forward(ctx, a, others):
            seen.extend([a.dtype, others["b"].dtype, others["n"].dtype])
            return a.mm(others["b"])

        @staticmethod
        @lib.amp.custom_bwd(device_type="cpu")
        def backward(ctx, g):
            seen.append(g.float().mm(g.float()).dtype)
            return g, None

    x = lib.ones(2, 2, dtype=lib.float16, requires_grad=True)
    with lib.autocast("cpu", lib.float16):
        y = Product.apply(x, {"b": x.detach(), "n": x.long()})
    y.sum().backward()
    dtype = lib.float32 if cast else lib.float16
    assert [*seen, y.dtype] == [dtype, dtype, lib.int64, dtype, dtype]
