import pytest
from pairs import compare, randn, same_error

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")


def padding(lib):
    return lib.tensor([[False] * 5, [False] * 3 + [True] * 2])


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("masks", ["none", "bool", "heads", "causal"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_first": True, "bias": False},
        {"kdim": 3, "vdim": 4, "add_bias_kv": True, "add_zero_attn": True},
    ],
)
def test_multihead_attention(options, masks, need_weights):
    def run(lib, layer):
        q = randn(lib, 5, 2, 6)
        k, v = (randn(lib, 5, 2, n, seed=n) for n in (layer.kdim, layer.vdim))
        q, k, v = (x.transpose(0, 1) if layer.batch_first else x for x in (q, k, v))
        above = lib.ones(5, 5).triu(1).bool()
        given = {
            "none": {},
            "bool": {"attn_mask": above, "key_padding_mask": padding(lib)},
            "heads": {"attn_mask": randn(lib, 6, 5, 5), "average_attn_weights": False},
            "causal": {"attn_mask": above, "is_causal": True},
        }[masks]
        return layer(q, k, v, need_weights=need_weights, **given), layer(q[0], k[0], v[0])

    compare(lambda lib: lib.nn.MultiheadAttention(6, 3, **options), run)


@pytest.mark.parametrize(
    "options",
    [{}, {"norm_first": True, "activation": "gelu"}, {"bias": False, "batch_first": True}],
)
def test_transformer(options):
    def run(lib, model):
        src, tgt = randn(lib, 5, 2, 8), randn(lib, 4, 2, 8, seed=1)
        if model.batch_first:
            src, tgt = src.transpose(0, 1), tgt.transpose(0, 1)
        causal = model.generate_square_subsequent_mask(4, dtype=lib.float64)
        pads = {"src_key_padding_mask": padding(lib), "memory_key_padding_mask": padding(lib)}
        return model(src, tgt, tgt_mask=causal, **pads)

    compare(lambda lib: lib.nn.Transformer(8, 2, 2, 2, 12, 0.0, **options), run)


def attend(lib, **options):
    x = lib.ones(3, 2, 4)
    return lib.nn.MultiheadAttention(4, 2)(x, x, x, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda lib: lib.nn.MultiheadAttention(5, 2),
        lambda lib: lib.nn.MultiheadAttention(4, 0),
        lambda lib: lib.nn.MultiheadAttention(6, 2)(*[lib.ones(3, 2, 4)] * 3),
        lambda lib: attend(lib, attn_mask=lib.ones(3, 2)),
        lambda lib: attend(lib, attn_mask=lib.ones(3, 3).long()),
        lambda lib: attend(lib, key_padding_mask=lib.ones(3, 2).bool()),
        lambda lib: attend(lib, is_causal=True),
        lambda lib: lib.nn.TransformerEncoderLayer(4, 2, activation="swish"),
        lambda lib: lib.nn.attention.sdpa_kernel("math").__enter__(),
    ],
)
def test_bad_input(call):
    same_error(call)
