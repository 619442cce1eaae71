"""Sends nonsense to the store, to its client, and through it to a joining rank. All on loopback."""

import contextlib
import os
import socket
import struct
import threading
from datetime import timedelta

import oneflow as flow
from oneflow import distributed as dist

HOST = "127.0.0.1"
PATIENCE = timedelta(seconds=0.05)
VERBS = b"set get delete append add count swap will follow ok error news".split()
WORDS = [b"", b"a", b"b", b"0", b"1", b"-1", b"9223372036854775807", b"\0\xff\n", bytes(70_000)]
RANKS = ["0", "1", "1", "1", "2", "-1", "99999999999999999999", "", "x"]
# Gloo dials the address in a letter, so none of these may be a valid one.
LETTERS = [digit * 2 * size for digit in "0fz" for size in (0, 1, 16, 128, 136)]


def framed(*fields):
    body = b"".join(struct.pack("<I", len(field)) + field for field in fields)
    return struct.pack("<I", len(body)) + body


GREETING = framed(b"oneflow-store-1", b"")


def messages(pick, first):
    data = bytearray(first)
    for _ in range(pick.randrange(12)):
        data += framed(
            pick.choice(VERBS), *pick.choices(WORDS, k=pick.choice([0, 1, 1, 2, 2, 3, 4]))
        )
    if pick.random() < 0.5:
        at = pick.randrange(min(len(data), 200))
        data[at : at + pick.randrange(5)] = pick.choice([b"\xff" * 4, bytes(4), pick.randbytes(1)])
    return bytes(data)


def converse(connection, data):
    """Sends, and waits until the other side hangs up."""
    with connection, contextlib.suppress(OSError):
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(1 << 16):
            pass


def attempt_server(pick, announce):
    server = dist.TCPStore(HOST, 0, is_master=True)
    server.set("kept", "value")
    for _ in range(3):
        announce(repr(data := messages(pick, GREETING)))
        converse(socket.create_connection((HOST, server.port)), data)
    assert dist.TCPStore(HOST, server.port).get("kept") == b"value"


def attempt_client(pick, announce):
    announce(repr(data := messages(pick, framed(b"ok"))))
    with socket.create_server((HOST, 0)) as listener:
        impostor = threading.Thread(target=lambda: converse(listener.accept()[0], data))
        impostor.start()
        with contextlib.suppress(dist.DistError):
            client = dist.TCPStore(HOST, listener.getsockname()[1], timeout=timedelta(seconds=30))
            calls = [("get", "a"), ("add", "a", 1), ("num_keys",), ("compare_set", "a", "b", "c")]
            for name, *arguments in pick.choices([*calls, ("delete_key", "a")], k=12):
                getattr(client, name)(*arguments)
        client = None
        impostor.join()


def attempt_rank(pick, announce):
    """The store stands for the launcher's, and holds what other ranks would have written."""
    server = dist.TCPStore(HOST, 0, is_master=True)
    os.environ["ONEFLOW_LAUNCHER_PORT"] = str(server.port)
    contents = {"1/news": b"joined 1 \n"}
    for _ in range(pick.randrange(1, 5)):
        verb = pick.choice(["joined", "left", "gone", "failed", "letter", "letter", "letter", ""])
        line = f"{verb} {pick.choice(RANKS)} {pick.choice(LETTERS)}\n".encode()
        key = pick.choice(["1/news", "1/to/0", "1/to/0", "exits"])
        contents[key] = contents.get(key, b"") + (line if verb else pick.choice(WORDS))
    if pick.random() < 0.2:
        contents[pick.choice(["joins/0", "1/size"])] = pick.choice(WORDS)
    announce(repr(contents))
    for key, value in contents.items():
        server.set(f"oneflow/0/{key}", value)
    with contextlib.suppress(dist.DistError):
        dist.init_process_group("gloo", f"tcp://{HOST}:{server.port}", PATIENCE, 2, 0)
        try:
            dist.all_reduce(flow.ones(1))
        finally:
            dist.destroy_process_group()


def targets():
    os.environ.pop("ONEFLOW_JOB_TOKEN", None)
    return {"server": [attempt_server], "client": [attempt_client], "rank": [attempt_rank]}
