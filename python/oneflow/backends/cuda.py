"""Settings of the CUDA back end."""

from oneflow._resources import Flag, setter
from oneflow.cuda import _plugin

__all__ = ["enable_graph_replay", "is_built", "matmul"]

enable_graph_replay = setter("backends.cuda.graph_replay", True)


def is_built() -> bool:
    """Whether the CUDA plugin can be loaded, with or without a GPU."""
    return not _plugin.failure()


class _Matmul:
    # A misspelt setting raises.
    __slots__ = ()

    allow_tf32 = Flag("backends.cuda.matmul.allow_tf32")
    allow_fp16_reduced_precision_reduction = Flag(
        "backends.cuda.matmul.allow_fp16_reduced_precision_reduction"
    )
    allow_bf16_reduced_precision_reduction = Flag(
        "backends.cuda.matmul.allow_bf16_reduced_precision_reduction"
    )


matmul = _Matmul()
