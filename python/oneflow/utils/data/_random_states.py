"""The states of OneFlow's, Python's and NumPy's random generators, handled alike."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from oneflow import _C

_MODULES = ("random", "numpy.random")
# The attributes through which a loader reaches its samplers and its dataset.
_LINKS = ("batch_sampler", "sampler", "dataset")
_MOST_LINKS = 4


def global_generators() -> dict[str, Any]:
    """A module that is not imported has not been drawn from."""
    loaded = {name: sys.modules[name] for name in _MODULES if name in sys.modules}
    return {"oneflow": _C.default_generator, **loaded}


def own_generators(loader: object) -> dict[str, Any]:
    """The generators that a loader, its samplers and its dataset keep as attributes, by path."""
    kinds: set[type] = {_C.Generator}
    if python := sys.modules.get("random"):
        kinds.add(python.Random)
    if numpy := sys.modules.get("numpy.random"):
        kinds.update((numpy.Generator, numpy.RandomState))
    found: dict[str, Any] = {}
    owners, seen = [("loader", loader)], {id(_C.default_generator)}
    for path, owner in owners:
        for name, value in getattr(owner, "__dict__", {}).items():
            is_generator = type(value) in kinds
            if (is_generator or name in _LINKS) and id(value) not in seen:
                seen.add(id(value))
                if is_generator:
                    found[f"{path}.{name}"] = value
                elif path.count(".") < _MOST_LINKS:
                    owners.append((f"{path}.{name}", value))
    return found


def _state_of(generator: Any) -> Any:
    if isinstance(generator, _C.Generator):
        return generator.get_state().tolist()
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


def get_states(generators: dict[str, Any]) -> dict[str, Any]:
    return {name: _state_of(generator) for name, generator in generators.items()}


def set_states(generators: dict[str, Any], states: dict[str, Any]) -> None:
    for name, state in states.items():
        generator: Any = generators.get(name)
        if name in _MODULES:
            generator = importlib.import_module(name)
        if isinstance(generator, _C.Generator):
            generator.set_state(_C.tensor(state, dtype=_C.uint8, device="cpu"))
        elif hasattr(generator, "setstate"):
            generator.setstate(state)
        elif hasattr(generator, "set_state"):
            generator.set_state(state)
        elif generator is not None:
            generator.bit_generator.state = state


def without_arrays(state: Any) -> Any:
    """With lists for NumPy's arrays, which ``torch.load`` refuses and NumPy can do without."""
    if isinstance(state, dict):
        return {key: without_arrays(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def draw_seed(generator: _C.Generator | None) -> int:
    device = None if generator is None else generator.device
    return int(_C.randint(0, 1 << 62, (), generator=generator, device=device))
