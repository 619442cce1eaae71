"""Keys and values that processes share."""

from __future__ import annotations

import abc
import contextlib
import fcntl
import os
import weakref
from collections.abc import Iterator, Sequence
from datetime import timedelta

from oneflow import _C
from oneflow.distributed._deadlines import poll, seconds_of

_DEFAULT_TIMEOUT = timedelta(minutes=5)


def _bytes_of(value: str | bytes, name: str) -> bytes:
    if not isinstance(value, str | bytes):
        raise TypeError(f"a store's {name} must be str or bytes, got {type(value).__name__}")
    return value.encode() if isinstance(value, str) else value


def _integer_of(reply: bytes | None) -> int:
    try:
        return int(reply or b"")
    except ValueError:
        raise _C._DistStoreError(f"the store sent {reply!r:.50} for an integer") from None


class Store(abc.ABC):
    """Maps keys to bytes. ``get`` and ``wait`` wait for keys, for up to ``timeout``."""

    timeout = _DEFAULT_TIMEOUT

    @abc.abstractmethod
    def _execute(self, *fields: bytes) -> bytes | None:
        """Carries out a request of the store's protocol, and returns its result."""

    def _request(self, verb: str, key: str, *values: str | bytes) -> bytes | None:
        return self._execute(
            verb.encode(), _bytes_of(key, "key"), *(_bytes_of(each, "value") for each in values)
        )

    def machine(self) -> str:
        """A name by which the store's other users can reach this machine."""
        return os.uname().nodename

    def set_timeout(self, timeout: timedelta) -> None:
        """Sets how long ``get`` and ``wait`` wait."""
        seconds_of(timeout, "set_timeout")
        self.timeout = timeout

    def set(self, key: str, value: str | bytes) -> None:
        """Stores ``value`` at ``key``, in place of any other."""
        self._request("set", key, value)

    def append(self, key: str, value: str | bytes) -> None:
        """Adds ``value`` to the end of the key's, which starts empty."""
        self._request("append", key, value)

    def peek(self, key: str) -> bytes | None:
        """The value, or None. It does not wait."""
        return self._request("get", key)

    def get(self, key: str) -> bytes:
        """The key's value, once it is set."""
        while (value := self.peek(key)) is None:
            self.wait([key])
        return value

    def add(self, key: str, amount: int) -> int:
        """Adds to a counter, which starts at 0, and returns the sum."""
        return _integer_of(self._request("add", key, f"{amount:d}"))

    def compare_set(
        self, key: str, expected_value: str | bytes, desired_value: str | bytes
    ) -> bytes:
        """Sets the key if it has the expected value, where "" means none. Returns the value."""
        return self._request("swap", key, expected_value, desired_value) or b""

    def delete_key(self, key: str) -> bool:
        """Removes a key, and returns whether it was set."""
        return self._request("delete", key) == b"1"

    def num_keys(self) -> int:
        """The number of keys that are set."""
        return _integer_of(self._execute(b"count"))

    def check(self, keys: Sequence[str]) -> bool:
        """Whether all of ``keys`` are set. It does not wait."""
        return all(self.peek(key) is not None for key in keys)

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        """Waits until all of ``keys`` are set, and raises at the timeout."""
        timeout = timeout or self.timeout
        missing = list(keys)

        def all_set() -> bool:
            while missing and self.check(missing[-1:]):
                missing.pop()
            return not missing

        if not poll(all_set, seconds_of(timeout, "wait")):
            missing = [key for key in missing if not self.check([key])]
            raise _C._DistStoreError(f"gave up after {timeout} of waiting for the keys {missing}")

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        """The value of each key, once it is set."""
        return [self.get(key) for key in keys]

    def multi_set(self, keys: Sequence[str], values: Sequence[str | bytes]) -> None:
        """Sets each key to its value, one after another."""
        for key, value in list(zip(keys, values, strict=True)):
            self.set(key, value)


