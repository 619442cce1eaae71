"""Sizes that reach each kernel's other paths, against the CPU. The op table has the small ones."""

import contextlib
import ctypes
import subprocess
import sys

import pytest
from cuda_cases import PLUGIN, emulated_only
from ops.compare import assert_same
from ops.inputs import make
from ops.rows import INF, NAN, Index, T

import oneflow as flow
import oneflow.nn.functional as F

pytestmark = pytest.mark.cuda

FLOATS = ["float32", "float64", "bfloat16"]
# Graphs use these only where a back end has them. Two are oneDNN's own, and the third is an extra
# pass over memory that only the CPU's caches repay.
OPTIONAL = {"conv2d_fused", "conv2d_pack_weight", "batch_norm_again"}
ON_THE_HOST = set("cholesky eig eigh lu_factor nms pinv qr solve_triangular svd".split())


def tensor(*shape, dtype="float32", layout="contiguous", seed=0, **spec):
    return make(flow, T(*shape, **spec), dtype, layout, seed)[0]


def on_gpu(x):
    """With the same strides and offset, and so the same alignment."""
    span = 1 + sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
    whole = x.as_strided((x.storage_offset() + span,), (1,), 0)
    return whole.cuda().as_strided(x.shape, x.stride(), x.storage_offset()).detach()


def check(function, *inputs, accuracy="summed", grad=False):
    """Compares the results, and with `grad` the gradients of the floating inputs."""
    sides = []
    for tensors in ([on_gpu(x) for x in inputs], [x.detach() for x in inputs]):
        wanted = [x.requires_grad_() for x in tensors if grad and x.is_floating_point()]
        found = function(*tensors)
        found = list(found) if isinstance(found, tuple | list) else [found]
        if grad:
            weights = tensor(*found[0].shape, seed=9).to(found[0].device, found[0].dtype)
            found += flow.autograd.grad(found[0], wanted, weights)
        sides.append(found)
    for i, (got, want) in enumerate(zip(*sides, strict=True)):
        assert got.is_cuda
        assert_same(got, want, accuracy, strides=False, note=f"result {i}")


@contextlib.contextmanager
def deterministic():
    flow.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        flow.use_deterministic_algorithms(False)


def test_every_primitive_of_the_cpu_has_a_kernel():
    on_cpu = set(flow._C._kernel_names("cpu"))
    assert {"sum", "add", "batch_norm_fused", *OPTIONAL} <= on_cpu
    assert on_cpu - OPTIONAL - set(flow._C._kernel_names("cuda")) == ON_THE_HOST


REDUCTIONS = [
    ((40000,), 0),  # Quads, in two passes.
    ((20001,), 0),
    ((2, 9000), 1),
    ((700, 8), 0),  # Quads across results.
    ((5000, 8), 0),
    ((3000, 3), 0),
    ((3, 20001), 0),  # More blocks than the grid has.
    ((70, 600), 1),
    ((6, 50, 12), 1),
]


@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
@pytest.mark.parametrize(("shape", "dim"), REDUCTIONS, ids=str)
def test_reductions(shape, dim, dtype):
    x = tensor(*shape, dtype=dtype)
    check(lambda x: (x.sum(dim), x.float().mean(dim)), x)
    check(lambda x: (x.amax(dim), x.argmin(dim), x.sign().prod(dim).abs()), x, accuracy="exact")


@pytest.mark.parametrize("layout", ["contiguous", "transposed", "offset", "channels_last"])
def test_reductions_of_dimensions_that_are_apart(layout):
    x = tensor(6, 8, 5, 12, layout=layout).round()
    check(lambda x: (x.sum((0, 2, 3)), x.amin((1, 3)), x.argmax()), x, accuracy="exact")


def test_a_reduction_with_more_axes_than_a_kernel_takes():
    x = tensor(*[2] * 15, dtype="int64")
    check(lambda x: x.sum(tuple(range(0, 15, 2))), x)
    check(lambda x: x.permute(*range(14, -1, -1)).argmax(), x)


def test_a_product_does_not_overflow_on_the_way():
    check(lambda x: x.prod(), flow.tensor([1e30, 1e30, 1e-30]), accuracy="relative")


