"""The base class of graphs."""

from __future__ import annotations

import functools
import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

from oneflow import _C
from oneflow._C import Tensor
from oneflow._nesting import tensors_in
from oneflow.nn.graph import _describe, _runtime_state, _state
from oneflow.nn.graph._debug import Debug
from oneflow.nn.graph._runner import Runner
from oneflow.nn.graph._structure import Objects, signature
from oneflow.nn.graph._tracing import Compiled
from oneflow.nn.graph.graph_config import GraphConfig
from oneflow.nn.graph.proxy import ProxyModule, unwrap
from oneflow.nn.modules.module import Module
from oneflow.optim.optimizer import Optimizer

_F = TypeVar("_F", bound=Callable[..., Any])

_counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)


class Graph:
    """Modules run as one optimised job: assign them in ``__init__``, and define ``build``.

    A call with new shapes, dtypes or other argument values traces ``build`` and compiles a plan;
    later calls like it run the plan, and no Python code of the model. Parameters, buffers and
    optimizer state are those of the eager objects.

    The ``debug_`` arguments are those of ``debug``. ``enable_get_runtime_state_dict`` has no
    effect, as any graph can be saved.
    """

    _runner: Runner

    def __init__(
        self,
        *,
        enable_get_runtime_state_dict: bool = False,
        debug_v_level: int = -1,
        debug_ranks: int | list[int] | None = None,
        debug_max_py_stack_depth: int = 2,
        debug_only_user_py_stack: bool = True,
        debug_op_repr_with_py_stack: bool = False,
    ) -> None:
        debug = Debug.parse(debug_v_level, debug_ranks, debug_op_repr_with_py_stack)
        kind = type(self).__name__
        self._runner = Runner(f"{kind}_{next(_counters[kind])}", debug)

    def build(self, *args: Any, **kwargs: Any) -> Any:
        """Override this with what a call computes. It runs on lazy tensors, once for each plan."""
        raise NotImplementedError(f"{type(self).__name__} does not define build()")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._runner.call(self, args, kwargs)

    def _compile(self, /, *args: Any, **kwargs: Any) -> None:
        """Makes the plan for these arguments, and does not run it."""
        runner = self._runner
        if _C._is_tracing():
            runner.refuse_nesting()
        with runner.lock:
            runner.prepare(self, *signature(args, kwargs, Objects.REFUSE))

    def _has_build(self) -> bool:
        return getattr(self.build, "__func__", None) is not Graph.build

    def _latest(self, caller: str) -> Compiled:
        latest = self._runner.latest()
        if latest is None:
            raise RuntimeError(f"{caller}: {self.name} has no plan yet; call it first")
        return latest

    @staticmethod
    def trace(func: Callable[..., Any]) -> Graph:
        """A graph whose ``build`` is the plain function ``func``."""
        if not callable(func):
            raise TypeError(f"Graph.trace: expected a function, got {type(func).__name__}")
        name = getattr(func, "__name__", type(func).__name__)
        graph: Graph = type(f"{name}_graph", (Graph,), {"build": staticmethod(func)})()
        return graph

    @staticmethod
    def with_dynamic_input_shape(
        *, size: int = 10, enable_shared: bool = True
    ) -> Callable[[_F], _F]:
        """Decorates ``__init__`` to keep ``size`` plans. They always share their state."""
        if not isinstance(size, int) or size < 2:
            raise AssertionError(f"with_dynamic_input_shape: size must be >= 2, got {size!r}")

        def decorate(init: _F) -> _F:
            @functools.wraps(init)
            def sized_init(self: Graph, /, *args: Any, **kwargs: Any) -> None:
                init(self, *args, **kwargs)
                self._runner.cache_size = size

            return cast(_F, sized_init)

        return decorate

    @property
    def name(self) -> str:
        """The class's name and a number, which messages use."""
        return self._runner.name

    @property
    def config(self) -> GraphConfig:
        """The graph's options, a ``GraphConfig``."""
        return self._runner.config

    @property
    def training(self) -> bool:
        """Whether the graph has an optimizer."""
        return self.config.training

    @property
    def is_compiled(self) -> bool:
        """Whether the graph has a plan, traced or loaded."""
        return bool(self._runner.plans or self._runner.loaded)

    @property
    def resources(self) -> Mapping[str, Any]:
        """The resource settings under which the plan that ran last was compiled."""
        return self._latest("resources").resources

    def add_optimizer(
        self, optim: Optimizer, *, lr_sch: Any = None, is_sparse: bool = False
    ) -> None:
        """Has each call end with a step of ``optim``, and then of ``lr_sch``.

        ``build`` calls ``loss.backward()``, and neither ``step`` nor ``zero_grad``. ``is_sparse``
        has no effect.
        """
        self._runner.trainer.add(optim, lr_sch)

    def set_grad_scaler(self, grad_scaler: Any = None) -> None:
        """Scales the loss, and skips each update whose gradients are not finite."""
        self._runner.trainer.set_scaler(grad_scaler)

    def state_dict(self, destination: Any = None) -> dict[str, Any]:
        """Each module's ``state_dict`` under its name, and the state of training beside them."""
        with self._runner.lock:
            into = OrderedDict() if destination is None else destination
            return cast("dict[str, Any]", _state.state_dict(self._runner, into))

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Copies in what ``state_dict`` returned, before or after the first call."""
        with self._runner.lock:
            _state.load_state_dict(self._runner, state_dict, strict)

    def enable_shared(self, mode: bool = True) -> None:
        """Lets other graphs ``share_from`` this one."""
        self._runner.shareable = bool(mode)

    def share_from(self, shared_graph: Graph) -> None:
        """Takes over the other graph's modules of the same names, optimizers and memory."""
        if not isinstance(shared_graph, Graph) or not shared_graph._runner.shareable:
            raise AssertionError("share_from: expected a graph on which enable_shared() was called")
        if not shared_graph.is_compiled or self.is_compiled:
            raise AssertionError("share_from: call the other graph first, and this one afterwards")
        ours, theirs = self._runner, shared_graph._runner
        for name in ours.modules.keys() & theirs.modules.keys():
            setattr(self, name, theirs.modules[name])
        ours.settings.checkpointed.update(theirs.settings.checkpointed)
        ours.settings.stages.update(theirs.settings.stages)
        if theirs.trainer.optimizers:
            ours.trainer, ours.config._optimizers = theirs.trainer, theirs.trainer.optimizers
        ours.workspace, ours.lock = theirs.workspace, theirs.lock
        ours.training_flags = dict(theirs.training_flags)
        ours.loaded_tensors = theirs.loaded_tensors

    def enable_save_runtime_state_dict(self, mode: bool = True) -> None:
        """Has no effect, as any graph can be saved."""

    def runtime_state_dict(
        self, destination: Any = None, with_eager: bool = False
    ) -> dict[str, Any]:
        """Every plan and a copy of its tensors, but those of modules only ``with_eager``."""
        into = OrderedDict() if destination is None else destination
        with self._runner.lock:
            into.update(_runtime_state.save(self, self._runner, with_eager))
        return cast("dict[str, Any]", into)

    def load_runtime_state_dict(
        self, state_dict: Mapping[str, Any], *, warmup_with_run: bool = True
    ) -> None:
        """Makes the saved plans this graph's. ``warmup_with_run`` has no effect."""
        with self._runner.lock:
            _runtime_state.load(self, self._runner, state_dict)

    @staticmethod
    def runtime_state_dict_to(state_dict: Mapping[str, Any], device: Any) -> dict[str, Any]:
        """The state for ``device``, which must be where it was saved: a job keeps its devices."""
        saved = {each.device for each in tensors_in(dict(state_dict)) if each.is_cuda}
        wanted = _C.device(device)
        if wanted.type != ("cuda" if saved else "cpu") or (
            saved and _C._cuda_resolve(wanted) not in saved
        ):
            raise ValueError(f"runtime_state_dict_to: a saved job cannot move to {device}")
        return OrderedDict(state_dict)

    def debug(
        self,
        v_level: int = -1,
        *,
        ranks: int | list[int] | None = None,
        max_py_stack_depth: int = 2,
        only_user_py_stack: bool = True,
        op_repr_with_py_stack: bool = False,
    ) -> None:
        """Prints, at each compilation: 0 a summary, 1 modules, 2 ops, 3 the optimised ops too.

        Only ``ranks`` print: by default 0, and with -1 all. ``op_repr_with_py_stack`` adds the
        user's line to each op. That one line is all that an op records, so ``max_py_stack_depth``
        and ``only_user_py_stack`` have no effect.
        """
        self._runner.settings.debug = Debug.parse(v_level, ranks, op_repr_with_py_stack)

    @property
    def _debug(self) -> bool:
        return self._runner.debug.level >= 0

    def to_dot(self, optimized: bool = True) -> str:
        """The plan that ran last, or its job as traced, in Graphviz's language."""
        return _describe.dot(self.name, self._latest("to_dot").plan, optimized)

    def __repr__(self) -> str:
        return _describe.graph_repr(self._runner, type(self).__name__)

    def __getattr__(self, name: str) -> Any:
        if "_runner" not in vars(self):
            raise AttributeError(f"{type(self).__name__}: call super().__init__() first")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        value = unwrap(value)
        if isinstance(value, Tensor | Optimizer):
            way = "put it in a module" if isinstance(value, Tensor) else "use add_optimizer"
            raise AttributeError(f"a graph cannot hold the {type(value).__name__} {name!r}; {way}")
        if not isinstance(value, Module):
            super().__setattr__(name, value)
            if "_runner" in vars(self):
                self._runner.modules.pop(name, None)
            return
        if hasattr(Graph, name):
            raise AttributeError(f"a module cannot be named {name!r}, which Graph uses")
        if _C._is_tracing():
            raise AttributeError(f"assign the module {name!r} in __init__, not in build()")
        self._runner.modules[name] = value
        vars(self)[name] = ProxyModule(value, name, self._runner.settings)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._runner.modules.pop(name, None)

    def __reduce__(self) -> Any:
        raise TypeError("a graph cannot be pickled or copied; save its runtime_state_dict()")
