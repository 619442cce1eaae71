"""Settings of the CUDA back end, which this build lacks."""

from oneflow._resources import Flag

__all__ = ["matmul"]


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
