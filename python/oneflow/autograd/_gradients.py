"""The entry points of the autograd engine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd._passes import run_backward, run_pass

_Tensors = Tensor | Iterable[Tensor]
_Gradients = Tensor | Sequence[Tensor | None] | None


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, Tensor) else tuple(value)


def _one_per_output(caller: str, gradients: _Gradients, count: int) -> tuple[Any, ...]:
    given = (None,) * count if gradients is None else _as_tuple(gradients)
    if len(given) != count:
        raise RuntimeError(f"{caller}: expected {count} gradients, one an output, got {len(given)}")
    return given


def backward(
    tensors: _Tensors,
    grad_tensors: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: _Tensors | None = None,
) -> None:
    """Adds the gradients of ``tensors`` to the ``grad`` of the leaves, or of ``inputs`` only.

    ``grad_tensors`` weights each output, and may be left out for those with one element.
    The graph is freed unless ``retain_graph`` is set, which defaults to ``create_graph``.
    """
    roots = _as_tuple(tensors)
    targets = () if inputs is None else _as_tuple(inputs)
    if inputs is not None and not targets:
        raise RuntimeError("backward: inputs is empty; pass None to reach every leaf")
    seeds = _one_per_output("backward", grad_tensors, len(roots))
    retain = create_graph if retain_graph is None else retain_graph
    run_backward(roots, seeds, targets, bool(retain), bool(create_graph))


def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Returns the gradient of ``outputs`` for each of ``inputs``, leaving ``grad`` alone.

    An input that the outputs do not depend on is an error; with ``allow_unused`` its gradient is
    None, and with ``materialize_grads`` zeros. With ``is_grads_batched`` the first dimension of
    ``grad_outputs`` is a batch, and the engine runs once for each row. ``only_inputs`` has no
    effect.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    roots, targets = _as_tuple(outputs), _as_tuple(inputs)
    if not targets:
        raise RuntimeError("grad: inputs is empty")
    seeds = _one_per_output("grad", grad_outputs, len(roots))
    retain = bool(create_graph if retain_graph is None else retain_graph)
    unused = bool(allow_unused or materialize_grads)

    def run(seeds: tuple[Any, ...], retain: bool) -> tuple[Any, ...]:
        return run_pass(roots, seeds, targets, retain, bool(create_graph), False, unused)

    if is_grads_batched:
        sizes = {len(seed) if isinstance(seed, Tensor) and seed.dim() else 0 for seed in seeds}
        if len(sizes) != 1 or 0 in sizes:
            raise RuntimeError("grad: batched grad_outputs must share a non-empty first dimension")
        last = sizes.pop() - 1
        rows = [run(tuple(s[i] for s in seeds), retain or i < last) for i in range(last + 1)]
        results = tuple(None if g[0] is None else _C.stack(g) for g in zip(*rows, strict=True))
    else:
        results = run(seeds, retain)
    if not materialize_grads:
        return results
    return tuple(
        _C.zeros_like(target, requires_grad=create_graph) if result is None else result
        for result, target in zip(results, targets, strict=True)
    )
