"""Packed activations happen, and nothing but `_is_packed` can tell."""

import copy
import ctypes
import pickle
import threading

import numpy as np
import pytest
from ops.compare import assert_same
from ops.inputs import make
from ops.rows import T

import oneflow as flow
from oneflow import nn
from oneflow.backends import cpu

SHAPE = (2, 32, 3, 5)
needs_simd = pytest.mark.skipif(
    flow._C._cpu_instruction_set() == "baseline", reason="convolutions are not blocked here"
)


def plain(seed=0, shape=SHAPE):
    return make(flow, T(*shape), seed=seed)[0]


def packed(seed=0, shape=SHAPE):
    with cpu.packing("always"):
        x = plain(seed, shape).clone()
    assert x._is_packed() or flow._C._cpu_instruction_set() == "baseline"
    return x


def through_pointer(x):
    return list((ctypes.c_float * x.numel()).from_address(x.data_ptr()))


READS = {
    "tolist": lambda x: x.tolist(),
    "repr": repr,
    "numpy": lambda x: (x.numpy().strides, x.numpy().tolist()),
    "asarray": lambda x: np.asarray(x).tolist(),
    "data_ptr": through_pointer,
    "storage": lambda x: flow.empty(0).set_(x.untyped_storage()).tolist(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)).tolist(),
    "deepcopy": lambda x: copy.deepcopy(x).tolist(),
    "view": lambda x: x.view(-1).tolist(),
    "view of another image shape": lambda x: (x.view(4, 16, 5, 3) + 1).tolist(),
    "view of bits": lambda x: x.view(flow.int32).tolist(),
    "index": lambda x: (x[1, 17, 2, 3].item(), x[:, [3, 20]].tolist()),
    "permute": lambda x: (x.permute(0, 1, 3, 2) * 2).tolist(),
    "detach": lambda x: x.detach().tolist(),
    "data": lambda x: x.data.tolist(),
    "cast": lambda x: (x.double().tolist(), x.half().tolist(), (x > 0).tolist()),
    "channels_last": lambda x: x.contiguous(memory_format=flow.channels_last).tolist(),
    "tensor": lambda x: flow.tensor(x).tolist(),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", READS)
def test_reading_sees_plain_values_and_changes_nothing(name):
    x, expected = packed(), plain()
    version = x._version
    assert x.stride() == expected.stride() and x.is_contiguous() and x.storage_offset() == 0
    assert READS[name](x) == READS[name](expected)
    assert x._version == version
    assert_same(x, expected)


WRITES = {
    "packed operand": lambda x, other: x.add_(other),
    "plain operand": lambda x, other: x.mul_(plain(2)),
    "broadcast operand": lambda x, other: x.sub_(plain(2, (32, 1, 1))),
    "itself": lambda x, other: x.mul_(x),
    "own channel": lambda x, other: x.add_(other[:, :1]),
    "copy_": lambda x, other: x.copy_(other),
    "out": lambda x, other: flow.add(other, 1, out=x),
    "slice": lambda x, other: x[:, 5:20].zero_(),
    "mask": lambda x, other: x.__setitem__(other > 0, 1.0),
    "data": lambda x, other: x.data.add_(other),
    "numpy": lambda x, other: x.numpy()[1, 9].fill(4),
    "transpose_": lambda x, other: x.transpose_(2, 3).add_(1),
    "rebind data": lambda x, other: setattr(x, "data", other),
    "set_": lambda x, other: x.set_(other),
    "random": lambda x, other: x.normal_(generator=flow.Generator().manual_seed(1)),
}


@pytest.mark.parametrize("name", WRITES)
def test_writing_reaches_every_alias(name):
    def run(build):
        x = build()
        alias, version = x.detach(), x._version
        WRITES[name](x, build(1))
        return x, alias, x._version - version

    with cpu.packing("off"):
        want = run(plain)
    got = run(packed)
    assert_same(got[0], want[0])
    assert_same(got[1], want[1])
    assert got[2] == want[2]


