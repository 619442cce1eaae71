"""Files that are damaged, foreign or dangerous."""

import collections
import fractions
import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
from checkpoint_cases import GOLDEN, describe, loaded, saved

import oneflow as flow
from oneflow.serialization import CheckpointError, _pickler


def flipped(data, position, bit=0):
    return data[:position] + bytes([data[position] ^ 1 << bit]) + data[position + 1 :]


def test_a_flipped_bit_raises_or_changes_nothing():
    state = {"weight": flow.arange(4.0), "epoch": 3}
    data, refused = saved(state), 0
    for position in range(len(data)):
        for bit in (position % 8, (position + 3) % 8):
            try:
                assert describe(loaded(flipped(data, position, bit))) == describe(state)
            except CheckpointError:
                refused += 1
    assert refused > len(data) / 2


@pytest.mark.parametrize("mmap", [False, True])
def test_the_damaged_tensor_is_named_and_the_rest_can_be_salvaged(tmp_path, lib, mmap):
    data = saved({"model": {"a": lib.ones(2), "b": lib.zeros(1 << 20)}}, lib)
    path = tmp_path / "a.pt"
    path.write_bytes(flipped(data, len(data) - 5000))
    with pytest.raises(CheckpointError, match=r"a\.pt.*checksum.*\['model'\]\['b'\]"):
        flow.load(path, mmap=mmap)
    assert flow.load(path, mmap=mmap, verify=False)["model"]["a"].tolist() == [1, 1]


@pytest.mark.parametrize("name", sorted(os.listdir(GOLDEN)))
def test_a_truncated_file_says_so(tmp_path, name):
    data = (GOLDEN / name).read_bytes()
    for length in [*range(32, len(data), 97), len(data) - 1]:
        (tmp_path / "a").write_bytes(data[:length])
        with pytest.raises(CheckpointError, match="truncated"):
            flow.load(tmp_path / "a")


def numpy_file(save):
    buffer = io.BytesIO()
    save(buffer, np.ones(2))
    return buffer.getvalue()


IMPOSTORS = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
    "HTML page": b"\n<!DOCTYPE html><html>Sign in</html>",
    "XML": b'<?xml version="1.0"?><Error>AccessDenied</Error>',
    "JSON": b'{"error": "not found"}',
    "text: b'Entry not found'": b"Entry not found",
    "gzip": gzip.compress(b"a"),
    "zeros": bytes(4096),
    "numpy.load": numpy_file(np.save),
    "without data.pkl.*arr_0.npy": numpy_file(np.savez),
    "plain pickle": pickle.dumps({"a": 1}),
    "pickle.load": pickle.dumps(flow.ones(1)),
    "not a checkpoint: it starts": b"\xfe\xfd",
}


@pytest.mark.parametrize("message", IMPOSTORS)
def test_a_file_that_is_no_checkpoint_is_told_what_it_is(tmp_path, message):
    (tmp_path / "a.pt").write_bytes(IMPOSTORS[message])
    with pytest.raises(ValueError, match=rf"a\.pt: .*{message}"):
        flow.load(tmp_path / "a.pt")


def test_wrong_arguments(tmp_path, lib):
    buffer = io.BytesIO()
    lib.save(1, buffer)
    with pytest.raises(EOFError, match="seek" if lib is flow else None):
        lib.load(buffer)
    with pytest.raises(FileNotFoundError):
        lib.load(tmp_path / "missing.pt")
    with pytest.raises(RuntimeError, match="does not exist"):
        lib.save(1, tmp_path / "missing" / "a.pt")
    with pytest.raises(AttributeError):
        lib.save("a.pt", {"arguments": "swapped"})
    with pytest.raises(RuntimeError):
        lib.load(buffer, pickle_module=pickle, weights_only=True)


class Calls:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def test_code_does_not_run_unless_it_is_asked_for(tmp_path):
    marker = tmp_path / "made"
    payload = Calls(os.mkdir, (str(marker),))
    files = [saved(payload), saved(payload, torch, _use_new_zipfile_serialization=False)]
    for data in [*files, pickle.dumps({"protocol_version": 1, "data": payload})]:
        with pytest.raises(pickle.UnpicklingError, match=r"posix\.mkdir.*weights_only=False"):
            loaded(data)
        assert not marker.exists()
        loaded(data, weights_only=False)
        marker.rmdir()


