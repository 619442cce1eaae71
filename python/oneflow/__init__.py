"""OneFlow: a deep learning framework with PyTorch's Python API."""

import importlib as _importlib
import typing as _typing
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from oneflow import _resources, _tensor
from oneflow import amp as amp
from oneflow import autograd as autograd
from oneflow import overrides as overrides
from oneflow import random as random
from oneflow import sbp as sbp
from oneflow._C import *  # noqa: F403
from oneflow._C import _sample_dirichlet as _sample_dirichlet
from oneflow._C import _standard_gamma as _standard_gamma
from oneflow._C import _standard_gamma_grad as _standard_gamma_grad
from oneflow._dlpack import from_dlpack as from_dlpack
from oneflow._dlpack import to_dlpack as to_dlpack
from oneflow._global import global_to_global as global_to_global
from oneflow._global import local_to_global as local_to_global
from oneflow._global import to_global as to_global
from oneflow._global import to_local as to_local
from oneflow._legacy_types import *  # noqa: F403
from oneflow._placement import placement as placement
from oneflow._printing import set_printoptions as set_printoptions
from oneflow._tensor import is_storage as is_storage
from oneflow._tensor import is_tensor as is_tensor
from oneflow._tensor import typename as typename
from oneflow._type_info import finfo as finfo
from oneflow._type_info import iinfo as iinfo
from oneflow.amp import GradScaler as GradScaler
from oneflow.amp import autocast as autocast
from oneflow.amp.autocast_mode import get_autocast_dtype as get_autocast_dtype
from oneflow.amp.autocast_mode import is_autocast_enabled as is_autocast_enabled
from oneflow.autograd import enable_grad as enable_grad
from oneflow.autograd import inference_mode as inference_mode
from oneflow.autograd import no_grad as no_grad
from oneflow.autograd import set_grad_enabled as set_grad_enabled
from oneflow.functional import *  # noqa: F403
from oneflow.random import get_rng_state as get_rng_state
from oneflow.random import initial_seed as initial_seed
from oneflow.random import manual_seed as manual_seed
from oneflow.random import seed as seed
from oneflow.random import set_rng_state as set_rng_state

__version__ = "0.1.0"

_tensor.attach_methods()

resource_settings = _resources.snapshot
use_deterministic_algorithms = _resources.use_deterministic_algorithms
are_deterministic_algorithms_enabled = _resources.are_deterministic_algorithms_enabled
set_float32_matmul_precision = _resources.set_float32_matmul_precision
get_float32_matmul_precision = _resources.get_float32_matmul_precision

_LAZY_SUBMODULES = (
    "accelerator",
    "backends",
    "boxing",
    "comm",
    "compiler",
    "cpu",
    "cuda",
    "distributed",
    "distributions",
    "env",
    "fft",
    "func",
    "hub",
    "linalg",
    "mock_torch",
    "multiprocessing",
    "nn",
    "optim",
    "profiler",
    "serialization",
    "special",
    "testing",
    "types",
    "unittest",
    "utils",
    "version",
)
_LAZY_FUNCTIONS = {
    "compile": "nn.graph._compile",
    "load": "serialization",
    "save": "serialization",
    "vmap": "func",
    "get_num_interop_threads": "cpu",
    "set_num_interop_threads": "cpu",
    "set_flush_denormal": "cpu",
    "get_device_module": "accelerator",
    **dict.fromkeys(("_assert", "_assert_async", "_check", "_check_with"), "_assertions"),
    **dict.fromkeys(("_check_tensor_all", "_check_tensor_all_with"), "_assertions"),
    **dict.fromkeys([f"adaptive_avg_pool{n}d" for n in "123"], "nn.functional"),
    **dict.fromkeys(("avg_pool1d", "max_pool1d", "roi_align", "rrelu", "rrelu_"), "nn.functional"),
}

if _typing.TYPE_CHECKING:
    from oneflow import accelerator as accelerator
    from oneflow import backends as backends
    from oneflow import boxing as boxing
    from oneflow import comm as comm
    from oneflow import compiler as compiler
    from oneflow import cpu as cpu
    from oneflow import cuda as cuda
    from oneflow import distributed as distributed
    from oneflow import distributions as distributions
    from oneflow import env as env
    from oneflow import fft as fft
    from oneflow import func as func
    from oneflow import hub as hub
    from oneflow import linalg as linalg
    from oneflow import mock_torch as mock_torch
    from oneflow import multiprocessing as multiprocessing
    from oneflow import nn as nn
    from oneflow import optim as optim
    from oneflow import profiler as profiler
    from oneflow import serialization as serialization
    from oneflow import special as special
    from oneflow import testing as testing
    from oneflow import types as types
    from oneflow import unittest as unittest
    from oneflow import utils as utils
    from oneflow import version as version
    from oneflow.func import vmap as vmap
    from oneflow.nn.functional import adaptive_avg_pool1d as adaptive_avg_pool1d
    from oneflow.nn.functional import adaptive_avg_pool2d as adaptive_avg_pool2d
    from oneflow.nn.functional import adaptive_avg_pool3d as adaptive_avg_pool3d
    from oneflow.nn.functional import avg_pool1d as avg_pool1d
    from oneflow.nn.functional import max_pool1d as max_pool1d
    from oneflow.nn.functional import roi_align as roi_align
    from oneflow.nn.functional import rrelu as rrelu
    from oneflow.nn.functional import rrelu_ as rrelu_
    from oneflow.nn.graph._compile import compile as compile
    from oneflow.serialization import load as load
    from oneflow.serialization import save as save
else:

    def __getattr__(name: str) -> object:
        if name in _LAZY_SUBMODULES:
            return _importlib.import_module(f"{__name__}.{name}")
        if name in _LAZY_FUNCTIONS:
            return getattr(_importlib.import_module(f"{__name__}.{_LAZY_FUNCTIONS[name]}"), name)
        if name.startswith("_foreach_"):
            if found := _importlib.import_module(f"{__name__}._foreach").function(name):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY_SUBMODULES, *_LAZY_FUNCTIONS})
