"""The stores, the ways to meet through them, and what the job's store puts up with."""

import contextlib
import random
import socket
import struct
from datetime import timedelta

import pytest
from fuzzing.rendezvous import GREETING, framed
from ranks import environment
from scripts import python

from oneflow import distributed as dist


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("ONEFLOW_JOB_TOKEN", raising=False)
    return dist.TCPStore("127.0.0.1", 0, is_master=True)


@pytest.mark.parametrize("kind", ["tcp", "prefix", "file"])
def test_keys_and_values(lib, kind, tmp_path):
    # PyTorch's TCPStore would listen on every interface.
    if kind == "tcp" and lib.__name__ == "oneflow":
        store = dist.TCPStore("127.0.0.1", 0, is_master=True)
    else:
        store = lib.distributed.FileStore(str(tmp_path / "store"))
    if kind == "prefix":
        store = lib.distributed.PrefixStore("job", store)
    store.set("a", b"\0\xff")
    store.append("a", "z")
    assert store.get("a") == b"\0\xffz"
    assert (store.add("n", 2), store.add("n", -5)) == (2, -3)
    assert store.compare_set("c", "", "one") == store.compare_set("c", "no", "two") == b"one"
    assert store.compare_set("c", "one", "two") == b"two"
    assert store.check(["a", "n"]) and store.delete_key("n") and not store.check(["a", "n"])
    assert store.multi_get(["c", "a"]) == [b"two", b"\0\xffz"]
    with pytest.raises(RuntimeError):
        store.wait(["a", "absent"], timedelta(milliseconds=20))


def test_values_are_bounded(server):
    server.set("key", bytes(16 << 20))
    with pytest.raises(dist.DistStoreError, match="up to 16777216 bytes"):
        server.append("key", "x")
    with pytest.raises(ValueError, match="up to 16777216 bytes"):
        server.set("key", bytes(40 << 20))
    with pytest.raises(dist.DistStoreError, match="not an integer"):
        server.add("key", 1)
    assert len(server.get("key")) == 16 << 20


GARBAGE = [
    b"GET / HTTP/1.1\r\n\r\n",
    b"\xff" * 4,
    bytes(4),
    framed(b"set", b"key", b"ungreeted"),
    GREETING + b"\xff" * 4,
    GREETING + struct.pack("<II", 4, 99),
    GREETING + framed(b"no such verb") + framed(b"set") + framed(b"add", b"n", b"x") + bytes(4),
    *(GREETING + random.Random(seed).randbytes(999) for seed in range(5)),
]


def send_garbage(port):
    """Returns once the store has hung up on each."""
    for garbage in GARBAGE:
        with socket.create_connection(("127.0.0.1", port), 60) as stray:
            stray.sendall(garbage)
            with contextlib.suppress(ConnectionResetError):
                while stray.recv(4096):
                    pass


def test_garbage_and_idle_strangers_change_nothing(server):
    server.set("key", "value")
    with contextlib.ExitStack() as strangers:
        for _ in range(300):
            strangers.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        send_garbage(server.port)
        assert dist.TCPStore("127.0.0.1", server.port).get("key") == b"value"
    assert server.num_keys() == 1


PAUSED = """
    dist.barrier()
    say("joined")
    sys.stdin.read()
    dist.all_reduce(x := flow.ones(1))
    say("sum", x.item())
"""


def test_a_job_survives_garbage(scripts):
    launcher = scripts.launch("--nproc_per_node 2", PAUSED)
    launcher.await_output("joined", 2)
    send_garbage(scripts.port)
    launcher.go_on()
    assert launcher.ends_with(0).count("sum 2.0") == 2


def test_a_token_keeps_others_out(scripts):
    first = scripts.rank(0, 2, PAUSED, ONEFLOW_JOB_TOKEN="ours")
    for token in ("", "our", "ours2"):
        stranger = scripts.rank(1, 2, PAUSED, ONEFLOW_JOB_TOKEN=token)
        stranger.ends_with(1, "it belongs to a job with another ONEFLOW_JOB_TOKEN")
    second = scripts.rank(1, 2, PAUSED, ONEFLOW_JOB_TOKEN="ours")
    first.go_on()
    second.go_on()
    first.ends_with(0, "sum 2.0")
    second.ends_with(0, "sum 2.0")


def test_ranks_meet_in_each_way_one_after_another(scripts, tmp_path):
    code = f"""
        rank = int(sys.argv[1])
        address = "tcp://127.0.0.1:{scripts.port}"
        for way in (
            dict(init_method=address),
            dict(init_method=address),
            dict(init_method="file://{tmp_path}/meeting"),
            dict(store=dist.FileStore("{tmp_path}/store")),
        ):
            dist.init_process_group("gloo", rank=rank, world_size=2, **way)
            dist.all_reduce(x := flow.tensor(dist.get_rank() + 1))
            say("sum", x.item())
            dist.destroy_process_group()
    """
    for process in [scripts.start([*python(code), rank], environment()) for rank in (0, 1)]:
        assert process.ends_with(0) == "sum 3\n" * 4
