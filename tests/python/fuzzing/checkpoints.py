"""Loads altered checkpoints of each format. Each must load, or raise a CheckpointError.

Checksums and lengths are mostly made to fit, so that a change reaches the code behind them.
"""

import contextlib
import functools
import io
import json
import pickle
import pickletools
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from serialization.test_public_oneflow_formats import GRID, pickled, tensor

import oneflow as flow
from oneflow._nesting import tensors_in
from oneflow.serialization import CheckpointError

TESTS = Path(__file__).parents[1]
GOLDEN = TESTS / "serialization" / "golden"
EXTREMES = (0, 1, -1, 2, 7, 64, 65, 2**31 - 1, 2**31, 2**33, 2**40, 2**62, 2**63, -(2**63), 2**64)
OPCODES = [each.code.encode("latin1") for each in pickletools.opcodes]


def alter_bytes(data, pick):
    data, at = bytearray(data), pick.randrange(len(data) + 1)
    width = pick.choice([1, 2, 4, 8])
    data[at : at + pick.choice([0, width, width, width])] = pick.choice(
        [b"", pick.randbytes(width), (pick.choice(EXTREMES) % 256**width).to_bytes(width, "little")]
    )
    return bytes(data)


def alter_pickles(data, pick):
    """Changes a few opcodes of the pickles that the data starts with."""
    file, steps = io.BytesIO(data), []
    with contextlib.suppress(ValueError):
        while True:
            steps += [(op, data[at : file.tell()]) for op, _, at in pickletools.genops(file)]
    rest = data[sum(len(text) for _, text in steps) :]
    for _ in range(pick.choice([1, 1, 2, 4])):
        op, text = steps[at := pick.randrange(len(steps))]
        choices = [
            b"",
            text * 2,
            alter_bytes(text, pick),
            pick.choice(OPCODES) + pick.choice([b"", (2**40).to_bytes(8, "little")]),
            *pick.choices([each for kind, each in steps if kind is op], k=3),
        ]
        if "INT" in op.name:
            choices += [pickle.dumps(each, 2)[2:-1] for each in pick.sample(EXTREMES, 9)]
        steps[at] = op, pick.choice(choices)
    return b"".join(text for _, text in steps) + rest


def alter_archive(data, pick):
    altered = io.BytesIO()
    method = pick.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(altered, "w", method) as new:
        victim = pick.choice([None, *old.namelist()]) if pick.random() < 0.3 else "data.pkl"
        for name in old.namelist():
            record = old.read(name)
            if victim and name.endswith(victim):
                record = (alter_pickles if name.endswith(".pkl") else alter_bytes)(record, pick)
            new.writestr(zipfile.ZipInfo(name), record, method)
    return altered.getvalue() if pick.random() < 0.8 else alter_bytes(altered.getvalue(), pick)


def alter_header(data, pick):
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    numbers = [pick.choice([0, 1, 2, 3, *EXTREMES]) for _ in range(pick.choice([0, 1, 2, 3, 65]))]
    field = pick.choice(["shape", "shape", "data_offsets", "dtype"])
    value = pick.choice(["F8_E4M3", "U32", "BOOL", "F32", "I8"]) if field == "dtype" else numbers
    header[pick.choice([*header, "empty"])][field] = value
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data[end:]


def load(source, pick):
    options = {"map_location": pick.choice([None, None, "cpu", "meta"])}
    options |= {
        "verify": pick.random() < 0.5,
        "mmap": isinstance(source, Path) and pick.random() < 0.5,
    }
    try:
        result = flow.load(source, **options)
    except (CheckpointError, flow.OutOfMemoryError):
        return
    # What loads must lie within its memory.
    with contextlib.suppress(RecursionError):
        for each in tensors_in(result):
            if each.numel() < 1 << 20:
                each.detach().clone()


def attempt_file(data, alter, pick, announce):
    announce(alter.__name__)
    data = alter(data, pick)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        load(pick.choice([io.BytesIO(data), Path(file.name)]), pick)


def attempt_shards(pick, announce):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(TESTS / "distributed/golden_shards_v1", f"{scratch}/copy"))
        victim = pick.choice([folder / "manifest.pt"] * 8 + sorted(folder.glob("*/*.pt")))
        announce(victim.name)
        victim.write_bytes(alter_archive(victim.read_bytes(), pick))
        load(folder, pick)


def targets():
    public = pickled({"grid": tensor(GRID, 2), "array": GRID.T, "number": np.int64(3)})
    files = {
        "zip": ((GOLDEN / "oneflow_0.1.pt").read_bytes(), alter_archive),
        "pytorch_zip": ((GOLDEN / "torch_2.14.pt").read_bytes(), alter_archive),
        "pytorch_older": ((GOLDEN / "torch_2.14_older.pt").read_bytes(), alter_pickles),
        "safetensors": ((GOLDEN / "oneflow_0.1.safetensors").read_bytes(), alter_header),
        "public_oneflow": (public, alter_pickles),
    }
    return {"shards": [attempt_shards]} | {
        name: [functools.partial(attempt_file, data, each) for each in (alter, alter, alter_bytes)]
        for name, (data, alter) in files.items()
    }
