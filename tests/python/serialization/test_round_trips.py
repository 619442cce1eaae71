import collections
import gc
import gzip
import io
import os
import random
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from checkpoint_cases import GOLDEN, check_sample, describe, flat_tensors, loaded, sample, saved

import oneflow as flow
from oneflow import nn
from oneflow.serialization import _archive

OLDER = {"_use_new_zipfile_serialization": False}


@pytest.mark.parametrize("reader", [flow, torch])
@pytest.mark.parametrize("writer", [flow, torch])
def test_files_cross_both_ways_with_default_arguments(writer, reader):
    check_sample(loaded(saved(sample(writer), writer), reader))


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(("writer", "options"), [(flow, {}), (torch, {}), (torch, OLDER)])
def test_each_protocol_and_format(writer, options, protocol, weights_only):
    data = saved(sample(writer), writer, pickle_protocol=protocol, **options)
    check_sample(loaded(data, weights_only=weights_only))


@pytest.mark.parametrize("name", ["oneflow_0.1.pt", "torch_2.14.pt", "torch_2.14_older.pt"])
@pytest.mark.parametrize("mmap", [False, True])
def test_golden_files(name, mmap):
    check_sample(flow.load(GOLDEN / name, mmap=mmap))


def test_golden_safetensors():
    assert describe(flow.load(GOLDEN / "oneflow_0.1.safetensors")) == describe(flat_tensors(flow))


def test_neither_direction_imports_pytorch(child_environment, tmp_path):
    script = """
import sys
sys.modules["torch"] = None
import oneflow as flow
for path in sys.argv[2:]:
    flow.save(flow.load(path, weights_only=False), sys.argv[1])
"""
    command = [sys.executable, "-c", script, tmp_path / "a.pt", *sorted(GOLDEN.iterdir())]
    subprocess.run(command, env=child_environment, check=True)
    check_sample(torch.load(tmp_path / "a.pt"))


def test_a_storage_seen_as_several_dtypes(lib):
    floats, odd = flow.ones(4), flow.zeros(7, dtype=flow.uint8)
    data = saved([floats, floats.view(flow.int32), odd[:4].view(flow.float32), odd, b""])
    floats, ints, part, odd, empty = loaded(data, lib)
    ints[0], part[0] = 0, 1.0
    assert floats.tolist() == [0, 1, 1, 1] and odd.tolist() == [0, 0, 128, 63, 0, 0, 0]
    assert empty == b""


def test_a_bare_storage(lib):
    tensor = lib.ones(3)
    storage = loaded(saved(tensor.untyped_storage(), lib))
    assert bytes(storage) == tensor.numpy().tobytes()


def test_python_data_beyond_what_pytorch_allows():
    plain = [frozenset({1}), range(3), slice(1), collections.deque([1], 4), random.getstate()]
    plain += [collections.defaultdict(list, a=[1]), flow.channels_last]
    assert repr(loaded(saved(plain))) == repr(plain)
    history = list(range(100))
    first, second = loaded(saved([history, history]))
    assert first is second and first == history
    generator = flow.Generator().manual_seed(5)
    assert flow.equal(loaded(saved(generator)).get_state(), generator.get_state())
    assert loaded(saved(flow.tensor([1, 3]).max(0))).indices == 1


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_numpy_values(protocol):
    grid = np.arange(6).reshape(2, 3)
    values = [grid, grid, grid.T, grid.astype(">f4"), np.zeros((0, 2)), np.array(["ab"])]
    values += [np.float64(0.5), np.bool_(True), np.dtype("int16"), np.random.get_state()]
    back = loaded(saved(values, pickle_protocol=protocol))
    assert repr(back) == repr(values)
    assert back[0] is back[1] and back[0].flags.writeable


class Tagged(flow.Tensor):
    pass


def test_a_subclass_keeps_its_class_and_attributes():
    tensor = flow.ones(2).as_subclass(Tagged)
    tensor.tag = "a"
    with flow.serialization.safe_globals([Tagged]):
        back = loaded(saved(tensor))
    assert type(back) is Tagged and back.tag == "a"


