"""The object that the tests save. Run this file to add the golden files that are missing."""

import collections
import io
from pathlib import Path

import oneflow as flow

GOLDEN = Path(__file__).with_name("golden")
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()


def flat_tensors(lib):
    tensors = {name: lib.arange(6).view(2, 3).to(getattr(lib, name)) for name in DTYPES}
    return {**tensors, "empty": lib.zeros(0, 3), "scalar": lib.tensor(2.5)}


def sample(lib):
    """The golden files hold this: to add to it, write another function."""
    base = lib.arange(24.0)
    weights = collections.OrderedDict(weight=lib.ones(2))
    weights._metadata = collections.OrderedDict({"": {"version": 1}})
    marked, tagged = lib.nn.Parameter(lib.ones(1), requires_grad=False), lib.ones(1)
    marked.note, tagged.note = "parameter", "tensor"
    return {
        "flat": flat_tensors(lib),
        "views": [base, base[4:16].view(3, 4).t(), base[1].expand(2, 2), base],
        "channels_last": base.view(1, 2, 3, 4).contiguous(memory_format=lib.channels_last),
        "weights": weights,
        "leaves": [lib.nn.Parameter(lib.ones(2)), lib.ones(2).requires_grad_(), marked, tagged],
        "meta": lib.empty(3, 2, device="meta").t(),
        "constants": [lib.Size([2, 3]), lib.bfloat16, lib.device("cuda", 1), lib.strided],
        "plain": [None, True, -(2**70), 0.5, 1j, "é", b"\xff", bytearray(b"a"), {1}, (1, [2])],
        "counts": collections.Counter("aab"),
        "history": [step / 4 for step in range(100)],
    }


def describe(value):
    """A form that is equal for equal objects of either library."""
    kind = type(value).__name__
    if hasattr(value, "stride"):
        data = None if value.is_meta else value.tolist()
        layout = tuple(value.shape), value.stride(), value.storage_offset()
        return kind, describe(value.dtype), layout, data, value.requires_grad, vars(value)
    if isinstance(value, dict):
        items = {key: describe(item) for key, item in value.items()}
        return kind, items, getattr(value, "_metadata", None)
    if isinstance(value, list | tuple):
        return kind, [describe(item) for item in value]
    return kind, repr(value).replace("oneflow.", "").replace("torch.", "")


def check_sample(loaded):
    assert describe(loaded) == describe(sample(flow))
    base, matrix, _, again = loaded["views"]
    base[5] = -1
    assert matrix[1, 0] == -1 and again is base


def saved(obj, lib=flow, **options):
    buffer = io.BytesIO()
    lib.save(obj, buffer, **options)
    return buffer.getvalue()


def loaded(data, lib=flow, **options):
    return lib.load(io.BytesIO(data), **options)


if __name__ == "__main__":
    import torch

    writers = {
        "oneflow_0.1.pt": lambda path: flow.save(sample(flow), path),
        "oneflow_0.1.safetensors": lambda path: flow.save(flat_tensors(flow), path),
        "torch_2.14.pt": lambda path: torch.save(sample(torch), path),
        "torch_2.14_older.pt": lambda path: torch.save(
            sample(torch), path, _use_new_zipfile_serialization=False
        ),
    }
    GOLDEN.mkdir(exist_ok=True)
    for name, write in writers.items():
        if not (GOLDEN / name).exists():
            write(GOLDEN / name)
