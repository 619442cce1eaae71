"""Downloading weights, and the folder where they are kept."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import zipfile
from typing import Any
from urllib.parse import unquote, urlparse
from urllib.request import Request, urlopen

from oneflow import serialization

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir", "urlparse"]

# The start of a file's SHA-256 in its name, as in resnet18-f37072fd.pth.
HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
# Of silence from the server.
_TIMEOUT_SECONDS = 300
_chosen_dir: list[str] = []


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("ONEFLOW_HOME") or os.environ.get("TORCH_HOME")
    return os.path.expanduser(home or os.path.join(cache, "oneflow"))


def get_dir() -> str:
    """That of ``set_dir``, or ``hub`` in ``$ONEFLOW_HOME``, ``$TORCH_HOME`` or ~/.cache/oneflow."""
    return _chosen_dir[0] if _chosen_dir else os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Chooses the folder for downloads."""
    _chosen_dir[:] = [os.path.expanduser(d)]


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Writes ``dst`` only if all of it arrives, and its SHA-256 starts with ``hash_prefix``.

    ``progress`` is shown on standard error, if that is a terminal.
    """
    digest, received, shows = hashlib.sha256(), 0, progress and sys.stderr.isatty()
    with (
        urlopen(
            Request(url, headers={"User-Agent": "oneflow.hub"}), timeout=_TIMEOUT_SECONDS
        ) as reply,
        serialization.atomic_write(os.path.expanduser(dst)) as file,
    ):
        expected = int(reply.headers.get("Content-Length") or 0)
        while chunk := reply.read(1 << 20):
            received += file.write(chunk)
            digest.update(chunk)
            if shows:
                print(f"\r{received >> 20} of {expected >> 20 or '?'} MiB", end="", file=sys.stderr)
        if shows:
            print(file=sys.stderr)
        if received < expected:
            raise ConnectionError(f"{url} ended after {received} of {expected} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f"{url} has the SHA-256 {digest.hexdigest()}, not {hash_prefix}...")


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """``flow.load`` of a file that is downloaded once, to ``model_dir`` or to the hub's folder.

    With ``check_hash``, the download must match the hash in the file's name, if that has one. An
    archive that holds only the checkpoint is unpacked.
    """
    name = file_name or os.path.basename(unquote(urlparse(url).path))
    if name in ("", os.curdir, os.pardir):
        raise ValueError(f"{url} names no file; give a file_name")
    folder = os.path.join(get_dir(), "checkpoints") if model_dir is None else model_dir
    if not os.path.exists(path := os.path.join(folder, name)):
        os.makedirs(folder, exist_ok=True)
        print(f"Downloading {url} to {path}", file=sys.stderr)
        found = HASH_REGEX.search(name) if check_hash else None
        download_url_to_file(url, path, found[1] if found else None, progress)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if len(members := archive.infolist()) == 1:
                with archive.open(members[0]) as member:
                    return serialization.load(member, map_location, weights_only=weights_only)
    return serialization.load(path, map_location, weights_only=weights_only)
