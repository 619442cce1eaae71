"""The functions whose saved jobs lie in golden_jobs.zip. Running this file adds those it lacks.

A job in there is never replaced, so leave its function as it is, and add another.
"""

import pickle
import zipfile
from pathlib import Path

import numpy as np

import oneflow as flow
import oneflow.nn.functional as F
from oneflow import _C, nn

ARCHIVE = Path(__file__).with_name("golden_jobs.zip")
FOLDER = "v1"
CASES = {}


def numbers(shape, salt=0):
    """Distinct values in (0.1, 0.9) that depend on no random generator."""
    steps = np.arange(1, np.prod(shape, dtype=int) + 1) * 0.618034 + salt * 0.377
    return flow.tensor((0.1 + 0.8 * (steps % 1)).reshape(shape), dtype=flow.float32)


def arguments(name):
    return [numbers(shape, salt) for salt, shape in enumerate(CASES[name][1])]


def case(*shapes):
    def add(function):
        CASES[function.__name__] = function, shapes
        return function

    return add


def call(name, tensors):
    """The results of a case, then their gradients with respect to the arguments."""
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    results = list(CASES[name][0](*leaves))
    roots = [result for result in results if result.requires_grad]
    if roots:
        seeds = [numbers(tuple(root.shape), 7).to(root.dtype) for root in roots]
        results += flow.autograd.grad(roots, leaves, seeds)
    return results


@case((2, 3))
def elementary(x):
    names = """neg abs sign square reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos
        tan asin acos atan sinh cosh tanh erf erfinv sigmoid floor ceil trunc frac round nan_to_num
        isnan isinf isfinite logical_not"""
    return [getattr(flow, name)(x) for name in names.split()] + [x**3, x.round(decimals=1)]


@case((2, 4), (1,))
def activations(x, slope):
    x = x * 8 - 4
    names = """relu hardtanh leaky_relu elu gelu silu mish softplus softsign logsigmoid hardsigmoid
        hardswish glu"""
    others = F.threshold(x, 0.5, 2.0), F.gelu(x, approximate="tanh"), F.prelu(x, slope)
    return *(getattr(F, name)(x) for name in names.split()), *others


@case((2, 3), (3,), (2, 1))
def arithmetic(a, b, c):
    names = """add sub mul true_divide floor_divide remainder fmod pow atan2 maximum minimum eq ne
        lt le gt ge logical_and logical_or logical_xor"""
    yield from (getattr(flow, name)(a, b) for name in names.split())
    yield from (a.add(b, alpha=2), a.div(b, rounding_mode="trunc"), a.lerp(b, c), a.clamp(b, c))
    yield from (a.addcmul(b, c, value=2), a.addcdiv(b, c, value=2), a.norm(3), a.half() * 2)
    yield from (a.clamp(min=0.5), a.clamp(max=0.5), a.clamp(0.3, 0.6))
    yield from (flow.where(a > b, a, c), a.masked_fill(a > b, c[0, 0]))


@case((2, 3), (3,))
def integers(a, b):
    a, b = (a * 100).long(), (b * 5).int()
    return ~a, a & b, a | b, a ^ b, a << b, a >> b, a // 7, flow.arange(3, 12, 2)


@case((2, 3, 4))
def reductions(x):
    yield from (x.sum(1), x.mean((0, 2)), x.prod(2), x.amax(0), x.amin(), x.argmax(1), x.argmin())
    yield from (x.cumsum(1), x.softmax(1), x.log_softmax(2), x.argsort(1), x.topk(2).values)


@case((4, 3), (2, 3))
def assembly(x, y):
    index, made = flow.tensor([3, 0]), flow.empty(5, 3).fill_(2)
    made[1:3] = y
    made[index, 1] = x[:2, 0]
    yield from (made, flow.cat([x, y]), x[index], x.gather(0, index.expand(3, 2).t()))
    yield F.embedding(index, x, padding_idx=0)


@case((2, 3))
def randomness(x):
    yield from (flow.rand(3), flow.randn(3), flow.randint(9, (3,)), flow.bernoulli(x.detach()))
    yield from (F.dropout(x), nn.init.trunc_normal_(flow.empty(3)))


@case((2, 3, 4), (5, 4), (5,))
def products(x, weight, bias):
    logits = F.linear(x, weight, bias).flatten(0, 1)
    return x @ x.transpose(1, 2), F.cross_entropy(logits, flow.tensor([0, 4, 1, -100, 2, 3]))


@case((2, 16, 5, 5), (16, 8, 3, 3), (16,))
def convolution(x, weight, bias):
    return [F.conv2d(x, weight, bias, stride=(2, 1), padding=1, dilation=(1, 2), groups=2).relu()]


@case((2, 2, 5, 6))
def pooling(x):
    return F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2), F.adaptive_avg_pool2d(x, (2, 4))


