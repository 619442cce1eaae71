"""What the launchers of a job's machines tell each other, through the store of the first."""

from __future__ import annotations

import argparse
import contextlib
import re
import socket

from oneflow import _C
from oneflow.distributed._deadlines import poll
from oneflow.distributed._stores import Store

_SECONDS_TO_ANSWER = 30.0
_SECONDS_TO_LEAVE = 10.0


def _names_this_machine(host: str) -> bool:
    with contextlib.suppress(OSError):
        family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(address)
            return True
    return False


class Nodes(Store):
    """Made once all machines have come. The ranks meet in the same store."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._count, self._ranks_each = options.nnodes, options.nproc_per_node
        self._patience = _C._default_timeout()
        self.attempt = 0
        host, rank = options.master_addr, options.node_rank
        self._server = None
        if rank == 0:
            self._server = _C._serve_store(host, options.master_port)
        elif rank is None and _names_this_machine(host):
            # Another launcher on this machine may have been first.
            with contextlib.suppress(_C._DistNetworkError):
                self._server, rank = _C._serve_store(host, options.master_port), 0
        self.port: int = self._server.port() if self._server else options.master_port
        self._client = _C._connect_store(host, self.port, self._patience, "machine 0's launcher")
        self.rank: int = self.add("launcher/numbered", 1) if rank is None else rank
        self._meet(options)

    def _execute(self, *fields: bytes) -> bytes | None:
        return self._client.request(fields, min(self._patience, _SECONDS_TO_ANSWER))

    def _read(self, key: str) -> str:
        return (self.peek(key) or b"").decode(errors="replace")

    def _meet(self, options: argparse.Namespace) -> None:
        names = ("nnodes", "nproc_per_node", "max_restarts", "rdzv_id")
        ours = " ".join(f"--{name} {getattr(options, name)}" for name in names)
        if self.rank == 0:
            self.set("launcher/options", ours)
        if (theirs := self.get("launcher/options").decode(errors="replace")) != ours:
            raise ValueError(f"machine 0 has {theirs}, but this one has {ours}")
        if self.rank >= self._count or self.add(f"launcher/machine/{self.rank}", 1) > 1:
            raise ValueError(f"the job has no place, or no free one, for a machine {self.rank}")
        self._request("will", "launcher/gone", f"{self.rank} ")
        self.append("launcher/come", f"{self.rank} ")
        if not poll(lambda: not self._absent("come"), self._patience):
            raise _C._DistStoreError(
                f"gave up after {self._patience:g} s of waiting for the machines "
                f"{self._absent('come')}"
            )

    def _absent(self, key: str) -> list[int]:
        listed = self._read(f"launcher/{key}").split()
        return [rank for rank in range(self._count) if str(rank) not in listed]

    def _require_all(self, gone: str) -> None:
        if gone:
            raise _C._DistNetworkError(f"the launcher of machine {gone.split()[0]} is gone")

    # The keys under "oneflow/" are those that oneflow/distributed/membership.cpp follows.

    def report_success(self, rank: int) -> None:
        self.append(f"oneflow/{self.attempt}/exits", f"left {rank}\n")
        self.add(f"launcher/{self.attempt}/succeeded", 1)

    def first_to_fail(self) -> int | None:
        """The rank that the others know to have failed or died."""
        found = re.search(
            r"^(?:failed|gone) (\d+)", self._read(f"oneflow/{self.attempt}/1/news"), re.M
        )
        return int(found[1]) if found else None

    def report_failure(self, text: str) -> str:
        """Returns the first that any machine has reported."""
        self.compare_set(f"launcher/{self.attempt}/failure", "", text)
        return self._read(f"launcher/{self.attempt}/failure")

    def outcome(self) -> tuple[bool, str | None]:
        """Whether the attempt is over, and why it has failed if it has."""
        # Read first, since a launcher that knows the outcome leaves.
        gone = self._read("launcher/gone")
        if failure := self._read(f"launcher/{self.attempt}/failure"):
            return True, failure
        if self.add(f"launcher/{self.attempt}/succeeded", 0) == self._count * self._ranks_each:
            return True, None
        self._require_all(gone)
        return False, None

    def restart(self) -> None:
        """Waits until no machine has a rank of the last attempt left."""
        self.attempt += 1
        key = f"{self.attempt}/come"
        self.append(f"launcher/{key}", f"{self.rank} ")

        def all_ready() -> bool:
            self._require_all(self._read("launcher/gone"))
            return not self._absent(key)

        if not poll(all_ready, self._patience):
            raise _C._DistStoreError(f"the machines {self._absent(key)} did not start again")

    def leave(self) -> None:
        """The store stays up until the others have read the outcome."""
        if self._server is not None:
            poll(lambda: self._absent("gone") == [0], min(self._patience, _SECONDS_TO_LEAVE))
