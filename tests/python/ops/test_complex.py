"""Complex tensors: every row of the op table on them, and how they come and go."""

import copy
import io
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

import oneflow as flow
from ops import running
from ops.compare import FULL, assert_same
from ops.forms import forms
from ops.modes import FLOW, MODES, TORCH, check, outcome
from ops.rows import COMPLEX, FLOATS
from ops.table import OPS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SUPPORTED = """abs add addbmm addcdiv addcmul addmm addmv addr all allclose any as_strided baddbmm
    block_diag bmm cat chunk clone contiguous copy_ count_nonzero cos cosh cov cross cumprod cumsum
    diag diag_embed diagonal diff div dot einsum eq equal exp exp2 expand expm1 eye fill_ flatten
    flip full full_like gather index_add index_copy index_fill index_put index_select inner isclose
    isfinite isinf isnan kron lerp linear log log10 log1p log2 masked_fill masked_scatter
    masked_select matmul mean mm mul mv narrow ne neg nonzero norm ones outer pad permute pow prod
    reciprocal repeat reshape roll rsqrt scatter scatter_add select sigmoid sin sinh split sqrt
    square stack std sub sum take tan tanh tensordot trace transpose tril triu true_divide unbind
    unfold var vdot where zero_ zeros zeros_like""".split()