def test_a_whole_module(lib):
    model = lib.nn.Sequential(lib.nn.Linear(3, 4), lib.nn.BatchNorm1d(4), lib.nn.ReLU()).eval()
    back = loaded(saved(model, lib), weights_only=False)
    assert isinstance(back[0], nn.Linear)
    expected = model(lib.ones(2, 3)).detach().numpy()
    np.testing.assert_allclose(back(flow.ones(2, 3)).numpy(), expected, atol=1e-6)


def test_the_state_of_training_survives_a_default_load(lib):
    def parts():
        model = nn.Linear(2, 2)
        optimizer = flow.optim.AdamW(model.parameters())
        schedulers = flow.optim.lr_scheduler
        return [
            model,
            optimizer,
            schedulers.MultiStepLR(optimizer, [1, 3]),
            schedulers.OneCycleLR(optimizer, 0.1, 10),
            schedulers.LambdaLR(optimizer, lambda step: 0.5),
            schedulers.WarmupLR(schedulers.CosineDecayLR(optimizer, 5)),
            schedulers.ReduceLROnPlateau(optimizer),
            flow.amp.GradScaler(),
        ]

    first, second = parts(), parts()
    first[0](flow.ones(2)).sum().backward()
    first[1].step()
    states = [part.state_dict() for part in first] + [flow.get_rng_state()]
    assert describe(loaded(saved(states), lib)) == describe(states)
    for part, state in zip(second, loaded(saved(states)), strict=False):
        part.load_state_dict(state)
    assert describe(second[1].state_dict()) == describe(states[1])


def test_saving_and_loading_leave_tensors_resizable():
    tensor = flow.ones(2)
    for each in (tensor, loaded(saved(tensor))):
        assert each.resize_(100).numel() == 100


@pytest.mark.parametrize("weights_only", [True, False])
def test_memory_is_freed_without_the_garbage_collector(weights_only):
    gc.collect()
    gc.disable()
    try:
        before = flow.backends.cpu.memory_stats()["allocated_bytes"]
        loaded(saved(flow.ones(100_000)), weights_only=weights_only)
        assert flow.backends.cpu.memory_stats()["allocated_bytes"] == before
    finally:
        gc.enable()


def test_a_packed_activation_is_saved_in_plain_order():
    with flow.backends.cpu.packing("always"), flow.no_grad():
        output = nn.Conv2d(16, 16, 1)(flow.randn(1, 16, 3, 3))
    assert flow.equal(loaded(saved(output)), output)


def test_records_that_threads_share_and_zip64(tmp_path, monkeypatch, lib):
    monkeypatch.setattr(_archive, "_ZIP64_FROM", 1 << 20)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1 << 20)
    tensors = [flow.ones(3), flow.arange(1_000_003, dtype=flow.int32), flow.ones(5)]
    flow.save(tensors, tmp_path / "a.pt")
    for mmap in (False, True):
        for ours, back in zip(tensors, lib.load(tmp_path / "a.pt", mmap=mmap), strict=True):
            assert np.array_equal(ours.numpy(), back.numpy()) and back.data_ptr() % 64 == 0


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors"])
def test_a_mapping_is_private_and_outlives_its_file(tmp_path, name):
    path = tmp_path / name
    flow.save({"a": flow.ones(4)}, path)
    mapped = flow.load(path, mmap=True)["a"]
    assert str(path) in open("/proc/self/maps").read()
    assert mapped.add_(1).sum() == 8 and flow.load(path)["a"].sum() == 4
    flow.save({"a": mapped * 2}, path)
    assert mapped.sum() == 8 and flow.load(path)["a"].sum() == 16
    del mapped
    assert str(path) not in open("/proc/self/maps").read()
    with pytest.raises(ValueError, match="mmap=True needs a path"):
        loaded(path.read_bytes(), mmap=True)


def test_open_files_of_several_kinds(tmp_path):
    path, tensor = tmp_path / "a", flow.arange(5)
    with gzip.open(path, "wb") as file:
        flow.save(tensor, file)
    with gzip.open(path) as file:
        assert flow.equal(flow.load(file), tensor)
    path.write_bytes(b"prefix")
    with open(path, "ab", buffering=0) as file:
        flow.save(tensor, file)
    with open(path, "rb") as file:
        file.seek(6)
        assert flow.equal(flow.load(file), tensor)
    reader, writer = os.pipe()
    flow.save(tensor, f"/proc/self/fd/{writer}")
    os.close(writer)
    with open(reader, "rb") as file:
        assert flow.equal(flow.load(file), tensor)


