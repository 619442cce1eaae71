import threading

import numpy as np
import pytest

import oneflow as flow


def test_a_device_is_the_default_within_its_block(lib):
    outside = lib.ones(2)
    with lib.device("meta"):
        made = [lib.ones(2), lib.arange(2), lib.tensor([1]), lib.as_tensor([1]), lib.randn(2)]
        assert all(each.is_meta for each in (*made, lib.nn.Linear(2, 2).weight))
        kept = [
            lib.ones(2, device="cpu"),
            lib.ones_like(outside),
            outside.new_zeros(1),
            outside + 1,
        ]
        assert not any(each.is_meta for each in (*kept, lib.from_numpy(np.ones(1))))
        with lib.device("cpu"):
            assert not lib.ones(1).is_meta
        assert lib.get_default_device().type == "meta"
    assert not lib.ones(1).is_meta


def test_each_thread_has_its_own_default():
    seen = []

    def work():
        flow.set_default_device("meta")
        seen.append(flow.ones(1).is_meta)
        flow.set_default_device(None)
        seen.append(flow.ones(1).is_meta)
        flow.set_default_device("meta")

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert seen == [True, False] and flow.get_default_device() == flow.device("cpu")


@pytest.mark.cuda
def test_training_with_a_gpu_as_the_default(tmp_path):
    rows = flow.utils.data.TensorDataset(flow.randn(8, 2))
    with flow.device("cuda"):
        model = flow.nn.Linear(2, 1)
        optimizer = flow.optim.Adam(model.parameters())
        for [batch] in flow.utils.data.DataLoader(rows, 4, shuffle=True):
            model(batch.cuda()).sum().backward()
            optimizer.step()
        flow.save([batch, model.state_dict()], tmp_path / "run.pt")
        host, weights = flow.load(tmp_path / "run.pt")
        assert host.is_cpu and weights["bias"].is_cuda and "tensor(" in repr(host)


@pytest.mark.cuda
def test_offloading_frees_the_gpu():
    x = flow.arange(100_000.0, device="cuda")
    view, before = x[5:7], flow.cuda.memory_allocated()
    x.offload()
    assert x.is_offloaded() and flow.cuda.memory_allocated() <= before - x.nbytes
    with pytest.raises(RuntimeError):
        view + 1
    x.load()
    assert not x.is_offloaded() and view.tolist() == [5, 6]


def test_storages_map_files_and_are_sliced(lib, tmp_path):
    (path := tmp_path / "bytes").write_bytes(bytes(range(8)))
    for shared in (False, True):
        storage = lib.UntypedStorage.from_file(str(path), shared, 8)
        part = lib.empty(0, dtype=lib.uint8).set_(storage[2:-2])
        assert part.tolist() == [2, 3, 4, 5] and storage[7] == 7
        part.zero_()
        assert storage[2] == 0 and path.read_bytes()[2] == (0 if shared else 2)
    with pytest.raises(RuntimeError):
        lib.UntypedStorage.from_file(str(path), False, 9)
    with pytest.raises(IndexError):
        storage[8]
