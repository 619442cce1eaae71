"""Building blocks of neural networks."""

import importlib as _importlib
import typing as _typing

from oneflow.nn import common_types as common_types
from oneflow.nn import functional as functional
from oneflow.nn import init as init
from oneflow.nn import utils as utils
from oneflow.nn.modules import *  # noqa: F403
from oneflow.nn.parameter import Buffer as Buffer
from oneflow.nn.parameter import Parameter as Parameter
from oneflow.nn.parameter import UninitializedBuffer as UninitializedBuffer
from oneflow.nn.parameter import UninitializedParameter as UninitializedParameter

if _typing.TYPE_CHECKING:
    from oneflow.nn import attention as attention
    from oneflow.nn import graph as graph
    from oneflow.nn import parallel as parallel
    from oneflow.nn.graph import Graph as Graph
else:

    def __getattr__(name: str) -> object:
        if name in ("attention", "parallel"):
            return _importlib.import_module(f"{__name__}.{name}")
        if name not in ("Graph", "graph"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        graph = _importlib.import_module(f"{__name__}.graph")
        return graph if name == "graph" else graph.Graph

    def __dir__() -> list[str]:
        return sorted({*globals(), "Graph", "attention", "graph", "parallel"})
