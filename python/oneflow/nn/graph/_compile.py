"""``flow.compile``: a graph where one gives what eager would, and eager everywhere else."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn.graph._assignments import Assignment
from oneflow.nn.graph._guards import Guards
from oneflow.nn.graph._structure import Objects, UnsupportedValue, flatten, signature
from oneflow.nn.graph._tracing import Compiled, Tracer
from oneflow.nn.modules.module import Module

_MAX_VARIANTS = 8
_MAX_KEYS = 64
_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
# These come before anything has run, and eager mode has none like them.
_REFUSALS = ("shares memory with", "the graph writes to tensor")

# A trace hides `grad`, so code that names one of these would go wrong in silence.
_GRADIENT_NAMES = frozenset({"grad", "zero_grad", "clip_grad_norm_", "clip_grad_value_"})


def _needs_gradients() -> _C.TracingError:
    return _C.TracingError(
        "it needs gradients; call it under flow.no_grad(), or train with an nn.Graph"
    )


class _TransparentTracer(Tracer):
    guards_everything = True

    def backward(self, roots: tuple[Tensor, ...], seeds: Any, run: Callable[[Any], Any]) -> None:
        raise _needs_gradients()

    def call_function(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        before, inputs = flatten((args, kwargs), Objects.BY_IDENTITY)
        flags = [(tensor, tensor.requires_grad) for tensor in inputs]
        result = self.function(*args, **kwargs)
        after, tensors = flatten((args, kwargs), Objects.BY_IDENTITY)
        if after != before or [*map(id, tensors)] != [*map(id, inputs)]:
            raise _C.TracingError("it changes a container that it is passed")
        if any(each.is_rebound for each in self.inputs):
            raise _C.TracingError("it changes the shape or memory of a tensor that it is passed")
        # An in-place write may have given history to a tensor that outlives the call.
        if any(each.requires_grad != flag for each, flag in flags + self.surroundings.tensors):
            raise _needs_gradients()
        return result

    def complete(self, outputs: list[Tensor], assignments: list[Assignment]) -> Tensor | None:
        if (
            (_C.is_grad_enabled() and any(output.requires_grad for output in outputs))
            or any(output.grad_fn is not None for output in outputs if output.is_lazy)
            or any(assignment.needs_grad for assignment in assignments)
            or self.surroundings.names & _GRADIENT_NAMES
        ):
            raise _needs_gradients()
        return None


class CompiledCallable:
    """For each key, a few variants: guards, and a plan or else None for running eagerly."""

    _is_compiled_forward = True

    def __init__(
        self, function: Callable[..., Any], module: Module | None, fullgraph: bool
    ) -> None:
        self.function, self.fullgraph = function, fullgraph
        self._modules = {} if module is None else {type(module).__name__: module}
        self._name = next(iter(self._modules), getattr(function, "__name__", "the callable"))
        self._variants: dict[Any, list[tuple[Guards, Compiled | None]]] = {}
        self._workspace = _C._Workspace()
        self._lock = threading.RLock()
        self._warned = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _C._is_tracing():
            return self.function(*args, **kwargs)
        try:
            key, tensors = signature(args, kwargs, Objects.BY_IDENTITY)
        except UnsupportedValue as error:
            if self.fullgraph:
                raise
            self._warn(error)
            return self.function(*args, **kwargs)
        modes = _C.is_grad_enabled(), _C.is_inference_mode_enabled(), _C.get_default_dtype()
        with self._lock:
            variants = self._variants_of(
                (key, modes, *map(Tensor.stride, tensors), *(x.sbp for x in tensors if x.is_global))
            )
            for _ in range(2):
                compiled = self._choose(variants, key, tensors)
                if compiled is None:
                    break
                try:
                    done = compiled.run(tensors)
                except RuntimeError as error:
                    if self.fullgraph or not any(words in str(error) for words in _REFUSALS):
                        raise
                    self._warn(error)
                    break
                if done is not None:
                    return compiled.finish(done[0])
                variants.remove((compiled.guards, compiled))
        return self.function(*args, **kwargs)

    def _variants_of(self, key: Any) -> list[tuple[Guards, Compiled | None]]:
        variants = self._variants.get(key)
        if variants is None:
            if len(self._variants) >= _MAX_KEYS:
                if not self.fullgraph:
                    self._warn(f"it was called with over {_MAX_KEYS} kinds of arguments")
                    return [(Guards(), None)]
                del self._variants[next(iter(self._variants))]
            variants = self._variants[key] = []
        return variants

    def _choose(
        self, variants: list[tuple[Guards, Compiled | None]], key: Any, tensors: list[Tensor]
    ) -> Compiled | None:
        for guards, compiled in variants:
            if guards.hold():
                return compiled
        if len(variants) >= _MAX_VARIANTS:
            if not self.fullgraph:
                self._warn(f"the Python state that it reads has changed {_MAX_VARIANTS} times")
                return None
            variants.pop()
        tracer = _TransparentTracer(self.function, self._modules)
        try:
            compiled = tracer.trace(key, tensors, self._workspace)
            guards = compiled.guards
        except Exception as error:
            if self.fullgraph:
                raise
            self._warn(error)
            guards, compiled = Guards(), None
            tracer.surroundings.add_guards(guards)
        variants.insert(0, (guards, compiled))
        return compiled

    def _warn(self, reason: object) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(f"flow.compile runs {self._name} eagerly: {reason}", stacklevel=4)


class CompiledModule(Module):
    """Calls ``_orig_mod`` through a graph, and passes attributes on to it."""

    _orig_mod: Module

    def __init__(self, module: Module, fullgraph: bool) -> None:
        super().__init__()
        self._orig_mod = module
        vars(self)["forward"] = CompiledCallable(module, module, fullgraph)

    @property
    def training(self) -> bool:
        return self._orig_mod.training

    @training.setter
    def training(self, mode: bool) -> None:
        self._orig_mod.training = mode

    def __getattr__(self, name: str) -> Any:
        modules = vars(self).get("_modules", {})
        if "_orig_mod" not in modules:
            return super().__getattr__(name)
        return modules[name] if name in modules else getattr(modules["_orig_mod"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod" or name in vars(self):
            super().__setattr__(name, value)
            if name == "_orig_mod" and "forward" in vars(self):
                vars(self)["forward"] = CompiledCallable(value, value, self._fullgraph)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    @property
    def _fullgraph(self) -> bool:
        return bool(vars(self)["forward"].fullgraph)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"forward": self._fullgraph}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        module = self._orig_mod
        vars(self)["forward"] = CompiledCallable(module, module, state["forward"])

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        # The keys of the original module load too.
        inner = f"{prefix}_orig_mod."
        for key in [key for key in state_dict if not key.startswith(inner)]:
            state_dict[inner + key.removeprefix(prefix)] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *rest)


def _check_options(mode: str | None, options: dict[str, Any] | None) -> None:
    if mode not in _MODES:
        raise RuntimeError(f"compile: mode must be one of {_MODES}, got {mode!r}")
    if mode is not None and options is not None:
        raise RuntimeError("compile: give mode or options, not both")


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """Returns a module or function that runs ``model`` as a graph; without ``model``, a decorator.

    A call that needs gradients or cannot be traced runs eagerly, and the first such call warns.

    Args:
        fullgraph: raise instead of running eagerly.
        disable: return ``model`` as it is.
        dynamic, backend, mode, options: have no effect.
    """
    _check_options(mode, options)
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: expected a module or a function, got {type(model).__name__}")
    if disable:
        return model
    if isinstance(model, Module):
        return CompiledModule(model, fullgraph)
    compiled = CompiledCallable(model, None, fullgraph)

    # A plain function, so that it binds as a method does.
    @functools.wraps(model, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return compiled(*args, **kwargs)

    return call


def compile_in_place(module: Module, *, fullgraph: bool = False, **options: Any) -> None:
    """Replaces ``forward`` on the instance, so that other modules' calls pay nothing."""
    forward = module.forward
    if isinstance(forward, CompiledCallable):
        forward = forward.function
    if compile(forward, fullgraph=fullgraph, **options) is not forward:
        vars(module)["forward"] = CompiledCallable(forward, module, fullgraph)