def test_the_first_nan_wins_across_parts():
    x = tensor(40000)
    x[[30001, 777]] = NAN
    check(lambda x: (x.argmax(), x.argmin(), x.amax(), x.amin()), x, accuracy="exact")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "dim"), [((3, 5000), 1), ((70, 515), 1), ((2, 300, 37), 1), ((300, 4), 1)], ids=str
)
def test_softmax(shape, dim, dtype):
    x = tensor(*shape, dtype=dtype, within=(-8, 8))
    check(lambda x: x.softmax(dim), x, accuracy="relative")
    check(lambda x: x.softmax(dim), x, grad=True)
    check(lambda x: x.log_softmax(dim), x / 8, grad=True)


def test_softmax_of_long_rows_with_special_values():
    x = tensor(4, 3000)
    x[0, :2900], x[1], x[2, 1500], x[3, 2999] = -INF, -INF, INF, NAN
    check(lambda x: (x.softmax(1), x.log_softmax(1)), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(5, 3000), (70, 1001), (300, 10)], ids=str)
def test_cross_entropy(shape, dtype):
    labels = make(flow, Index(shape[1], shape[0]))[0]
    labels[1] = -100
    logits = tensor(*shape, dtype=dtype)
    check(lambda x, y: F.cross_entropy(x, y, reduction="none"), logits, labels, grad=True)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize(
    ("shape", "dim"), [((20001,), 0), ((2, 9000), 1), ((3000, 5), 0), ((70, 600), 1)], ids=str
)
def test_cumsum(shape, dim, dtype):
    check(lambda x: x.cumsum(dim), tensor(*shape, dtype=dtype), grad=dtype == "float32")


def test_nonzero():
    check(lambda x: x.nonzero(), tensor(30, 7, 101, dtype="bool", layout="transposed"))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64", "int8"])
@pytest.mark.parametrize("shape", [(2, 2048), (150, 13), (1, 2049), (3, 2500)], ids=str)
def test_sorting(shape, dtype):
    x = tensor(*shape, dtype=dtype)
    if x.is_floating_point():
        x[0, :6] = flow.tensor([NAN, 0.0, INF, -0.0, -INF, NAN])
    else:
        x[0, :2] = flow.tensor([flow.iinfo(x.dtype).max, flow.iinfo(x.dtype).min])
    check(lambda x: (x.argsort(dim=1, stable=True), *x.t().topk(5, 0)), x, accuracy="exact")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(3, 5000), (70, 515), (1500, 16), (600, 7)], ids=str)
def test_layer_norm(shape, dtype):
    given = [tensor(*s, dtype=dtype, seed=i) for i, s in enumerate([shape, shape[1:], shape[1:]])]
    check(lambda x, w, b: F.layer_norm(x, shape[1:], w, b), *given, grad=True)


def batch_norm(x, weight, bias, training=True):
    mean, var = flow.zeros_like(weight), flow.ones_like(weight)
    return F.batch_norm(x, mean, var, weight, bias, training), mean, var


NORMS = [
    ((4, 40, 15, 15), "channels_last"),  # In parts, and the last block is not full.
    ((2, 64, 5, 5), "channels_last"),
    ((4, 7, 20, 20), "channels_last"),
    ((5, 3, 64, 64), "contiguous"),
    ((5, 2, 33, 31), "contiguous"),
    ((2, 70, 24, 24), "contiguous"),
    ((2, 8, 6, 6), "offset"),
    ((3000, 12), "contiguous"),
    ((5000, 1), "contiguous"),
]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("shape", "layout"), NORMS, ids=str)
def test_batch_norm(shape, layout, dtype, training):
    weight, bias = (tensor(shape[1], dtype=dtype, seed=seed) for seed in (1, 2))
    x = tensor(*shape, dtype=dtype, layout=layout)
    check(lambda *given: batch_norm(*given, training), x, weight, bias, grad=True)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("outlier", [False, True])
def test_batch_norm_statistics_do_not_cancel(layout, outlier):
    x = tensor(4, 4, 40, 40, layout=layout, within=(9999, 10001))
    if outlier:
        x[0, :, 0, 0] = 0
    mean, var = flow.zeros(4).cuda(), flow.zeros(4).cuda()
    F.batch_norm(on_gpu(x), mean, var, training=True, momentum=1.0)
    assert_same(mean, x.double().mean((0, 2, 3)).float(), "relative")
    assert_same(var, x.double().var((0, 2, 3)).float(), "relative")