def test_a_checkpoint_that_was_packed_again():
    buffer = io.BytesIO()
    with zipfile.ZipFile(GOLDEN / "torch_2.14.pt") as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name), zipfile.ZIP_DEFLATED)
    check_sample(loaded(buffer.getvalue()))


def test_a_checkpoint_saved_without_checksums():
    torch.serialization.set_crc32_options(False)
    try:
        data = saved(sample(torch), torch)
    finally:
        torch.serialization.set_crc32_options(True)
    check_sample(loaded(data))


@pytest.mark.parametrize("options", [{}, OLDER])
def test_map_location(options, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:63")
        data = saved(torch.ones(2), torch, **options)
    with pytest.raises(RuntimeError, match=r"(?s)device cuda:63.*map_location='cpu'"):
        loaded(data)
    seen = []
    rules = ["cpu", flow.device("cpu"), {"cuda:63": "cpu"}, lambda s, name: seen.append(name) or s]
    for rule in rules:
        assert loaded(data, map_location=rule).tolist() == [1, 1]
    assert seen == ["cuda:63"]
    assert loaded(data, map_location="meta").is_meta
    for rule in (3, lambda storage, name: "cpu"):
        with pytest.raises((TypeError, RuntimeError), match="map_location must"):
            loaded(data, map_location=rule)


@pytest.mark.cuda
def test_gpu_tensors():
    base = flow.arange(6.0, device="cuda")
    data = saved([base, base[2:]])
    base, view = loaded(data)
    base[2] = 9
    assert view.device == flow.device("cuda:0") and view.tolist() == [9, 3, 4, 5]
    assert loaded(data, torch, map_location="cpu")[1].tolist() == [2, 3, 4, 5]
    for rule in ("cuda", lambda storage, name: storage.cuda(0)):
        back = loaded(saved(torch.ones(2), torch, **OLDER), map_location=rule)
        assert back.is_cuda and back.tolist() == [1, 1]


def test_safetensors_cross_both_ways(tmp_path):
    path, expected = tmp_path / "a.safetensors", describe(flat_tensors(flow))
    flow.save(flat_tensors(flow), path)
    theirs = safetensors.torch.load_file(path)
    assert describe({name: each.clone() for name, each in theirs.items()}) == expected
    safetensors.torch.save_file(flat_tensors(torch), tmp_path / "b")
    for back in (flow.load(tmp_path / "b"), loaded(path.read_bytes())):
        assert describe(back) == expected
    assert flow.load(path, "meta")["bfloat16"].shape == (2, 3)


def test_safetensors_of_views_with_metadata(tmp_path):
    grid, path = flow.arange(6).view(2, 3), tmp_path / "a"
    flow.serialization.save_safetensors({"t": grid.t(), "row": grid[1]}, path, {"by": "me"})
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"by": "me"}
        assert file.get_tensor("t").tolist() == [[0, 3], [1, 4], [2, 5]]
        assert file.get_tensor("row").tolist() == [3, 4, 5]
    for obj in ({"epoch": 1}, [grid]):
        with pytest.raises(ValueError, match="safetensors holds"):
            flow.save(obj, tmp_path / "b.safetensors")
    assert os.listdir(tmp_path) == ["a"]


def test_frombuffer(lib):
    data = bytearray(range(8))
    tensor = lib.frombuffer(data, dtype=lib.int16, count=2, offset=2)
    data[2:4] = b"\7\0"
    assert tensor.tolist() == [7, 0x504]
    assert lib.frombuffer(data, dtype=lib.float32, requires_grad=True).requires_grad
    for options in ({"offset": 8}, {"offset": -1}, {"offset": 1}, {"count": 5}, {"count": 0}):
        with pytest.raises(ValueError):
            lib.frombuffer(data, dtype=lib.int16, **options)