@case((3, 2, 2, 2), (2,), (2,))
def norms(x, weight, bias):
    mean, variance = flow.zeros(2), flow.ones(2)
    yield F.batch_norm(x, mean, variance, weight, bias, training=True)
    yield from (mean, variance, F.batch_norm(x, mean, variance, weight, bias))
    yield F.layer_norm(x, (2,), weight, bias)


@case((2, 1, 3, 4), (2, 1, 5, 4), (2, 1, 5, 2))
def attention(query, key, value):
    attend = F.scaled_dot_product_attention
    return attend(query, key, value, numbers((3, 5))), attend(query, key, value, is_causal=True)


@case((2, 3), (2, 3))
def updates(start, grad):
    def update(op, states, hyper, *switches):
        lists = [[start.detach() + 1], [grad.detach()]]
        lists += [[flow.full((2, 3), 0.5**index)] for index in range(states)]
        op(*lists, [flow.ones(())], flow.tensor(hyper, dtype=flow.float64), *switches)
        return lists[0][0]

    adam = [0.1, 0.9, 0.99, 1e-8, 0.01, 1]
    yield update(_C.sgd_update, 1, [0.1, 0.9, 0, 0.01], True, False)
    yield update(_C.adam_update, 3, adam, True, False)
    yield update(_C.lamb_update, 3, adam, False)
    yield update(_C.rmsprop_update, 3, [0.1, 0.9, 1e-8, 0.01, 0.5], True)
    yield update(_C.adagrad_update, 1, [0.1, 0.01, 1e-8, 0.01], False)
    yield update(_C.adadelta_update, 2, [0.1, 0.9, 1e-6, 0.01], False)


@case((2, 3), (3,))
def special_functions(x, y):
    yield from (x.asinh(), (x + 1).acosh(), x.atanh(), x.erfc(), x.hypot(y), x.copysign(y - 0.5))
    yield from (x.logaddexp(y), x.xlogy(y), flow.special.xlog1py(x, y), x.lgamma(), x.i0())
    yield from (flow.special.zeta(2, x), flow.special.erfcx(x), flow.special.log_ndtr(x))
    yield from (flow.special.ndtri(x), flow.igamma(x.detach(), y), flow.igammac(x.detach(), y))
    yield from (flow._standard_gamma(x), flow.poisson(x * 30), flow.binomial((x * 50).round(), y))


@case((3, 3), (3, 2))
def linear_algebra(a, b):
    definite = a @ a.T + flow.eye(3)
    yield from (flow.linalg.solve(definite, b), flow.linalg.cholesky(definite), flow.linalg.pinv(b))
    yield from (flow.linalg.qr(b).R, flow.linalg.svdvals(b), flow.linalg.eigvalsh(definite))
    yield from (flow.linalg.eigvals(a).abs().sum(), flow.fft.rfft(b, dim=0).abs())


@case((3,), (5,))
def scattered_extremes(x, values):
    places = flow.tensor([0, 2, 0, 2, 2])
    return [x.scatter_reduce(0, places, values, reduce) for reduce in ("amax", "amin")]


@case((3, 4))
def square_sums(x):
    return [x.norm(), x.var(1)]


class Training(nn.Graph):
    """Has what the cases lack: states, every section, a gate, micro-batches and a checkpoint."""

    def __init__(self):
        super().__init__()
        self.model = model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
        for salt, parameter in enumerate(model.parameters()):
            parameter.data.copy_(numbers(tuple(parameter.shape), salt))
        self.model[1].config.activation_checkpointing = True
        self.add_optimizer(flow.optim.Adam(model.parameters(), lr=0.1))
        self.set_grad_scaler(flow.amp.GradScaler())
        self.config.set_gradient_accumulation_steps(2)

    def build(self, x):
        loss = self.model(x).square().mean()
        loss.backward()
        return {"loss": loss}


def saved_job(name):
    graph = nn.Graph.trace(lambda *tensors: call(name, tensors))
    graph._compile(*arguments(name))
    return graph.runtime_state_dict()["exe_plan"][0]


def saved_training():
    graph = Training()
    graph._compile(numbers((4, 3)))
    return pickle.dumps(graph.runtime_state_dict(with_eager=True))


def add_missing():
    with zipfile.ZipFile(ARCHIVE, "a") as archive:
        for name in (*CASES, "training"):
            path = f"{FOLDER}/{name}.{'job' if name in CASES else 'pickle'}"
            if path not in archive.namelist():
                data = saved_job(name) if name in CASES else saved_training()
                archive.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    # A job names the lines that it was traced at. Under a bare file name, they hold no local path.
    scope = {"__name__": "golden_cases", "__file__": __file__}
    exec(compile(Path(__file__).read_text(), "golden_cases.py", "exec"), scope)
    scope["add_missing"]()
