"""Checkpoints of global tensors: gathered by one rank, or sharded among all."""

import os
import signal
from pathlib import Path

import pytest
from layouts import S0, S1, B, P, assert_equal, cpu, spread, traffic
from ranks import Job, on_ranks
from test_global_graphs import Training, assert_trains_as_one_device, batch, blocks, split_features

import oneflow as flow
from oneflow import nn
from oneflow.serialization import CheckpointError, load_sharded, save_sharded

GOLDEN = Path(__file__).parent / "golden_shards_v1"
LAYOUTS = {
    "rows": ((5, 7), [0, 1, 2, 3], S0),
    "empty pieces": ((3, 2), [3, 1, 0, 2], S1),
    "copies": ((4, 3), [0, 1, 2, 3], B),
    "sum": ((6,), [0, 1, 2, 3], P),
    "stage": ((7, 2), [2], B),
    "both axes": ((5, 7), [[0, 1], [2, 3]], (S1, S0)),
    "twice": ((7, 2), [[0, 1], [2, 3]], (S0, S0)),
    "half copied": ((3, 5), [[0, 1], [2, 3]], (B, S1)),
    "number": ((), [1, 3], B),
    "nothing": ((0, 3), [0, 1], S0),
}


def values(shift=0):
    shapes = {name: shape for name, (shape, *_) in LAYOUTS.items()}
    return {k: flow.arange(flow.Size(s).numel()).view(s) + 0.5 + shift for k, s in shapes.items()}


def state(shift=0):
    tensors = {k: spread(v, cpu(LAYOUTS[k][1]), LAYOUTS[k][2]) for k, v in values(shift).items()}
    tensors["rows"] = nn.Parameter(tensors["rows"])
    tensors["rows"].note = "kept"
    extras = {"step": 3, "local": flow.tensor([flow.env.get_rank()])}
    return {
        "tensors": tensors,
        "tied": [tensors["rows"]],
        "view": tensors["copies"].t()[1:],
    } | extras


def assert_is_state(found, shift=0):
    expected = values(shift)
    for name, value in expected.items():
        assert found["tensors"][name].tolist() == value.tolist(), name
        assert found["tensors"][name].shape == value.shape
    rows = found["tensors"]["rows"]
    assert type(rows) is nn.Parameter and rows.requires_grad and rows.note == "kept"
    assert found["tied"][0] is rows and found["step"] == 3
    assert found["view"].tolist() == expected["copies"].t()[1:].tolist()


def check_gathered(path):
    with pytest.raises(AssertionError, match="global_dst_rank"):
        flow.save(state(), path)
    own = path if flow.env.get_rank() == 1 else None
    flow.save(state(), own, global_dst_rank=1)
    for found, placement in [
        (flow.load(own, global_src_rank=1), cpu([1])),
        (flow.load(path, map_location=cpu([[3, 2], [1, 0]])), cpu([[3, 2], [1, 0]])),
    ]:
        assert_is_state(found)
        assert found["local"].tolist() == [1]
        assert {(t.placement, *set(t.sbp)) for t in found["tensors"].values()} == {(placement, B)}
    flow.save(state()["tensors"], f"{path}.safetensors", global_dst_rank=0)
    assert flow.load(f"{path}.safetensors")["sum"].tolist() == values()["sum"].tolist()


def test_one_rank_saves_and_loads_for_all(tmp_path):
    import torch

    on_ranks(4, check_gathered, tmp_path / "model.pt")
    assert_is_state(flow.load(tmp_path / "model.pt"))
    assert torch.load(tmp_path / "model.pt")["tensors"]["twice"].shape == (7, 2)


def check_failures(folder):
    rank, x = flow.env.get_rank(), spread(flow.ones(4), cpu(), S0)
    with pytest.raises(FileNotFoundError):
        flow.save(x, folder / "no" / "file", global_dst_rank=2)
    with pytest.raises(FileNotFoundError):
        flow.load(folder / "none", global_src_rank=2)
    with pytest.raises(ValueError, match="from 0 to 3"):
        flow.save(x, folder / "file", global_dst_rank=4)
    with pytest.raises(RuntimeError, match=r"rank 0 has nothing, rank 3 has \(4,\)"):
        flow.save([x] * (rank == 3), folder / "file", global_dst_rank=0)
    with pytest.raises(Exception, match="pickle|local object"):
        save_sharded([x, (lambda: 0) if rank == 1 else None], folder / "shards")
    with pytest.raises(FileNotFoundError, match="file system that they share"):
        save_sharded(x, folder / f"own-{rank}")
    with pytest.raises(FileNotFoundError):
        load_sharded(folder / "none")
    with pytest.raises(CheckpointError, match="no save to it has been completed"):
        load_sharded(folder / "own-0")


