"""All that a graph owns, and the path of a call."""

from __future__ import annotations

import itertools
import threading
import warnings
from typing import Any

from oneflow import _C
from oneflow._C import Tensor, _is_tracing
from oneflow.nn.graph import _describe
from oneflow.nn.graph._assignments import storage_of
from oneflow.nn.graph._build_tracer import BuildTracer
from oneflow.nn.graph._debug import Debug
from oneflow.nn.graph._portable import call_text
from oneflow.nn.graph._state import apply_pending
from oneflow.nn.graph._structure import Objects, signature
from oneflow.nn.graph._tracing import Compiled
from oneflow.nn.graph._training import Trainer
from oneflow.nn.graph.graph_config import GraphConfig
from oneflow.nn.graph.proxy import Settings
from oneflow.nn.modules.module import Module

_REFUSE = Objects.REFUSE
_CACHE_SIZE = 32
_RETRACES_BEFORE_WARNING = 16


class Runner:
    """It is handed the graph at each call and keeps no reference, so dropping that frees memory."""

    def __init__(self, name: str, debug: Debug) -> None:
        self.name = name
        self.modules: dict[str, Module] = {}
        self.settings = Settings(debug)
        self.trainer = Trainer()
        self.config = GraphConfig(self.trainer.optimizers)
        self.workspace = _C._Workspace()
        self.lock = threading.RLock()
        self.plans: dict[tuple[Any, ...], Compiled] = {}
        self.cache_size = _CACHE_SIZE
        self.training_flags: dict[int, tuple[Module, bool]] = {}
        # From `load_runtime_state_dict`: plans by the text of their call, and tensors by name.
        self.loaded: dict[str, Compiled] = {}
        self.loaded_tensors: dict[str, Tensor] = {}
        # From `load_state_dict`: the values of free tensors that no trace has found yet.
        self.pending: dict[str, Tensor] = {}
        self.shareable = False
        self._clock = itertools.count(1)
        self._retraces = 0

    @property
    def debug(self) -> Debug:
        return self.settings.debug

    def all_plans(self) -> list[Compiled]:
        return list(dict.fromkeys([*self.loaded.values(), *self.plans.values()]))

    def latest(self) -> Compiled | None:
        return max(self.all_plans(), key=lambda compiled: compiled.last_used, default=None)

    def call(self, graph: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _is_tracing():
            self.refuse_nesting()
        key, tensors = signature(args, kwargs, _REFUSE)
        with self.lock:
            compiled = self.plans.get(key)
            if compiled is None or not (compiled.guards.hold() and compiled.takes(tensors)):
                compiled = self.prepare(graph, key, tensors)
            compiled.last_used = next(self._clock)
            if compiled.trains:
                self.trainer.before_call()
            done = compiled.run(tensors)
            if done is None:
                self._drop(compiled)
                compiled = self.prepare(graph, key, tensors)
                done = compiled.run(tensors)
                if done is None:
                    raise RuntimeError(f"{self.name}: a tensor was rebound while it was traced")
            if compiled.trains:
                self.trainer.after_call(done[1])
            if compiled.result == 0 and not compiled.assignments:
                return done[0][0]
            return compiled.finish(done[0])

    def refuse_nesting(self) -> None:
        raise _C.TracingError(
            f"{self.name} was called while a graph is traced; graphs do not nest, "
            "so call its modules instead"
        )

    def prepare(self, graph: Any, key: tuple[Any, ...], tensors: list[Tensor]) -> Compiled:
        """The plan for a key: the cached one, a loaded one, or else a new one."""
        compiled = self.plans.get(key)
        if compiled is None and self.loaded:
            compiled = self.loaded.get(call_text(key, strict=False))
        if compiled is not None and not (compiled.guards.hold() and compiled.takes(tensors)):
            self._drop(compiled)
            compiled = None
        if compiled is None:
            if self.loaded and not graph._has_build():
                raise RuntimeError(
                    f"{self.name} has no build(), and none of its {len(self.loaded)} loaded plans "
                    f"takes the arguments {_describe.call(key)}"
                )
            compiled = BuildTracer(self, graph.build).compile(key, tensors)
        compiled.last_used = next(self._clock)
        self.plans[key] = compiled
        while len(self.plans) > self.cache_size:
            del self.plans[min(self.plans, key=lambda each: self.plans[each].last_used)]
        apply_pending(self)
        return compiled

    def other_tensors(self, known: dict[str, Tensor]) -> list[Tensor]:
        """What the plans captured beyond ``known``, in the order found."""
        seen, found = set(map(storage_of, known.values())), []
        for compiled in self.all_plans():
            spread = compiled.ports.captured if compiled.ports else []
            pieces = (_C._piece_of_storage(tensor) for tensor in spread)
            seen.update(storage_of(piece) for piece in pieces if piece is not None)
            for tensor in (*spread, *(tensor for _, tensor in compiled.plan.states())):
                if storage_of(tensor) not in seen:
                    seen.add(storage_of(tensor))
                    found.append(tensor)
        return found

    def _drop(self, stale: Compiled) -> None:
        self.plans = {key: each for key, each in self.plans.items() if each is not stale}
        self.loaded = {key: each for key, each in self.loaded.items() if each is not stale}
        self._retraces += 1
        if self._retraces == _RETRACES_BEFORE_WARNING:
            warnings.warn(
                f"{self.name} was traced again {self._retraces} times because tensors or modules "
                "that it uses were replaced; write to them in place, or pass them as arguments",
                stacklevel=5,
            )