@pytest.mark.parametrize("fuses", [True, False])
@pytest.mark.parametrize("shape", [(2, 16, 5, 5), (4, 8, 24, 24), (4, 3, 64, 64)], ids=str)
def test_batch_norm_with_its_epilogue_in_a_graph(shape, fuses):
    def function(x, addend, weight, bias):
        wanted = [x.requires_grad_(), weight.requires_grad_()]
        hidden = F.batch_norm(x * 2, None, None, weight, bias, True).relu()
        y = (F.batch_norm(hidden, None, None, weight, bias, True) + addend).relu()
        return y, *flow.autograd.grad(y, wanted, addend)

    def run(*given):
        if not given[0].is_cuda:
            return function(*given)
        graph = flow.nn.Graph.trace(function)
        found = graph(*given)
        for name in ("fused(batch_norm, add, relu)", "fused(relu_grad_a, batch_norm_backward)"):
            assert (name in [node[0] for node in graph._latest("test").plan.nodes(True)]) == fuses
        return found

    layout = "channels_last" if shape[1] % 4 == 0 else "contiguous"
    images = [tensor(*shape, layout=layout, seed=seed) for seed in (0, 1)]
    before = flow.resource_settings()["backends.cudnn.fused_normalization_add_relu"]
    flow.backends.cudnn.enable_fused_normalization_add_relu(fuses)
    try:
        check(run, *images, tensor(shape[1], seed=2), tensor(shape[1], seed=3))
    finally:
        flow.backends.cudnn.enable_fused_normalization_add_relu(before)


POOLS = {
    "max": lambda x: F.max_pool2d(x, 3, 2, 1),
    "dilated": lambda x: F.max_pool2d(x, (2, 3), (3, 1), 1, 2, ceil_mode=True),
    "average": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
    "adaptive": lambda x: F.adaptive_avg_pool2d(x, (5, 40)),
    "global": lambda x: F.adaptive_avg_pool2d(x, 1),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("pool", POOLS)
def test_pooling(pool, layout, dtype):
    check(POOLS[pool], tensor(3, 12, 23, 26, dtype=dtype, layout=layout), grad=True)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int64"])
@pytest.mark.parametrize("layout", ["contiguous", "offset"])
def test_taking_and_putting_rows(layout, dtype):
    table, rows = tensor(50, 48, dtype=dtype, layout=layout), tensor(400, 48, dtype=dtype)
    index, distinct = make(flow, Index(50, 400))[0], flow.randperm(50)[:30]
    check(lambda x, i: x[i], table, index, accuracy="exact")
    check(lambda x, i, v: x.index_put((i,), v[:30]), table, distinct, rows, accuracy="exact")
    check(lambda x, i, v: x.index_put((i,), v, accumulate=True), table, index, rows)


def test_more_index_tensors_than_a_kernel_takes():
    x = tensor(3, 4, 2, 5, 3, 4)
    shapes = [(6, 1), (7,), (6, 7), (1,), (6, 1)]
    indices = [make(flow, Index(x.shape[i], *s), seed=i)[0] - 1 for i, s in enumerate(shapes)]
    check(lambda x, *index: x[index], x, *indices, grad=True)
    indices[3] += 9
    with pytest.raises(IndexError, match="dimension 3 with size 5"):
        x.cuda()[tuple(index.cuda() for index in indices)].cpu()


@pytest.mark.parametrize("accumulate", [True, False])
@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "bool"])
def test_a_deterministic_put_keeps_the_order_of_the_cpu(dtype, accumulate):
    given = tensor(9, 5, dtype=dtype), make(flow, Index(7, 600))[0], tensor(600, 5, dtype=dtype)
    with deterministic():
        check(lambda x, i, v: x.index_put((i,), v, accumulate), *given, accuracy="exact")


@pytest.mark.parametrize("accumulate", [True, False])
@pytest.mark.parametrize("context", [contextlib.nullcontext, deterministic])
def test_put_skips_a_bad_index_and_raises_at_the_next_wait(context, accumulate):
    x, index, values = flow.zeros(3).cuda(), flow.tensor([2, 3, 0]).cuda(), flow.ones(3).cuda()
    with context():
        x.index_put_((index,), values, accumulate)
    with pytest.raises(IndexError, match="index 3 is out of bounds for dimension 0 with size 3"):
        flow.cuda.synchronize()
    assert x.tolist() == [1, 0, 1]


