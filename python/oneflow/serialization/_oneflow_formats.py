"""Loading what the public OneFlow project saves: a pickle, or a folder with a file per tensor."""

from __future__ import annotations

import contextlib
import math
import os
import re
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn.parameter import Parameter
from oneflow.serialization._dense import placed_dense, read_dense
from oneflow.serialization._errors import CheckpointError
from oneflow.serialization._options import Options
from oneflow.serialization._restricted import Unfinished, Unpickler
from oneflow.serialization._source import Source

# The number of each dtype in a pickle, and its name in a `meta` file.
_DTYPES = {
    (1, "kChar"): _C.int8,
    (2, "kFloat"): _C.float32,
    (3, "kDouble"): _C.float64,
    (4, "kInt8"): _C.int8,
    (5, "kInt32"): _C.int32,
    (6, "kInt64"): _C.int64,
    (7, "kUInt8"): _C.uint8,
    (9, "kFloat16"): _C.float16,
    (11, "kBFloat16"): _C.bfloat16,
    (12, "kBool"): _C.bool,
    (17, "kInt16"): _C.int16,
}


def _dtype(code: int | str) -> _C.dtype:
    for codes, dtype in _DTYPES.items():
        if code in codes:
            return dtype
    raise CheckpointError(f"it holds the dtype {code!r}, which this OneFlow lacks")


def _external_tensor(folder: str, name: str, options: Options) -> Tensor:
    if os.path.isabs(name) or os.pardir in name.split(os.sep):
        raise CheckpointError(f"it is damaged: the tensor {name!r} lies outside its folder")
    meta, data = (os.path.join(folder, name, file) for file in ("meta", "out"))
    if not (os.path.isfile(meta) and os.path.isfile(data)):
        raise CheckpointError(f"it is damaged: the tensor {name!r} lacks its meta or out file")
    with open(meta, encoding="ascii", errors="replace") as text:
        description = text.read()
    kind = re.search(r"\bdata_type\s*:\s*(\w+)", description)
    if kind is None:
        raise CheckpointError(f"it is damaged: {name}/meta names no data_type")
    dtype, shape = _dtype(kind[1]), list(map(int, re.findall(r"\bdim\s*:\s*(\d+)", description)))
    with open(data, "rb") as file, contextlib.closing(Source(file, data, options.mmap)) as source:
        if source.end != math.prod(shape) * dtype.itemsize:
            raise CheckpointError(
                f"it is damaged: {name}/out has {source.end} bytes, which is no {dtype} "
                f"tensor of shape {shape}"
            )
        return read_dense(source, 0, dtype, shape, options, f"{name}/out")


def _stand_ins(folder: str | None, options: Options) -> dict[str, Any]:
    class SavedDType(Unfinished):
        def finish(self, state: Any) -> Any:
            return _dtype(state[0] if isinstance(state, tuple) else state)

    class SavedTensor(Unfinished):
        def finish(self, state: Any) -> Any:
            if "path" in state:
                if folder is None:
                    raise CheckpointError("its tensors lie beside it: load the folder instead")
                return _external_tensor(folder, state["path"], options)
            dense = _C.tensor(state["data"], dtype=state["dtype"], device="cpu").contiguous()
            return placed_dense(dense.untyped_storage(), dense.dtype, dense.shape, options)

    class SavedParameter(SavedTensor):
        def finish(self, state: Any) -> Any:
            data = super().finish(state)
            return Parameter(data, requires_grad=data.is_floating_point())

    return {
        "dtype": SavedDType,
        "Tensor": SavedTensor,
        "Parameter": SavedParameter,
        "Size": _C.Size,
    }


def load_pickle(source: Source, options: Options, folder: str | None = None) -> Any:
    stand_ins = _stand_ins(folder, options)

    def resolve(module: str, name: str) -> Any:
        if module == "oneflow._pickling":
            raise _plain_pickle()
        return stand_ins.get(name) if module.partition(".")[0] == "oneflow" else None

    stream = source.stream()
    saved = Unpickler(stream, resolve, options.weights_only, **options.pickle_arguments).load()
    if not (isinstance(saved, dict) and "protocol_version" in saved and "data" in saved):
        raise _plain_pickle()
    if saved["protocol_version"] != 1:
        raise CheckpointError(f"it has the unknown protocol version {saved['protocol_version']!r}")
    return saved["data"]


def _plain_pickle() -> CheckpointError:
    return CheckpointError("it is a plain pickle, not a checkpoint; open it with pickle.load")


def load_folder(folder: str, options: Options) -> Any:
    names = sorted(os.listdir(folder))
    if "pickled_data" in names:
        with open(os.path.join(folder, "pickled_data"), "rb") as file:
            return load_pickle(Source(file, None, False), options, folder)
    if "snapshot_done" in names:
        keys = [name for name in names if os.path.isdir(os.path.join(folder, name))]
        return {key: _external_tensor(folder, key, options) for key in keys}
    raise CheckpointError(
        "it is a directory with neither pickled_data nor snapshot_done, so it is no checkpoint, "
        f"or an unfinished one. It starts with {names[:5]}"
    )