def test_a_class_can_be_allowed():
    data = saved(fractions.Fraction(1, 3))
    with flow.serialization.safe_globals([fractions.Fraction]):
        assert loaded(data) == fractions.Fraction(1, 3)
        assert flow.serialization.get_safe_globals() == [fractions.Fraction]
    with pytest.raises(CheckpointError, match=r"fractions\.Fraction"):
        loaded(data)


@pytest.mark.parametrize(
    "obj",
    [np.array([None]), np.zeros(1, "i4,i4"), Calls(collections.Counter, (), {"update": None})],
    ids=["objects", "records", "state"],
)
def test_other_things_that_are_not_plain(obj):
    with pytest.raises(CheckpointError, match="weights_only=False"):
        loaded(saved(obj))


def test_nesting_is_bounded():
    def nested(levels):
        tuples = pickle.NONE + pickle.TUPLE1 * levels
        return pickle.dumps({"protocol_version": 1, "data": None}, 2).replace(b"Nu", tuples + b"u")

    assert type(loaded(nested(999))) is tuple
    for levels in (1000, 1_000_000):
        with pytest.raises(CheckpointError, match="nested more than 1000 deep"):
            loaded(nested(levels))


@pytest.mark.parametrize("call", [(set, (range(2**40),)), (bytearray, (2**40,))])
def test_a_container_holds_only_what_the_file_does(call):
    with pytest.raises(CheckpointError, match="fills a container"):
        loaded(saved(Calls(*call)))


@pytest.mark.parametrize("opcode", [pickle.BYTEARRAY8, pickle.BINBYTES8, pickle.FRAME])
def test_a_length_beyond_the_file_is_not_allocated(tmp_path, opcode):
    (tmp_path / "a").write_bytes(b"\x80\5" + opcode + (2**50).to_bytes(8, "little"))
    with pytest.raises(CheckpointError, match="truncated"):
        flow.load(tmp_path / "a")


LAYOUTS = [
    (1, (4,), (1,)),
    (0, (5,), (1,)),
    (0, (4,), (2,)),
    (-1, (2,), (1,)),
    (3, (2,), (-1,)),
    (0, (-1,), (1,)),
    (0, (2, 2), (1,)),
    (0, (2,), (2**63,)),
    (0, (2**40, 2**40), (0, 0)),
    (2**70, (0,), (1,)),
    (0.5, (1,), (1,)),
    (0, (1,) * 65, (1,) * 65),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))
def test_a_layout_is_checked_before_it_is_used(layout, monkeypatch):
    reduce_data = _pickler._Pickler._reduce_data

    def altered(*arguments):
        function, (storage, _, _, _, *rest) = reduce_data(*arguments)
        return function, (storage, *layout, *rest)

    monkeypatch.setattr(_pickler._Pickler, "_reduce_data", altered)
    with pytest.raises(CheckpointError, match="damaged"):
        loaded(saved(flow.ones(4)))


@pytest.mark.parametrize(
    ("record", "content", "message"),
    [
        ("data/0", bytes(4), "has 4 bytes, and should have 16"),
        ("data/0", None, "data/0 is missing"),
        ("byteorder", b"big", "big-endian"),
        ("version", b"99\n", "newer"),
        ("constants.pkl", b"", "TorchScript"),
    ],
)
def test_a_wrong_record(record, content, message):
    with zipfile.ZipFile(io.BytesIO(saved(flow.ones(4)))) as old:
        records = {name: old.read(name) for name in old.namelist()}
    records[f"archive/{record}"] = content
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as new:
        for name, data in records.items():
            if data is not None:
                new.writestr(name, data)
    with pytest.raises(CheckpointError, match=message):
        loaded(buffer.getvalue())


@pytest.mark.parametrize(
    ("tensor", "name"),
    [
        (torch.ones(1, dtype=torch.uint32), "uint32"),
        (torch.ones(1, dtype=torch.float8_e5m2), "float8_e5m2"),
        (torch.ones(1).to_sparse(), "sparse"),
        (torch.tensor([1 + 2j]).conj(), "resolve_conj"),
        (torch.tensor([1 + 2j]).conj().imag, "resolve_neg"),
    ],
)
def test_tensors_that_we_lack_are_named(tensor, name):
    with pytest.raises(CheckpointError, match=name):
        loaded(saved(tensor, torch))


def test_a_tensor_whose_storage_has_shrunk_is_not_saved():
    tensor = flow.ones(4)
    tensor.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="does not fit"):
        saved(tensor)
