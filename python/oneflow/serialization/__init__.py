"""Checkpoints: PyTorch's formats, safetensors, and those of the public OneFlow project."""

from oneflow.serialization._errors import CheckpointError
from oneflow.serialization._load import load
from oneflow.serialization._restricted import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from oneflow.serialization._safetensors import save_safetensors
from oneflow.serialization._save import save
from oneflow.serialization._sharded import load_sharded, save_sharded
from oneflow.serialization.atomic import atomic_path, atomic_write

__all__ = [
    "CheckpointError",
    "add_safe_globals",
    "atomic_path",
    "atomic_write",
    "clear_safe_globals",
    "get_safe_globals",
    "load",
    "load_sharded",
    "safe_globals",
    "save",
    "save_safetensors",
    "save_sharded",
]
