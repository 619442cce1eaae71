"""The names of PyTorch that are not OneFlow's under the same path."""

from __future__ import annotations

# Modules that get more members, from this one of `_shims`.
SHIMS = {
    "torch": "top",
    "torch._C": "core",
    "torch._custom_ops": "library",
    "torch._dynamo": "dynamo",
    "torch._jit_internal": "jit",
    "torch.distributed.tensor": "dtensor",
    "torch.distributed.tensor.placement_types": "dtensor",
    "torch.fx": "fx",
    "torch.fx._pytree": "fx",
    "torch.fx.experimental.symbolic_shapes": "symbolic_shapes",
    "torch.jit": "jit",
    "torch.jit.annotations": "jit",
    "torch.library": "library",
    "torch.onnx": "onnx",
    "torch.onnx.symbolic_helper": "onnx",
    "torch.ops": "ops",
    "torch.torch_version": "torch_version",
    "torch.utils._python_dispatch": "python_dispatch",
    "torch.utils.model_zoo": "progress",
    "torch.hub": "progress",
    "torch.version": "torch_version",
    "torch.xpu": "xpu",
}

# Their names import, and raise when they are used.
ABSENT_MODULES = frozenset(
    f"torch.{name}"
    for name in """
    _custom_ops _decomp _dynamo _export _functorch _higher_order_ops _inductor _jit_internal _ops
    _prims _prims_common _refs _subclasses ao autograd.forward_ad backends.quantized classes
    distributed._composable distributed._functional_collectives distributed._tensor
    distributed.algorithms distributed.checkpoint distributed.device_mesh distributed.elastic
    distributed.fsdp distributed.nn distributed.optim distributed.pipelining distributed.rpc
    distributed.tensor export fx jit library masked nested nn.attention.flex_attention nn.intrinsic
    nn.qat nn.quantized onnx ops package quantization sparse utils._python_dispatch utils._sympy
    utils.cpp_extension utils.flop_counter utils.tensorboard
    """.split()
)
ABSENT_NAMES = frozenset(
    f"torch.{name}"
    for name in """
    ScriptFunction ScriptModule SymBool SymFloat SymInt complex32 float4_e2m1fn_x2 float8_e4m3fn
    float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu qint8 qint32 quint8 sparse_coo
    sparse_csr uint16 uint32 uint64 _C.DispatchKey _C.Graph _C.Value
    cuda.CUDAGraph cuda.graph cuda.MemPool Event Stream
    distributed.DeviceMesh distributed.init_device_mesh
    """.split()
)

# PyTorch spreads these over more modules than OneFlow does.
_MOVED = {
    "torch.torch": "oneflow",
    "torch._tensor": "oneflow",
    "torch.functional": "oneflow",
    "torch.distributed.distributed_c10d": "oneflow.distributed",
    "torch.optim.adamw": "oneflow.optim.adam",
    "torch.optim.adamax": "oneflow.optim.adam_variants",
    "torch.optim.nadam": "oneflow.optim.adam_variants",
    "torch.optim.radam": "oneflow.optim.adam_variants",
    "torch.cuda.amp.autocast_mode": "oneflow.cuda.amp",
    "torch.cuda.amp.grad_scaler": "oneflow.cuda.amp",
    "torch.utils.data._utils": "oneflow.utils.data",
    "torch.utils.data._utils.collate": "oneflow.utils.data.collate",
    "torch.utils.data._utils.worker": "oneflow.utils.data",
    **{
        f"torch.distributions.{name}": "oneflow.distributions"
        for name in """
        bernoulli beta binomial categorical cauchy chi2 dirichlet exponential gamma geometric gumbel
        half_normal independent laplace log_normal mixture_same_family multinomial negative_binomial
        normal one_hot_categorical poisson relaxed_bernoulli relaxed_categorical studentT
        transformed_distribution uniform
        """.split()
    },
}


def moved(name: str) -> str | None:
    return _MOVED.get(name)


def is_absent(name: str) -> bool:
    parts = name.split(".")
    prefixes = (".".join(parts[:count]) for count in range(2, len(parts) + 1))
    return name in ABSENT_NAMES or any(prefix in ABSENT_MODULES for prefix in prefixes)
