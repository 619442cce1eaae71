"""However a save ends, the path holds the old file or the new one."""

import errno
import os
import resource
import signal
import threading

import pytest

import oneflow as flow
from oneflow import nn
from oneflow.serialization import atomic


@pytest.fixture(params=["unnamed", "named", "safetensors"])
def path(request, tmp_path, monkeypatch):
    """An old checkpoint, under each way of staging the next."""
    if request.param == "named":
        monkeypatch.setattr(atomic, "_open_unnamed", lambda folder: None)
    path = tmp_path / ("a.safetensors" if request.param == "safetensors" else "a.pt")
    flow.save({"a": flow.zeros(2)}, path)
    return path


def is_alone_and_old(path):
    return os.listdir(path.parent) == [path.name] and flow.load(path)["a"].tolist() == [0, 0]


def test_saving_again_replaces_the_file(tmp_path):
    layer, path = nn.Linear(64, 64), tmp_path / "latest.ckpt"
    for epoch in range(6):
        nn.init.constant_(layer.weight, epoch)
        flow.save({"epoch": epoch, "layer": layer.state_dict()}, path)
    assert os.listdir(tmp_path) == [path.name] and path.stat().st_size < 30000
    state = flow.load(path)
    assert state["epoch"] == 5 and state["layer"]["weight"].sum().item() == 20480


def test_running_out_of_room(path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            flow.save({"a": flow.ones(100_000)}, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert is_alone_and_old(path)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failure_at_the_end(path, monkeypatch, step, error):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        flow.save({"a": flow.ones(2)}, path)
    assert is_alone_and_old(path)


def test_an_object_that_cannot_be_saved(path):
    with pytest.raises((TypeError, ValueError)):
        flow.save({"a": flow.ones(2), "lock": threading.Lock()}, path)
    assert is_alone_and_old(path)


def test_a_killed_save_leaves_the_old_file_and_its_remains_are_swept(path):
    child = os.fork()
    if child == 0:
        os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
        try:
            flow.save({"a": flow.ones(2)}, path)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert flow.load(path)["a"].tolist() == [0, 0]

    remains = sorted(path.parent.rglob("*"))
    atomic._sweep_once.__wrapped__(str(path.parent))
    assert sorted(path.parent.rglob("*")) == remains, "their writer may still be alive"
    for each in remains:
        os.utime(each, (0, 0))
    atomic._sweep_once.__wrapped__(str(path.parent))
    assert is_alone_and_old(path)


def test_the_data_is_synced_before_the_name_and_the_folder_after(path, monkeypatch):
    steps, replace = [], os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", lambda *names: steps.append("rename") or replace(*names))
    flow.save({"a": flow.ones(2)}, path)
    assert steps == [path.stat().st_ino, "rename", path.parent.stat().st_ino]


def test_links_and_modes_are_kept(path):
    plain = path.with_name("plain")
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    link = path.with_stem("link")
    link.symlink_to(path.name)
    path.chmod(0o640)
    flow.save({"a": flow.ones(2)}, link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert flow.load(path)["a"].tolist() == [1, 1]
    with pytest.raises(IsADirectoryError):
        flow.save(1, path.parent)


def test_writers_and_a_reader_at_once(path):
    def write(value):
        for _ in range(10):
            flow.save({"a": flow.full((50_000,), value)}, path)

    writers = [threading.Thread(target=write, args=(value,)) for value in (1.0, 2.0)]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        tensor = flow.load(path)["a"]
        assert tensor.min() == tensor.max()
    assert os.listdir(path.parent) == [path.name]
