"""Transforms of functions, and calling a module with other weights."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import oneflow as flow
from oneflow import Tensor
from oneflow.utils._pytree import tree_flatten, tree_map, tree_map_only, tree_unflatten

__all__ = ["functional_call", "grad", "grad_and_value", "vmap"]


def _each_leaf(dims: Any, tree: Any) -> list[Any]:
    """``dims`` may stop short of the leaves, and then holds for all below."""
    if dims is None or isinstance(dims, int):
        return [dims] * len(tree_flatten(tree)[0])
    if len(dims) != len(tree):
        raise ValueError(f"vmap: the dimensions {dims} do not match {len(tree)} values")
    keys = tree if isinstance(tree, Mapping) else range(len(tree))
    return [dim for key in keys for dim in _each_leaf(dims[key], tree[key])]


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Calls ``func`` on each slice along ``in_dims``, and stacks the results along ``out_dims``.

    It is a loop, and no faster than one; ``chunk_size`` has no effect. Each call draws its own
    random numbers, unless ``randomness`` is "same".
    """
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"vmap: randomness must be error, different or same, got {randomness!r}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        (leaves, spec), dims = tree_flatten(args), _each_leaf(in_dims, args)
        if any(
            d is not None and not isinstance(x, Tensor) for x, d in zip(leaves, dims, strict=True)
        ):
            raise ValueError("vmap: only tensors can be mapped over; give the others None")
        slices = {i: leaves[i].unbind(dim) for i, dim in enumerate(dims) if dim is not None}
        if len(sizes := set(map(len, slices.values()))) != 1 or 0 in sizes:
            raise ValueError(f"vmap: expected one size above 0 to map over, got {sorted(sizes)}")
        results, [size] = [], sizes
        for index in range(size):
            own = [slices[i][index] if i in slices else leaf for i, leaf in enumerate(leaves)]
            with flow.random.fork_rng(enabled=randomness == "same" and index + 1 < size):
                results.append(func(*tree_unflatten(own, spec), **kwargs))
        columns = zip(*(tree_flatten(result)[0] for result in results), strict=True)
        stacked = [
            column[0] if dim is None else flow.stack(column, dim)
            for column, dim in zip(columns, _each_leaf(out_dims, results[0]), strict=True)
        ]
        return tree_unflatten(stacked, tree_flatten(results[0])[1])

    return mapped


def grad_and_value(
    func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of ``func`` by the arguments ``argnums``, and its result.

    The result is one number or, with ``has_aux``, a pair of that and anything.
    """
    positions = (argnums,) if isinstance(argnums, int) else argnums

    def tracked(leaf: Tensor) -> Tensor:
        return leaf.view_as(leaf) if leaf.requires_grad else leaf.detach().requires_grad_()

    @functools.wraps(func, updated=())
    def differentiated(*given: Any, **kwargs: Any) -> Any:
        args, keeps_history = list(given), flow.is_grad_enabled()
        with flow.enable_grad():
            for position in positions:
                args[position] = tree_map(tracked, args[position])
            leaves, spec = tree_flatten(tuple(args[position] for position in positions))
            result = func(*args, **kwargs)
            value = result[0] if has_aux else result
            if not isinstance(value, Tensor) or value.dim():
                raise RuntimeError("grad: the function must return a tensor with no dimensions")
            found: Sequence[Any] = [None] * len(leaves)
            if value.requires_grad:
                found = flow.autograd.grad(
                    value, leaves, None, True, keeps_history, allow_unused=True
                )
        pairs = zip(leaves, found, strict=True)
        grads = tree_unflatten([flow.zeros_like(x) if g is None else g for x, g in pairs], spec)
        result = result if keeps_history else tree_map_only(Tensor, Tensor.detach, result)
        return grads[0] if isinstance(argnums, int) else grads, result

    return differentiated


def grad(
    func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As ``grad_and_value``, without the number."""
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        grads, result = both(*args, **kwargs)
        return (grads, result[1]) if has_aux else grads

    return differentiated


def functional_call(
    module: flow.nn.Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls ``module`` with these tensors in the place of its parameters and buffers.

    With ``tie_weights``, a tensor replaces all the names of a weight. With ``strict``, all weights
    must be replaced and no other name given.
    """
    dicts = parameter_and_buffer_dicts
    given = (
        dict(dicts) if isinstance(dicts, Mapping) else {k: v for d in dicts for k, v in d.items()}
    )
    places = {
        f"{prefix}.{name}".lstrip("."): (table, name, tensor)
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for table in (owner._parameters, owner._buffers)
        for name, tensor in table.items()
        if tensor is not None
    }
    if tie_weights:
        by_weight = {id(places[name][2]): new for name, new in given.items() if name in places}
        given = {n: by_weight[id(t)] for n, (*_, t) in places.items() if id(t) in by_weight} | given
    if strict and given.keys() != places.keys():
        raise RuntimeError(f"functional_call: missing or unknown: {sorted(given.keys() ^ places)}")
    replaced: list[Any] = [(*places[name], given[name]) for name in given.keys() & places]
    try:
        for table, name, _, new in replaced:
            table[name] = new
        return module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for table, name, old, _ in replaced:
            table[name] = old
