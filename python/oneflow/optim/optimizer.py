"""The base class of optimizers: parameter groups, state and hooks."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from oneflow._C import Tensor, TracingError, _is_tracing
from oneflow._hooks import Hook, RemovableHandle, add_hook

ParamsT = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


# The default of an option that every parameter group must give.
required = _Required()


class ParamGroup(dict[str, Any]):
    """The group made for plain parameters. A dict that the user passes stays theirs."""

    @property
    def parameters(self) -> list[Tensor]:
        params: list[Tensor] = self["params"]
        return params


def clear_gradients(params: Iterable[Tensor], set_to_none: bool) -> None:
    if set_to_none:
        for param in params:
            param.grad = None
        return
    for param in params:
        grad = param.grad
        if grad is not None:
            if grad.requires_grad:
                param.grad = grad = grad.detach()
            grad.zero_()


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked_step(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if _is_tracing():
            raise TracingError(
                f"{type(self).__name__}.step() cannot be traced; "
                "give the optimizer to nn.Graph.add_optimizer, which steps it"
            )
        # A subclass that calls super().step() takes one step, so the hooks run once.
        if self._stepping or "_hook_tables" not in self.__dict__:
            return step(self, *args, **kwargs)
        call = (self, *args)
        self._stepping = True
        try:
            for hook in self._hooks("step_pre").copy().values():
                changed = hook(self, call, kwargs)
                if changed is not None:
                    if not isinstance(changed, tuple) or len(changed) != 2:
                        raise RuntimeError(
                            f"a step pre-hook must return None or (args, kwargs), got {changed!r}"
                        )
                    call, kwargs = changed
            loss = step(*call, **kwargs)
            for hook in self._hooks("step_post").copy().values():
                hook(self, call, kwargs)
            return loss
        finally:
            self._stepping = False

    return hooked_step


def _adopt(value: Any, param: Tensor, scalar_keys: tuple[str, ...], key: object = None) -> Any:
    """A copy of saved state, on the parameter's device and in its precision."""
    if isinstance(value, Tensor):
        if key in scalar_keys:
            return value.detach().clone()
        follows = value.dtype.is_floating_point and param.dtype.is_floating_point
        own = value.detach().to(param.device, param.dtype if follows else value.dtype, copy=True)
        return own.to_global(sbp=param.sbp) if param.is_global and own.shape == param.shape else own
    if isinstance(value, dict):
        return {name: _adopt(item, param, scalar_keys, name) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_adopt(item, param, scalar_keys) for item in value)
    return copy.deepcopy(value)