def test_a_failure_on_one_rank_is_raised_on_all(tmp_path):
    on_ranks(4, check_failures, tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["own-0"]


def save_state(folder, shift=0):
    save_sharded(state(shift), folder)


def check_loaded(folder, shift=0):
    found = load_sharded(folder)
    assert_is_state(found, shift)
    assert found["local"].is_local and found["local"].tolist() == [0]
    return {
        name: (tensor.placement._ranks, tensor.sbp) for name, tensor in found["tensors"].items()
    }


def test_sharded_checkpoints_load_at_any_world_size(tmp_path):
    on_ranks(4, save_state, tmp_path / "run", 7)
    on_ranks(4, save_state, tmp_path / "run")
    same = on_ranks(4, check_loaded, tmp_path / "run")[0]
    assert same["both axes"][1] == (S1, S0) and same["stage"] == ((2,), (B,))
    other = on_ranks(3, check_loaded, tmp_path / "run")[0]
    assert [other[name][1] for name in ("both axes", "copies", "stage")] == [(S1,), (B,), (S0,)]
    check_loaded(tmp_path / "run")
    assert_is_state(flow.load(tmp_path / "run"))
    files = list(tmp_path.glob("run/shards-*/*"))
    saved = sum(piece.numel() for file in files for piece in flow.load(file).values())
    assert len(files) == 4 and saved == sum(v.numel() for v in values().values()) + 8


def test_the_first_format_still_loads():
    assert_is_state(flow.load(GOLDEN))
    on_ranks(3, check_loaded, GOLDEN)


def check_little_is_sent(folder):
    x = flow.rand(1000, 1000, placement=cpu(), sbp=S0)
    with traffic() as moved:
        save_sharded(x, folder)
        found = load_sharded(folder)
    assert moved.bytes < 10_000 and flow.equal(found, x)


def test_pieces_do_not_travel(tmp_path):
    on_ranks(4, check_little_is_sent, tmp_path)


def save_and_die(folder, victim, at):
    replace = os.replace

    def dying(source, target):
        if flow.env.get_rank() == victim and target.endswith(at):
            os.kill(os.getpid(), signal.SIGKILL)
        replace(source, target)

    os.replace = dying
    save_state(folder, 7)


@pytest.mark.parametrize(("victim", "at"), [(2, "2.pt"), (0, "manifest.pt")])
def test_a_killed_save_leaves_the_last_checkpoint(tmp_path, victim, at):
    on_ranks(4, save_state, tmp_path)
    with Job(4) as job, pytest.raises(pytest.fail.Exception, match="died with -9"):
        job.run(save_and_die, tmp_path, victim, at)
    on_ranks(4, check_loaded, tmp_path)
    on_ranks(4, save_state, tmp_path, 1)
    assert len(list(tmp_path.glob("shards-*"))) == 1


def check_refused(folder, message):
    with pytest.raises(CheckpointError, match=message):
        load_sharded(folder)


def flip_a_bit(shards):
    data = bytearray((shards / "2.pt").read_bytes())
    data[data.index(values()["stage"].numpy().tobytes())] ^= 1
    (shards / "2.pt").write_bytes(data)


def edit_manifest(edit):
    def damage(shards):
        manifest = flow.load(shards.parent / "manifest.pt")
        edit(manifest)
        flow.save(manifest, shards.parent / "manifest.pt")

    return damage


DAMAGE = {
    "2.pt.*checksum": flip_a_bit,
    "1.pt is missing": lambda shards: (shards / "1.pt").unlink(),
    "does not belong": lambda shards: flow.save({}, shards / "3.pt"),
    "do not make up": edit_manifest(lambda manifest: manifest["tensors"][0]["writers"].pop()),
    "does not suit": edit_manifest(lambda manifest: manifest["tensors"][0].update(sbp=[2])),
    "no folder of shards": edit_manifest(lambda manifest: manifest.update(shards="..")),
    "version 2": edit_manifest(lambda manifest: manifest.update(version=2)),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named_on_all_ranks(tmp_path, message):
    on_ranks(4, save_state, tmp_path)
    DAMAGE[message](next(tmp_path.glob("shards-*")))
    on_ranks(3, check_refused, tmp_path, message)
    with pytest.raises(CheckpointError, match=message):
        flow.load(tmp_path)


def trained_reference():
    reference = Training(blocks(dropout=0))
    for step in range(3):
        reference(*batch(step))
    return reference


def train_and_save(folder):
    graph = Training(blocks(dropout=0).to_global(cpu(), B))
    graph.config.enable_zero(stage=3, shard_min_size=16)
    assert_trains_as_one_device(graph, Training(blocks(dropout=0)), cpu(), S0)
    save_sharded(graph.state_dict(), folder)


def resume(folder):
    graph = Training(split_features(blocks(dropout=0).to_global(cpu(), B)))
    graph.load_state_dict(load_sharded(folder))
    assert_trains_as_one_device(graph, trained_reference(), cpu(), B)


def test_a_graph_resumes_on_other_ranks_in_other_layouts(tmp_path):
    on_ranks(4, train_and_save, tmp_path)
    on_ranks(3, resume, tmp_path)


def eager_steps(folder, resumes):
    models = [blocks(1, dropout=0), split_features(blocks(1, dropout=0).to_global(cpu(), B))]
    optimizers = [flow.optim.Adam(model.parameters()) for model in models]

    def step(index):
        x = batch(0)[0]
        optimizers[index].zero_grad()
        models[index](spread(x, cpu(), B) if index else x).square().mean().backward()
        optimizers[index].step()

    step(0)
    if not resumes:
        step(1)
        return save_sharded([models[1].state_dict(), optimizers[1].state_dict()], folder)
    for each, saved in zip((models[1], optimizers[1]), load_sharded(folder), strict=True):
        each.load_state_dict(saved)
    step(0)
    step(1)
    for local, spread_out in zip(*(model.parameters() for model in models), strict=True):
        assert_equal(spread_out, local, atol=1e-12)
        assert optimizers[1].state[spread_out]["exp_avg"].sbp == spread_out.sbp


def test_an_eager_optimizer_resumes_on_other_ranks(tmp_path):
    on_ranks(3, eager_steps, tmp_path, False)
    on_ranks(4, eager_steps, tmp_path, True)
