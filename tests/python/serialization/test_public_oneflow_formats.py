"""The files are built here from the formats' description; none comes from that project."""

import io
import pickle

import numpy as np
import pytest

import oneflow as flow
from oneflow.serialization import CheckpointError

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


class Foreign:
    """Is pickled as an instance of that project's class ``name``."""

    def __init__(self, name, state):
        self.name, self.state = name, state


class Pickler(pickle._Pickler):
    def save(self, obj, *arguments, **options):
        if not isinstance(obj, Foreign) or id(obj) in self.memo:
            return super().save(obj, *arguments, **options)
        module, _, name = obj.name.rpartition(".")
        self.write(f"c{module}\n{name}\n".encode() + pickle.EMPTY_TUPLE + pickle.NEWOBJ)
        self.memoize(obj)
        self.save(obj.state)
        self.write(pickle.BUILD)


def pickled(data, version=1):
    buffer = io.BytesIO()
    Pickler(buffer, 4).dump({"protocol_version": version, "__oneflow__": None, "data": data})
    return buffer.getvalue()


def tensor(array, code, name="oneflow.Tensor"):
    dtype = Foreign("oneflow._oneflow_internal.dtype", code)
    return Foreign(name, {"data": array, "dtype": dtype, "device": "cpu"})


def write_external(folder, array, kind="kFloat"):
    folder.mkdir()
    dims = "".join(f"  dim: {size}\n" for size in array.shape)
    (folder / "meta").write_text(f"shape {{\n{dims}}}\ndata_type: {kind}\n")
    (folder / "out").write_bytes(array.tobytes())


@pytest.mark.parametrize("weights_only", [True, False])
def test_the_single_pickle(weights_only):
    weight = tensor(GRID, 2, "oneflow.nn.Parameter")
    data = pickled({"w": weight, "tied": weight, "half": tensor(GRID.T, 11), "step": 3})
    state = flow.load(io.BytesIO(data), weights_only=weights_only)
    assert isinstance(state["w"], flow.nn.Parameter) and state["w"].tolist() == GRID.tolist()
    assert state["tied"] is state["w"] and state["w"].requires_grad and state["step"] == 3
    assert state["half"].dtype == flow.bfloat16 and state["half"].tolist() == GRID.T.tolist()
    assert flow.load(io.BytesIO(data), "meta")["w"].is_meta


def test_what_the_single_pickle_cannot_hold():
    for data, message in ((pickled(tensor(GRID, 20)), "dtype 20"), (pickled(1, 2), "version 2")):
        with pytest.raises(CheckpointError, match=message):
            flow.load(io.BytesIO(data))


def test_a_folder_of_external_data(tmp_path):
    write_external(tmp_path / "tensor_0", GRID)
    index = tmp_path / "pickled_data"
    index.write_bytes(pickled([Foreign("oneflow.Tensor", {"path": "tensor_0"})]))
    assert flow.load(tmp_path)[0].tolist() == GRID.tolist()
    with pytest.raises(CheckpointError, match="load the folder"):
        flow.load(index)
    (tmp_path / "tensor_0" / "out").write_bytes(b"abcd")
    with pytest.raises(CheckpointError, match="tensor_0/out has 4 bytes"):
        flow.load(tmp_path)
    index.write_bytes(pickled(Foreign("oneflow.Tensor", {"path": "../other"})))
    with pytest.raises(CheckpointError, match="outside its folder"):
        flow.load(tmp_path)


def test_a_snapshot(tmp_path):
    write_external(tmp_path / "fc.weight", GRID)
    write_external(tmp_path / "steps", np.array(7), "kInt64")
    with pytest.raises(CheckpointError, match="unfinished"):
        flow.load(tmp_path)
    (tmp_path / "snapshot_done").touch()
    state = flow.load(tmp_path)
    assert {name: each.tolist() for name, each in state.items()} == {
        "fc.weight": GRID.tolist(),
        "steps": 7,
    }