class TCPStore(Store):
    """A store that the process with ``is_master`` serves, on a free port if ``port`` is 0.

    With ``world_size`` and ``wait_for_workers``, the master waits for the other processes. Masters
    with ``multi_tenant`` share a port within a process. ``use_libuv`` has no effect.
    """

    _tenants: weakref.WeakValueDictionary[int, TCPStore] = weakref.WeakValueDictionary()

    def __init__(
        self,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        timeout: timedelta = _DEFAULT_TIMEOUT,
        wait_for_workers: bool = True,
        multi_tenant: bool = False,
        use_libuv: bool = True,
    ) -> None:
        self.set_timeout(timeout)
        self._server: _C._StoreServer | None = None
        if is_master and not _C._launcher_serves(port):
            tenant = self._tenants.get(port) if multi_tenant else None
            self._server = (tenant and tenant._server) or _C._serve_store(host_name, port)
            port = self._server.port()
            if multi_tenant:
                self._tenants.setdefault(port, self)
        self.host, self.port = host_name, port
        self._client = _C._connect_store(host_name, port, timeout.total_seconds(), "the master")
        if world_size is None or world_size < 1:
            return
        self.add("oneflow/clients", 1)
        if is_master and wait_for_workers:
            if not poll(
                lambda: self.add("oneflow/clients", 0) >= world_size, timeout.total_seconds()
            ):
                raise _C._DistStoreError(
                    f"TCPStore: only {self.add('oneflow/clients', 0)} of {world_size} processes "
                    f"have connected after {timeout}"
                )

    def _execute(self, *fields: bytes) -> bytes | None:
        return self._client.request(fields, self.timeout.total_seconds())

    def machine(self) -> str:
        return self._client.address()


class PrefixStore(Store):
    """The keys of another store that start with ``prefix/``."""

    def __init__(self, prefix: str, store: Store) -> None:
        self._prefix = _bytes_of(prefix, "prefix") + b"/"
        self.underlying_store = store
        self.timeout = store.timeout

    def _execute(self, *fields: bytes) -> bytes | None:
        keys = [self._prefix + key for key in fields[1:2]]
        return self.underlying_store._execute(fields[0], *keys, *fields[2:])

    def machine(self) -> str:
        return self.underlying_store.machine()


class FileStore(Store):
    """A store in a file that all processes can lock. ``world_size`` has no effect.

    The file stays, so give each job a new one.
    """

    def __init__(self, file_name: str | os.PathLike[str], world_size: int = -1) -> None:
        self.path = os.fspath(file_name)
        self.num_keys()

    @contextlib.contextmanager
    def _contents(self) -> Iterator[dict[bytes, bytes]]:
        """Each line of the file is a key and its new value in hexadecimal, or a key to delete."""
        with open(self.path, "a+") as file:

            def is_locked() -> bool:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return True
                return False

            if not poll(is_locked, self.timeout.total_seconds()):
                raise _C._DistStoreError(f"{self.path} is still locked after {self.timeout}")
            file.seek(0)
            before: dict[bytes, bytes] = {}
            try:
                for line in file:
                    name, is_set, value = line.partition("=")
                    if is_set:
                        before[bytes.fromhex(name)] = bytes.fromhex(value)
                    else:
                        del before[bytes.fromhex(name)]
            except (ValueError, KeyError):
                raise _C._DistStoreError(f"{self.path} is not the file of a store") from None
            after = dict(before)
            yield after
            file.writelines(f"{key.hex()}\n" for key in before.keys() - after.keys())
            file.writelines(f"{k.hex()}={v.hex()}\n" for k, v in after.items() - before.items())

    def _execute(self, *fields: bytes) -> bytes | None:
        with self._contents() as values:
            match fields:
                case (b"count",):
                    return b"%d" % len(values)
                case (b"delete", key):
                    return b"%d" % (values.pop(key, None) is not None)
                case (b"set", key, value):
                    values[key] = value
                case (b"append", key, value):
                    values[key] = values.get(key, b"") + value
                case (b"add", key, amount):
                    values[key] = b"%d" % (int(values.get(key, 0)) + int(amount))
                case (b"swap", key, expected, value):
                    if values.get(key, b"") == expected:
                        values[key] = value
                    return values.get(key, expected)
            return values.get(fields[1])

    def remove(self) -> None:
        """Deletes the store's file, if it exists."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path)