def test_memory_that_others_see_is_never_packed():
    x, array = packed(), np.zeros(SHAPE, np.float32)
    exported, address = x.numpy(), x.data_ptr()
    with cpu.packing("always"):
        x.copy_(packed(1)).relu_()
        flow.from_numpy(array).copy_(packed(1)).relu_()
    assert not x._is_packed() and x.data_ptr() == address
    assert exported.tolist() == array.tolist() == plain(1).relu().tolist()


def test_random_values_do_not_depend_on_packing():
    def draw(x):
        flow.manual_seed(0)
        return flow.dropout(x, 0.5, True) + flow.rand_like(x)

    with cpu.packing("always"):
        got = draw(packed())
    assert_same(got, draw(plain()))


def network():
    flow.manual_seed(0)
    first = [nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(inplace=True)]
    return nn.Sequential(*first, nn.MaxPool2d(2), nn.Conv2d(32, 32, 3, padding=1), nn.Tanh())


def activations(mode):
    x, found = plain(shape=(4, 3, 28, 28)), []
    with cpu.packing(mode):
        for layer in network():
            x = layer(x)
            found.append(x._is_packed())
    return found


@needs_simd
def test_activations_stay_packed_between_convolutions():
    assert cpu.get_packing() == "auto"
    assert all(activations("auto"))


def test_the_switch_turns_it_off():
    assert not any(activations("off"))
    with pytest.raises(ValueError):
        cpu.set_packing("sometimes")


def test_channels_that_would_need_padding_are_not_packed():
    with cpu.packing("always"):
        assert not plain(shape=(2, 13, 3, 5)).clone()._is_packed()
        assert not flow.conv2d(packed(), plain(shape=(13, 32, 1, 1)))._is_packed()


@pytest.mark.parametrize("peek", [False, True])
@pytest.mark.parametrize("mode", ["auto", "always"])
def test_gradients_do_not_depend_on_packing(mode, peek):
    """With `peek`, tensors that autograd has saved are unpacked before the backward pass."""

    def run():
        model, x, seen = network(), plain(shape=(2, 3, 8, 8)).requires_grad_(), []
        outputs = [x]
        for layer in model:
            outputs.append(layer(outputs[-1]))
        outputs[4].retain_grad()
        outputs[5].register_hook(seen.append)
        if peek:
            for y in outputs:
                y.detach().numpy()
        outputs[-1].backward(plain(1, (2, 32, 4, 4)))
        # The first bias is cancelled by batch norm, so its gradient is only rounding.
        leaves = [x, *(p for p in model.parameters() if p is not model[0].bias)]
        assert not any(leaf.grad._is_packed() for leaf in leaves)
        return [*(leaf.grad for leaf in leaves), outputs[4].grad, *seen]

    with cpu.packing("off"):
        want = run()
    with cpu.packing(mode):
        got = run()
    for i, pair in enumerate(zip(got, want, strict=True)):
        assert_same(*pair, "summed", note=f"gradient {i}")


def test_an_optimizer_updates_a_packed_parameter():
    def run(build):
        weight = nn.Parameter(build())
        optimizer = flow.optim.SGD([weight], lr=0.5, momentum=0.5)
        for seed in (1, 2):
            weight.grad = build(seed)
            optimizer.step()
        return weight

    assert_same(run(packed), run(plain))


@pytest.mark.parametrize(
    "write", [lambda w: w.data.neg_(), lambda w: w.detach().numpy().__imul__(-1)]
)
def test_inference_sees_changed_weights(write):
    layer, x = nn.Conv2d(32, 32, 3, bias=False), packed()
    with flow.no_grad():
        before = [layer(x) for _ in range(3)][-1]
        write(layer.weight)
        assert_same(layer(x), -before, "summed")


def test_unpacking_while_another_thread_reads():
    shape = (4, 32, 40, 40)
    expected = plain(shape=shape) * 2
    for _ in range(20):
        x, results = packed(shape=shape), []
        reader = threading.Thread(
            target=lambda x=x, out=results: out.extend(x * 2 for _ in range(4))
        )
        reader.start()
        x.numpy()
        reader.join()
        assert len(results) == 4 and all(flow.equal(y, expected) for y in results)