class Optimizer:
    """Holds parameters in groups, each with its own options, and state for each parameter.

    Args:
        params: tensors, (name, tensor) pairs, or dicts that hold them under "params".
        defaults: the options of groups that do not give their own.
    """

    _stepping = False
    # The state that is one number for a parameter, whatever its shape and dtype.
    _scalar_keys: tuple[str, ...] = ("step",)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or dicts, got one tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("an optimizer needs parameters, got none")
        for group in given if isinstance(given[0], dict) else [ParamGroup(params=given)]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds a dict of "params" and options; missing options take the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, got {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, (set, frozenset)):
            raise TypeError("parameters need an order that is the same on every run, got a set")
        entries = [given] if isinstance(given, Tensor) else list(given)
        names = [entry[0] for entry in entries if isinstance(entry, tuple)]
        params = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
        self._check_new_parameters(params, names)
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise ValueError(f"a parameter group lacks the required option {name!r}")
            param_group.setdefault(name, default)
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        self.param_groups.append(param_group)

    def _check_new_parameters(self, params: list[Any], names: list[str]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"an optimizer updates tensors, got {type(param).__name__}")
            if not (param.is_leaf or self.defaults.get("differentiable") or param.retains_grad):
                raise ValueError("an optimizer updates leaf tensors, got the result of an op")
        named = {"param_names" in group for group in self.param_groups if group["params"]}
        if params and (0 < len(names) < len(params) or named - {bool(names)}):
            raise ValueError("either all of an optimizer's parameters have names, or none has")
        identities = set(map(id, params))
        if len(identities) != len(params):
            warnings.warn("a parameter group lists the same tensor twice", stacklevel=4)
        if not identities.isdisjoint(map(id, self._all_parameters())):
            raise ValueError("a parameter may belong to one parameter group only")

    def _all_parameters(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters. ``closure`` recomputes the loss, which is then returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients, or fills them with zeros."""
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    def clip_grad(self, error_if_nonfinite: bool = False) -> None:
        """Clips each group's gradients by its "clip_grad_max_norm" and "clip_grad_norm_type".

        Warns of a group that lacks either.
        """
        from oneflow.nn.utils import clip_grad_norm_  # nn imports this module.

        for index, group in enumerate(self.param_groups):
            if "clip_grad_max_norm" in group and "clip_grad_norm_type" in group:
                limit, order = group["clip_grad_max_norm"], group["clip_grad_norm_type"]
                clip_grad_norm_(group["params"], limit, order, error_if_nonfinite)
            else:
                warnings.warn(
                    f"clip_grad: group {index} is not clipped; give it both "
                    "'clip_grad_max_norm' and 'clip_grad_norm_type'",
                    stacklevel=2,
                )

    def state_dict(self) -> dict[str, Any]:
        """The options and the live state, with each parameter replaced by its position."""
        for hook in self._hooks("save_pre").copy().values():
            hook(self)
        positions: dict[int, int] = {}
        for position, param in enumerate(self._all_parameters()):
            positions.setdefault(id(param), position)
        saved = {
            "state": {positions.get(id(key), key): value for key, value in self.state.items()},
            "param_groups": [
                {**group, "params": [positions[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._filter("save_post", saved)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies in what ``state_dict()`` returned; parameters are matched by position."""
        saved = self._filter("load_pre", dict(state_dict))
        expected = [len(group["params"]) for group in self.param_groups]
        received = [len(group["params"]) for group in saved["param_groups"]]
        if expected != received:
            raise ValueError(
                f"load_state_dict: expected groups of {expected} tensors, got {received}"
            )
        groups = copy.deepcopy(saved["param_groups"])
        keys = [key for group in groups for key in group["params"]]
        params = dict(zip(keys, self._all_parameters(), strict=True))
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in saved["state"].items():
            if key in params:
                state[params[key]] = _adopt(value, params[key], self._scalar_keys)
            else:
                state[key] = copy.deepcopy(value)
        for index, (group, current) in enumerate(zip(groups, self.param_groups, strict=True)):
            if isinstance(current, ParamGroup):
                groups[index] = group = ParamGroup(group)
            group["params"] = current["params"]
            if "param_names" in current:
                group.setdefault("param_names", current["param_names"])
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in self._hooks("load_post").copy().values():
            hook(self)

    def _hooks(self, event: str) -> dict[int, Hook]:
        # Made on demand: wrappers of other optimizers often skip __init__.
        tables: dict[str, dict[int, Hook]] = self.__dict__.setdefault("_hook_tables", {})
        return tables.setdefault(event, {})

    def _filter(self, event: str, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in self._hooks(event).copy().values():
            replacement = hook(self, state_dict)
            if replacement is not None:
                state_dict = replacement
        return state_dict

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """``hook(optimizer, args, kwargs)`` runs before a step; it may return (args, kwargs)."""
        return add_hook(self._hooks("step_pre"), hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """``hook(optimizer, args, kwargs)`` runs after a step."""
        return add_hook(self._hooks("step_post"), hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """``hook(optimizer)`` runs before ``state_dict``."""
        return add_hook(self._hooks("save_pre"), hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """``hook(optimizer, state_dict)`` may edit or replace the result of ``state_dict``."""
        return add_hook(self._hooks("save_post"), hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """``hook(optimizer, state_dict)`` may edit or replace what is about to be loaded."""
        return add_hook(self._hooks("load_pre"), hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """``hook(optimizer)`` runs after ``load_state_dict``."""
        return add_hook(self._hooks("load_post"), hook, prepend)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("defaults", "state", "param_groups")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __repr__(self) -> str:
        groups = [
            f"\nParameter Group {index}\n"
            + "".join(f"    {name}: {group[name]}\n" for name in sorted(group) if name != "params")
            for index, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(groups)})"
