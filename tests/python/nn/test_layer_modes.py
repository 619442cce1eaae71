"""Layers that are written in Python give what eager CPU code gives, in a graph and on a GPU."""

import copy

import pytest

import oneflow as flow
from oneflow import nn
from oneflow._nesting import tensors_in
from oneflow.nn import functional as F


class Through(nn.Module):
    """A function of a learned value, so that it has gradients to compare."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.shift = nn.Parameter(flow.randn(4))

    def forward(self, x, *rest):
        return self.function(x + self.shift, *rest)


class Packed(nn.GRU):
    def forward(self, x):
        output, final = super().forward(nn.utils.rnn.pack_padded_sequence(x, [3, 1]))
        return output.data, final


def rows():
    return flow.randn(3, 2, 4)


def ints(*values):
    return [flow.tensor(each) for each in values]


CASES = {
    "lstm": lambda: (nn.LSTM(4, 3, bidirectional=True, proj_size=2), rows()),
    "gru": lambda: (nn.GRU(4, 3, 2, batch_first=True), rows()),
    "packed": lambda: (Packed(4, 3, bidirectional=True), rows()),
    "cell": lambda: (nn.RNNCell(4, 3), rows()[0]),
    "ctc": lambda: (Through(nn.CTCLoss()), rows(), *ints([[1, 2], [3, 0]], [3, 2], [2, 1])),
    "ctc_joined": lambda: (Through(nn.CTCLoss()), rows(), *ints([1, 2, 3], [3, 2], [2, 1])),
    "bag_mean": lambda: (nn.EmbeddingBag(5, 3, padding_idx=1), *ints([4, 1, 0, 2], [0, 3, 3])),
    "bag_max": lambda: (nn.EmbeddingBag(5, 3, mode="max"), *ints([[4, 1], [0, 2]])),
    "gaussian": lambda: (Through(nn.GaussianNLLLoss()), rows(), rows(), rows().exp()),
    "weight_norm": lambda: (nn.utils.weight_norm(nn.Linear(4, 3)), rows()),
    "spectral_norm": lambda: (nn.utils.spectral_norm(nn.Linear(4, 3)), rows()),
    "parametrized": lambda: (nn.utils.parametrizations.spectral_norm(nn.Linear(4, 3)), rows()),
    "pruned": lambda: (nn.utils.prune.l1_unstructured(nn.Linear(4, 3), "weight", 5), rows()),
    "deform": lambda: (
        Through(F.deform_conv2d),
        *(flow.randn(shape) for shape in ((1, 2, 3, 4), (1, 8, 2, 3), (3, 2, 2, 2))),
    ),
    "roi": lambda: (
        Through(lambda x, rois: flow.roi_align(x, rois, 1.0, 2, 2, 1)),
        rows()[None],
        flow.tensor([[0, 0.3, 0.2, 2.5, 1.0]]),
    ),
}


def step(layer, *inputs):
    loss = sum(each.sin().sum() for each in tensors_in(layer(*inputs)))
    loss.backward()
    return loss


def train_eagerly(layer, inputs):
    optimizer, losses = flow.optim.SGD(layer.parameters(), lr=0.1), []
    for _ in range(2):
        optimizer.zero_grad()
        losses.append(step(layer, *inputs))
        optimizer.step()
    return losses, layer.state_dict()


class Train(nn.Graph):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.add_optimizer(flow.optim.SGD(layer.parameters(), lr=0.1))

    def build(self, *inputs):
        return step(self.layer, *inputs)


@pytest.mark.parametrize("name", CASES)
def test_in_a_graph(name):
    flow.manual_seed(0)
    layer, *inputs = CASES[name]()
    expected, graph = train_eagerly(copy.deepcopy(layer), inputs), Train(layer)
    losses = [graph(*inputs) for _ in range(2)]
    flow.testing.assert_close((losses, layer.state_dict()), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.cuda
@pytest.mark.parametrize("name", CASES)
def test_on_a_gpu(name):
    flow.manual_seed(0)
    layer, *inputs = CASES[name]()
    expected = train_eagerly(copy.deepcopy(layer), inputs)
    with flow.backends.cudnn.flags(enabled=True, allow_tf32=False):
        got = train_eagerly(layer.cuda(), [each.cuda() for each in inputs])
    assert got[0][0].is_cuda
    flow.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5, check_device=False)


def test_data_parallel_without_a_gpu(monkeypatch):
    monkeypatch.setattr(flow.cuda, "is_available", lambda: False)
    model, x = nn.DataParallel(nn.Linear(4, 3), [0, 1]), rows()
    assert list(model.state_dict()) == ["module.weight", "module.bias"]
    assert flow.equal(model(x), model.module(x))


@pytest.mark.cuda
def test_data_parallel_moves_the_module_and_its_arguments():
    layer, x, h = (
        nn.GRU(4, 3),
        nn.utils.rnn.pack_padded_sequence(rows(), [3, 1]),
        flow.ones(1, 2, 3),
    )
    expected = layer(x, h)[1]
    got = nn.DataParallel(layer, ["cuda:0"])(x, hx=h)[1]
    assert got.is_cuda and layer.weight_ih_l0.is_cuda
    flow.testing.assert_close(got.cpu(), expected, rtol=1e-4, atol=1e-5)
    with pytest.warns(UserWarning, match="DistributedDataParallel"):
        nn.DataParallel(layer, [0, 1])
