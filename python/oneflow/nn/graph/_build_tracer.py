"""Tracing ``Graph.build``: its modes, its modules' settings and its training step."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from oneflow import _C, _global
from oneflow._C import Tensor
from oneflow._nesting import map_tensors, tensors_in
from oneflow.autograd import inference_mode
from oneflow.nn.graph import _describe
from oneflow.nn.graph._assignments import Assignment
from oneflow.nn.graph._guards import Guards
from oneflow.nn.graph._parallel import Parallel, split_parameters
from oneflow.nn.graph._tracing import Compiled, Tracer, named_tensors, paused
from oneflow.nn.modules.module import Module
from oneflow.utils.checkpoint import checkpoint

if TYPE_CHECKING:
    from oneflow.nn.graph._runner import Runner


@contextlib.contextmanager
def _autocasting(cpu: _C.dtype | None, cuda: _C.dtype | None) -> Iterator[None]:
    """Unlike ``autocast``, this neither looks for a GPU nor warns that there is none."""
    before = {kind: _C._get_autocast(kind) for kind in ("cpu", "cuda")}
    try:
        _C._set_autocast("cpu", cpu)
        _C._set_autocast("cuda", cuda)
        yield
    finally:
        for kind, dtype in before.items():
            _C._set_autocast(kind, dtype)


class BuildTracer(Tracer):
    def __init__(self, runner: Runner, build: Callable[..., Any]) -> None:
        super().__init__(build, runner.modules)
        self.runner, self.trainer = runner, runner.trainer
        self.micro_batches = runner.config._traced["micro_batches"]
        self._names = {id(tensor): name for name, tensor in named_tensors(self.modules).items()}
        self._flags_before: dict[int, tuple[Module, bool]] = {}
        self._dtypes = (runner.config._traced["amp_dtype"],) * 2
        self._scaled = False
        self._factory_layout = _global.mode.layout
        self._parallel = Parallel({}, [], [])

    def compile(self, key: tuple[Any, ...], tensors: list[Tensor]) -> Compiled:
        runner, started = self.runner, time.perf_counter()
        runner.debug.log(0, f"{runner.name}: tracing build{_describe.call(key)}")
        self.trainer.check_parameters(self._names)
        self._dtypes = self._dtypes if self._dtypes[0] else key[1]
        try:
            with inference_mode(False), _autocasting(None, None), _global.factory_layout(None):
                self.trainer.operands()
                self._parallel = self._prepare_parallel()
                compiled = self.trace(key, tensors, runner.workspace)
        finally:
            self._restore_flags()
        runner.training_flags = self._flags_before | runner.training_flags
        compiled.trains = bool(self.trainer.optimizers)
        self._guard_settings(compiled.guards)
        _describe.log_plan(runner, compiled.plan, time.perf_counter() - started)
        return compiled

    def _prepare_parallel(self) -> Parallel:
        options = self.runner.config._traced
        trained = [p for p in self.trainer.parameters() if p.is_global and p.requires_grad]
        if options["zero"]:
            split_parameters(trained, options["zero"])
        params = {id(p): p for each in self.modules.values() for p in each.parameters()}
        return Parallel(options, [p for p in params.values() if p.is_global], trained)

    def own_tensors(self) -> list[Tensor]:
        states = [
            each for optimizer in self.trainer.optimizers for each in optimizer.state.values()
        ]
        return tensors_in(states)

    def guards_without_trace(self) -> Guards:
        guards = Guards()
        try:
            self.look_around()
        finally:
            self._restore_flags()
        self.runner.training_flags = self._flags_before | self.runner.training_flags
        self.surroundings.add_guards(guards)
        self._guard_settings(guards)
        return guards

    def _guard_settings(self, guards: Guards) -> None:
        self.trainer.add_guards(guards)
        settings = self.runner.settings
        for table in (
            self.modules,
            self.runner.config._traced,
            settings.checkpointed,
            settings.stages,
        ):
            guards.table(table)

    def _restore_flags(self) -> None:
        for module, flag in self._flags_before.values():
            module.training = flag

    def found_module(self, module: Module) -> None:
        now = self._flags_before.setdefault(id(module), (module, module.training))
        module.training = self.runner.training_flags.get(id(module), now)[1]

    def call_function(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        options = self.runner.config._traced
        self._parallel.begin_step()
        _global.mode.ignores_sbp = options["auto_parallel"] and options["ignores_sbp"]
        try:
            with _autocasting(*self._dtypes), _global.factory_layout(self._factory_layout):
                return self.function(*args, **kwargs)
        finally:
            _global.mode.ignores_sbp = False

    def call_module(self, module: Module, path: str, call: Callable[[Any], Any], given: Any) -> Any:
        settings = self.runner.settings
        if (stage := settings.stages.get(id(module))) is not None:
            given = map_tensors(lambda x: x.to_global(stage) if x.is_global else x, given)
        run = functools.partial(call, given)
        output = checkpoint(run) if id(module) in settings.checkpointed else run()
        debug = settings.debug_of(module)
        if debug.level >= 1:
            with paused():
                debug.log(1, _describe.module_call(path, module, given, output))
        return output

    def backward(self, roots: tuple[Tensor, ...], seeds: Any, run: Callable[[Any], Any]) -> None:
        loss_scale = self.trainer.loss_scale if self.trainer.optimizers else None
        weighted = []
        for root, seed in zip(roots, seeds, strict=True):
            # What the engine refuses reaches it unchanged.
            if isinstance(root, Tensor) and root.requires_grad:
                if seed is None:
                    seed = _C.full_like(root, 1 / max(root.numel(), 1))
                if loss_scale is not None and isinstance(seed, Tensor):
                    seed = (seed * loss_scale.factor().to(seed.device)).to(seed.dtype)
            weighted.append(seed)
        self._scaled = True
        with _autocasting(None, None):
            run(tuple(weighted))

    def complete(self, outputs: list[Tensor], assignments: list[Assignment]) -> Tensor | None:
        self._parallel.end_step()
        if not self.trainer.optimizers:
            return None
        return self.trainer.trace_update(self.micro_batches, self._scaled, self._names)