def cases_of(op):
    """Small samples of ordinary values, in the plainest form and in place."""
    samples = [
        sample
        for sample in op.samples
        if sample.differentiable
        and str(sample.kwargs.get("dtype")) not in FLOATS
        and "float64" in (sample.dtypes or op.dtypes)
        and all(math.prod(x.shape) < 200 and x.values is None or x.dtype for x in sample.tensors)
    ]
    row = replace(op, accuracy=op.accuracy and "summed", strides=False)
    for sample in samples if FULL else samples[:: 1 + len(samples) // 6]:
        every = forms(op, sample)
        for form in dict.fromkeys([every[0], *[form for form in every if form.in_place][:1]]):
            yield running.Case(row, sample, form, "complex128")


@pytest.mark.parametrize("op", [op for op in OPS if not op.reference], ids=lambda op: op.name)
def test_an_op_is_right_or_raises(op):
    faults, ran = [], 0
    for case in cases_of(op):
        if isinstance(outcome(MODES["values"], TORCH, case), Exception):
            continue
        error = outcome(MODES["values"], FLOW, case)
        if isinstance(error, RuntimeError | TypeError) and op.name not in SUPPORTED:
            continue
        ran += 1
        differentiable = op.grad and op.accuracy and any(x.grad for x in case.sample.tensors)
        # Where PyTorch refuses a complex gradient, its in-place form may give a wrong one.
        plain = replace(case, form=forms(op, case.sample)[0])
        differentiable = differentiable and isinstance(
            outcome(MODES["gradient"], TORCH, plain), dict
        )
        for mode in ("values", "gradient")[: 1 + bool(differentiable)]:
            faults += [f"{case}: {fault}"] if (fault := check(MODES[mode], case)) else []
    assert not faults, "\n".join(faults[:5])
    assert ran or op.name not in SUPPORTED


def values(lib, dtype="complex64"):
    return lib.tensor([[1 + 2j, -0.5j, 3], [0.25 - 1j, 2, -1 - 1j]], dtype=getattr(lib, dtype))


@pytest.mark.parametrize(
    "program",
    [
        lambda lib: lib.tensor([1, 2.5, 1j]),
        lambda lib: lib.tensor(np.array([1 + 1j, 2])),
        lambda lib: lib.tensor([np.complex64(1j), lib.tensor(2 + 1j)]),
        lambda lib: lib.arange(3) * 1j,
        lambda lib: (2 - 1j) / lib.ones(2, dtype=lib.float64),
        lambda lib: lib.tensor(2.0) + 1j,
        lambda lib: lib.ones(2) * lib.tensor(1j, dtype=lib.complex128),
        lambda lib: lib.ones(2, dtype=lib.float64) * values(lib)[0, :2],
        lambda lib: lib.exp(1j * lib.linspace(0, 3, 4)),
        lambda lib: lib.full((2,), 1 - 1j),
        lambda lib: values(lib) ** (1 + 1j),
        lambda lib: values(lib) == 3,
        lambda lib: values(lib).sqrt() * lib.tensor([-4 + 0j, 0, 2j]).sqrt(),
        lambda lib: values(lib).to(lib.complex128),
        lambda lib: values(lib).bool(),
        lambda lib: values(lib).float(),
        lambda lib: values(lib).mH.clone(),
        lambda lib: values(lib)[[1, 0], 1:],
        lambda lib: values(lib).view(lib.float32),
        lambda lib: values(lib) * 1e30 / (values(lib) * 1e30 + 1),
        lambda lib: lib.cat([values(lib), lib.ones(1, 3, dtype=lib.float64), lib.empty(0)]),
        lambda lib: lib.where(values(lib).real > 0, values(lib), 2j),
    ],
)
def test_promotion_and_conversion(program):
    assert_same(program(flow), program(torch), "pointwise", strides=False)


def test_writes_reach_both_parts():
    def program(lib):
        z = values(lib)
        z[0, 0] = 5j
        z[1, z[1].real > 1] = 1 - 1j
        z[:, [2]] = lib.tensor([[1j], [2]])
        z.imag[0] += 1
        z *= 1j
        z.real = z.real * 2
        return z

    assert_same(program(flow), program(torch))


def test_python_and_numpy_see_the_numbers():
    z = values(flow)
    assert z.tolist() == values(torch).tolist()
    assert (z[0, 0].item(), complex(z[0, 1]), bool(z[0, 1])) == (1 + 2j, -0.5j, True)
    z.numpy()[0, 0] = 7j
    assert flow.from_numpy(z.numpy().T)[0, 0].item() == z[0, 0].item() == 7j
    assert flow.finfo(flow.complex128) == flow.finfo(flow.float64)
    assert (flow.cfloat.to_real(), flow.float64.to_complex()) == (flow.float32, flow.cdouble)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_it_prints_as_pytorch_does(dtype):
    for change in (lambda z: z, lambda z: z[0, 0], lambda z: z.repeat(400, 3), lambda z: z[:0]):
        want = repr(change(values(torch, dtype))).replace("torch.", "oneflow.")
        assert "".join(repr(change(values(flow, dtype))).split()) == "".join(want.split())


@pytest.mark.parametrize("dtype", COMPLEX)
def test_it_survives_pickles_and_checkpoints(dtype):
    z = values(flow, dtype).T[1:]
    assert_same(pickle.loads(pickle.dumps(z)), z)
    assert_same(copy.deepcopy(z), z)
    for writer, reader in ((flow, flow), (flow, torch), (torch, flow)):
        file = io.BytesIO()
        writer.save(values(writer, dtype).T[1:], file)
        assert_same(reader.load(io.BytesIO(file.getvalue())), z)


@pytest.mark.parametrize(
    "call",
    [
        lambda z: z < 1,
        lambda z: z.max(),
        lambda z: z.sort(),
        lambda z: z.floor(),
        lambda z: z.softmax(0),
        lambda z: float(z[0, 0]),
        lambda z: z.real.clone().add_(1j),
        lambda z: z.real.clone().fill_(1j),
        lambda z: flow.tensor([1j], dtype=flow.float32),
        lambda z: flow.linalg.svd(z),
        lambda z: flow.zeros(2)[z],
    ],
)
def test_what_needs_real_numbers_raises(call):
    with pytest.raises((RuntimeError, TypeError, IndexError), match="complex"):
        call(values(flow))


def test_a_view_of_the_parts_follows_a_change_of_shape():
    def program(lib):
        leaf = values(lib).requires_grad_()
        z = leaf * 1
        part = z.imag[1]
        z.unsqueeze_(0).mul_(1j)
        (part * part).sum().backward()
        return leaf.grad

    assert_same(program(flow), program(torch), "summed")


def test_random_parts_share_the_variance():
    flow.manual_seed(0)
    z = flow.randn(20000, dtype=flow.complex64)
    assert [z.real.var().item(), z.imag.var().item()] == pytest.approx([0.5, 0.5], abs=0.03)


def test_a_leaf_gathers_gradients_and_is_updated_in_place():
    def program(lib):
        weight = values(lib).requires_grad_()
        for _ in range(2):
            ((weight * weight.conj() + weight).abs().sum() + weight[0].real.sum()).backward()
            with lib.no_grad():
                weight -= 0.1 * weight.grad
        with pytest.raises(RuntimeError):
            weight.mul_(2)
        return lib.stack([weight.detach(), weight.grad])

    assert_same(program(flow), program(torch), "summed")


def test_a_graph_takes_and_returns_them_and_can_be_saved():
    def rotate(z, angles):
        return z * flow.polar(flow.ones_like(angles), angles) + 1j

    graph, z, angles = flow.nn.Graph.trace(rotate), values(flow).T, flow.tensor([0.5, 2.0])
    assert_same(graph(z, angles), rotate(z, angles), "pointwise", strides=False)
    loaded = flow.nn.Graph.trace(rotate)
    loaded.load_runtime_state_dict(graph.runtime_state_dict())
    assert_same(loaded(z, angles), rotate(z, angles), "pointwise", strides=False)