DRAWS = {
    "uniform": (lambda x: x.uniform_(-1.3, 2.9), "exact"),
    "normal": (lambda x: x.normal_(0.5, 2), "pointwise"),
    "bernoulli": (lambda x: x.bernoulli_(0.3), "exact"),
    "integers": (lambda x: x.random_(-7, 100), "exact"),
    "wide": (lambda x: flow.randint(-(2**63), 2**63 - 1, x.shape, device=x.device), "exact"),
}


@pytest.mark.parametrize("dtype", [*FLOATS, "float16"])
@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_gives_the_numbers_of_the_cpu(name, dtype):
    draw, accuracy = DRAWS[name]

    def twice(x):
        flow.manual_seed(2**40 + 5)
        return draw(x.clone()), draw(x[:5].clone())

    check(twice, tensor(70003, dtype=dtype), accuracy=accuracy)


OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"weight_decay": 0.1, "amsgrad": True, "betas": (0.5, 0.6), "eps": 1e-3}),
    ("AdamW", {}),
    ("LAMB", {"weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "alpha": 0.7, "eps": 0.01}),
    ("RMSprop", {}),
    ("Adagrad", {"lr_decay": 0.2}),
    ("Adadelta", {"rho": 0.6, "eps": 0.01}),
]


def train(name, options, params):
    optimizer = getattr(flow.optim, name)(params, lr=0.05, **options)
    for step in range(3):
        for i, param in enumerate(params):
            grad = tensor(*param.shape, seed=step + i).to(param.device, param.dtype)
            # One sits out, so that the counts differ.
            param.grad = None if (step, i) == (1, 1) else grad
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    return [*params, *(x for param in params for x in optimizer.state[param].values())]


def parameters(tensors):
    return [flow.nn.Parameter(x if x.is_cuda else x.clone()) for x in tensors]


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_optimizers(name, options):
    given = [
        tensor(9003),
        tensor(),
        tensor(4100, layout="offset"),
        tensor(30, 7, layout="transposed"),
        tensor(6, 5, layout="sliced"),
        tensor(4099, dtype="float64"),
        tensor(4102, dtype="bfloat16"),
    ]
    check(
        lambda *xs: train(name, options, parameters([xs[0], xs[0].new_empty(0), *xs[1:]])), *given
    )


@pytest.mark.parametrize("name", ["Adam", "LAMB"])
def test_more_parameters_than_one_launch_takes(name):
    check(lambda x: train(name, {}, parameters(x.unbind())), tensor(460, 3))


def test_an_update_refuses_operands_on_the_cpu():
    param, grad, total = (flow.ones(3).cuda() for _ in range(3))
    step, hyper = flow.zeros(()), flow.tensor([0.1, 0, 0, 0], dtype=flow.float64)
    with pytest.raises(RuntimeError, match="hyper must be on cuda:0"):
        flow._C.adagrad_update([param], [grad], [total], [step.cuda()], hyper, False)
    with pytest.raises(RuntimeError, match="a step count must be on cuda:0"):
        flow._C.adagrad_update([param], [grad], [total], [step], hyper.cuda(), False)
    assert param.tolist() == total.tolist() == [1, 1, 1]


@emulated_only
@pytest.mark.parametrize(("name", "launches"), [("SGD", 1), ("Adam", 1), ("LAMB", 2)])
def test_the_launches_of_a_step(name, launches):
    params = parameters([flow.ones(size).cuda() for size in range(1, 162)])
    optimizer = getattr(flow.optim, name)(params, lr=0.1)
    for param in params:
        param.grad = flow.ones_like(param)
    optimizer.step()
    count = ctypes.CDLL(PLUGIN).oneflow_emulator_launches
    before = count()
    optimizer.step()
    assert count() - before == launches


@emulated_only
def test_again_in_reverse_order_between_guard_pages(child_environment):
    variables = {"ONEFLOW_EMULATOR_ORDER": "reverse", "ONEFLOW_CUDA_CACHE": "off"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not test_again"]
    done = subprocess.run(
        command, env=child_environment | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
