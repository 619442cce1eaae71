"""Messages between a loader and a worker, each of which may carry a file descriptor."""

from __future__ import annotations

import array
import errno
import os
import pickle
import socket
from typing import Any

_LENGTH_BYTES = 8
_ROOM_FOR_A_FILE = socket.CMSG_SPACE(array.array("i").itemsize)


def send(channel: socket.socket, message: Any, file: int | None = None) -> None:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    length = len(body).to_bytes(_LENGTH_BYTES, "little")
    files = (
        [] if file is None else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [file]))]
    )
    # Without the flag, a program that has restored SIGPIPE's default would die with its peer.
    sent = channel.sendmsg([length, body], files, socket.MSG_NOSIGNAL)
    if sent < _LENGTH_BYTES + len(body):
        channel.sendall(length[sent:], socket.MSG_NOSIGNAL)
        channel.sendall(memoryview(body)[max(0, sent - _LENGTH_BYTES) :], socket.MSG_NOSIGNAL)


def _read(channel: socket.socket, count: int) -> bytearray:
    data = bytearray(count)
    rest = memoryview(data)
    while rest:
        if not (received := channel.recv_into(rest)):
            raise EOFError
        rest = rest[received:]
    return data


def receive(channel: socket.socket) -> tuple[Any, int | None]:
    """The caller closes the descriptor. Raises EOFError or ConnectionError if the peer is gone."""
    length, extras, flags, _ = channel.recvmsg(
        _LENGTH_BYTES, _ROOM_FOR_A_FILE, socket.MSG_CMSG_CLOEXEC
    )
    if flags & socket.MSG_CTRUNC:
        raise OSError(errno.EMFILE, "DataLoader: too many open files to receive a batch")
    file = array.array("i", extras[0][2])[0] if extras else None
    try:
        length += _read(channel, _LENGTH_BYTES - len(length))
        return pickle.loads(_read(channel, int.from_bytes(length, "little"))), file
    except BaseException:
        if file is not None:
            os.close(file)
        raise
