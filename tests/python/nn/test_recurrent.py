import pytest
from pairs import compare, randn, same_error, same_results

import oneflow as flow

DEEP = {"num_layers": 2, "bidirectional": True}
LAYERS = [
    *[(kind, o) for kind in ("RNN", "LSTM", "GRU") for o in ({}, {**DEEP, "batch_first": True})],
    ("RNN", {"nonlinearity": "relu", "bias": False}),
    ("GRU", {"bias": False, "num_layers": 2, "dropout": 1.0}),
    ("LSTM", {**DEEP, "proj_size": 2}),
]


def state(lib, layer, *batch):
    count = layer.num_layers * (1 + layer.bidirectional)
    h = randn(lib, count, *batch, layer.proj_size or 4, seed=1)
    return (h, randn(lib, count, *batch, 4, seed=2)) if layer.mode == "LSTM" else h


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(("kind", "options"), LAYERS, ids=str)
def test_layer(kind, options):
    def run(lib, layer):
        layer.flatten_parameters()
        x, first = randn(lib, 5, 6, 3), state(lib, layer, 6)
        pack, pad = lib.nn.utils.rnn.pack_padded_sequence, lib.nn.utils.rnn.pad_packed_sequence
        packed, final = layer(pack(x, [2, 5, 1, 4, 2, 3], enforce_sorted=False), first)
        ordered = layer(pack(x, [4, 4, 3, 3, 1, 1]))
        padded = x.transpose(0, 1) if layer.batch_first else x
        output, last = layer(padded, first)
        unbatched = layer(x[0]), layer(x[0], state(lib, layer))
        grads = lib.autograd.grad(output.sum() + packed.data.sum(), x, retain_graph=True)
        evaluated = layer.eval()(padded)
        return output, last, unbatched, pad(packed), final, ordered, grads, evaluated

    compare(lambda lib: getattr(lib.nn, kind)(3, 4, **options), run)


@pytest.mark.parametrize(
    ("kind", "args"),
    [("RNNCell", ()), ("RNNCell", (False, "relu")), ("LSTMCell", ()), ("GRUCell", ())],
)
def test_cell(kind, args):
    def run(lib, cell):
        x = randn(lib, 2, 3)
        return cell(x, cell(x)), cell(x[0], cell(x[1]))

    compare(lambda lib: getattr(lib.nn, kind)(3, 4, *args), run)


def test_weights_can_be_replaced_by_plain_tensors():
    def run(lib, layer):
        weight = layer.weight_hh_l0
        del layer.weight_hh_l0
        layer.raw, layer.weight_hh_l0 = weight, weight * 2
        return layer(randn(lib, 5, 2, 3)), layer.all_weights, layer._flat_weights

    compare(lambda lib: lib.nn.GRU(3, 4), run)


def test_an_empty_batch(lib):
    output, (h, c) = lib.nn.LSTM(3, 4)(lib.ones(5, 0, 3))
    assert (output.shape, h.shape, c.shape) == ((5, 0, 4), (1, 0, 4), (1, 0, 4))


def test_weights_start_within_the_inverse_root_of_the_width():
    flow.manual_seed(0)
    for param in flow.nn.LSTM(3, 25).parameters():
        assert 0.18 < param.abs().max() <= 0.2


def test_padding_and_packing():
    def run(lib):
        rnn, rows = lib.nn.utils.rnn, [randn(lib, n, 2, seed=n) for n in (2, 4, 1)]
        packed = rnn.pack_sequence(rows, enforce_sorted=False)
        padded = rnn.pad_packed_sequence(packed, True, -1.0, 5)
        left = rnn.pad_sequence(rows, padding_side="left")
        return packed, padded, left, rnn.unpack_sequence(packed), rnn.unpad_sequence(*padded, True)

    same_results(run)


@pytest.mark.parametrize(
    "call",
    [
        lambda lib: lib.nn.LSTM(3, 0),
        lambda lib: lib.nn.LSTM(3, 4.0),
        lambda lib: lib.nn.LSTM(3, 4, 0),
        lambda lib: lib.nn.LSTM(3, 4, 2, dropout=1.5),
        lambda lib: lib.nn.LSTM(3, 4, proj_size=4),
        lambda lib: lib.nn.GRU(3, 4, proj_size=2),
        lambda lib: lib.nn.RNN(3, 4, nonlinearity="gelu"),
        lambda lib: lib.nn.GRU(3, 4)(lib.ones(3)),
        lambda lib: lib.nn.GRU(3, 4)(lib.ones(5, 2, 2)),
        lambda lib: lib.nn.GRU(3, 4)(lib.ones(0, 2, 3)),
        lambda lib: lib.nn.GRU(3, 4)(lib.ones(5, 2, 3).double()),
        lambda lib: lib.nn.GRU(3, 4)(lib.ones(5, 2, 3), lib.ones(1, 1, 4)),
        lambda lib: lib.nn.GRU(3, 4)(lib.ones(5, 3), lib.ones(1, 1, 4)),
        lambda lib: lib.nn.LSTM(3, 4)(lib.ones(5, 2, 3), (lib.ones(1, 2, 4), lib.ones(1, 2, 1))),
        lambda lib: lib.nn.LSTMCell(3, 4)(lib.ones(5, 2, 3)),
        lambda lib: lib.nn.GRUCell(3, 4)(lib.ones(2, 3), lib.ones(1, 4)),
        lambda lib: lib.nn.utils.rnn.pack_padded_sequence(lib.ones(3, 2), [1, 2]),
        lambda lib: lib.nn.utils.rnn.pack_padded_sequence(lib.ones(3, 2), [1, 0]),
    ],
)
def test_bad_input(call):
    same_error(call)
