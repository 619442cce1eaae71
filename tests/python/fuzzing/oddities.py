"""Odd arguments, as source text, so that a finding can be pasted into a test."""

from ops.rows import S, leaves

import oneflow as flow

INTEGERS = "0 1 2 3 -1 -2 -7 64 65 2**31-1 2**31 2**40 2**62 2**63-1 -2**31 -2**63 2**64".split()
NUMBERS = [*INTEGERS, *"0.0 0.5 -0.5 1e-320 1e30 1e308 nan inf -inf True 1j".split()]
SHAPES = "() (0,) (1,) (3,) (2,3) (3,3) (0,3) (3,0) (2,0,3) (1,1,1) (1,2,4,4) (2,16,3,3)".split()
SHAPES += "(0,2,4,4) (1,0,4,4) (1,2,0,4) (1,1,2,2,2) (0,2**40) (2**40,0) (1,)*64".split()
DTYPES = "float32 float32 float32 int64 int64 bool uint8 int32 float16 float64 complex64".split()
OTHERS = "None '' 'mean' 'cpu' 'meta' b'x' ... {} [] [[]] [None] object() slice(None) len".split()
OTHERS += [f"flow.{name}" for name in ("int8", "bfloat16", "bool", "complex128", "channels_last")]


def odd_tensor(pick):
    dtype = pick.choice(DTYPES)
    value = pick.choice(["1", "0"] + {"float32": ["nan", "inf", "-1e30"]}.get(dtype, []))
    if dtype == "int64":
        value = pick.choice([value, "-1", "99", "2**40", "2**63-1", "-2**63"])
    ending = pick.choice(["", "", "", ".to('meta')", ".transpose(0,-1)", ".requires_grad_()"])
    return f"flow.full({pick.choice(SHAPES)},{value},dtype=flow.{dtype}){ending}"


def odd(pick, like=None):
    """The source of an odd argument, mostly of the same kind as `like`."""
    kind = type(like).__name__ if like is not None and pick.random() < 0.85 else None
    kind = kind or pick.choice(["T", "T", "T", "int", "int", "float", "list", "other", "tensors"])
    if kind == "tensors" or (kind in ("list", "tuple") and S(like).tensors):
        return f"[{','.join(odd_tensor(pick) for _ in range(pick.randrange(4)))}]"
    if kind in ("list", "tuple"):
        length = len(like) if like and pick.random() < 0.7 else pick.randrange(5)
        return f"[{','.join(pick.choices(INTEGERS, k=length))}]"
    if kind == "T":
        return odd_tensor(pick)
    return pick.choice({"int": INTEGERS, "float": NUMBERS, "bool": NUMBERS}.get(kind, OTHERS))


def value_of(source, **names):
    return eval(source, {"flow": flow, "nan": float("nan"), "inf": float("inf"), **names})


def differentiate(result):
    for each in leaves(result):
        if isinstance(each, flow.Tensor) and each.requires_grad and each.numel() < 1 << 20:
            each.backward(flow.ones_like(each), retain_graph=True)
