"""L-BFGS, and the line search that it may use."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import enable_grad, no_grad
from oneflow.optim.optimizer import Optimizer, ParamsT

# Wolfe's conditions: how much the loss must fall, and how much its slope must flatten.
_DECREASE, _CURVATURE = 1e-4, 0.9


class _Point(NamedTuple):
    """On the line that is searched."""

    step: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: _Point, b: _Point, low: float, high: float) -> float:
    """Of the cubic with the values and slopes of both points, within bounds."""
    a, b = sorted((a, b), key=lambda point: point.step)
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.step - a.step)
    square = bend * bend - a.slope * b.slope
    if not 0 <= square < math.inf or not (scale := b.slope - a.slope + 2 * math.sqrt(square)):
        return (low + high) / 2
    step = b.step - (b.step - a.step) * (b.slope + math.sqrt(square) - bend) / scale
    return min(max(step, low), high)


def _strong_wolfe(
    probe: Callable[[float], _Point], start: _Point, step: float, budget: int, resolution: float
) -> _Point:
    """Lengthens the step until a minimum lies between two points, then closes in on it."""
    best, beyond = start, None
    for _ in range(budget):
        point = probe(step)
        if not point.loss <= start.loss + _DECREASE * step * start.slope or point.loss >= best.loss:
            beyond = point
        elif abs(point.slope) <= -_CURVATURE * start.slope:
            return point
        else:
            best, last = point, best
            if point.slope * (1 if beyond is None else beyond.step - last.step) >= 0:
                beyond = last
        if beyond is None:
            step = _cubic_minimum(last, best, step + 0.01 * (step - last.step), 10 * step)
            continue
        low, high = sorted((best.step, beyond.step))
        if high - low <= resolution:
            break
        step = _cubic_minimum(best, beyond, low + 0.1 * (high - low), high - 0.1 * (high - low))
    return best


def _direction(grad: Tensor, state: dict[str, Any]) -> Tensor:
    """Minus the gradient, times the inverse Hessian that the history suggests."""
    history = list(zip(state["old_stps"], state["old_dirs"], state["ro"], strict=True))
    direction, weights = -grad, []
    for moved, changed, rho in reversed(history):
        weights.append(moved.dot(direction) * rho)
        direction -= weights[-1] * changed
    direction *= state["H_diag"]
    for (moved, changed, rho), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - changed.dot(direction) * rho) * moved
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method for one group of parameters. ``step`` needs a closure.

    Args:
        max_iter: the most iterations in a step.
        max_eval: the most calls of the closure in a step; by default 1.25 times ``max_iter``.
        tolerance_grad: it stops once no gradient is larger.
        tolerance_change: it stops once the loss or the parameters change by less.
        history_size: how many pairs of vectors, each as large as the model, it keeps.
        line_search_fn: "strong_wolfe", or None to step by ``lr``.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        if not lr >= 0:
            raise ValueError(f"LBFGS: lr must not be negative, got {lr}")
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "maximize": maximize,
        }
        super().__init__(params, defaults)
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS: expected one parameter group, got {len(self.param_groups)}")

    def _to_minimize(self, loss: Any) -> tuple[float, Tensor]:
        """The number that must fall, and its gradient as one vector."""
        grads = (_C.zeros_like(p) if p.grad is None else p.grad for p in self._all_parameters())
        flat = _C.cat([grad.reshape(-1) for grad in grads])
        return (
            (-float(loss), -flat) if self.param_groups[0].get("maximize") else (float(loss), flat)
        )

    def _move(self, origin: list[Tensor], direction: Tensor, step: float) -> None:
        parts = direction.split([each.numel() for each in origin])
        for param, start, part in zip(self._all_parameters(), origin, parts, strict=True):
            param.copy_(start.add(part.view_as(param), alpha=step))

    def _remember(self, state: dict[str, Any], grad: Tensor) -> None:
        moved, changed = state["d"] * state["t"], grad - state["prev_flat_grad"]
        # Without curvature the estimate would stop being positive definite.
        if (curvature := moved.dot(changed)) > 1e-10:
            for key, value in (("old_stps", moved), ("old_dirs", changed), ("ro", 1 / curvature)):
                state[key].append(value)
                del state[key][: -self.param_groups[0]["history_size"]]
            state["H_diag"] = curvature / changed.dot(changed)

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Iterates, and returns the first result of ``closure``.

        That must clear the gradients, compute the loss, call ``backward`` and return the loss.
        """
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        [group], evaluate = self.param_groups, enable_grad()(closure)
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError("LBFGS: line_search_fn must be 'strong_wolfe' or None")
        state, least_change = self.state[group["params"][0]], group["tolerance_change"]
        empty = {
            "func_evals": 0,
            "n_iter": 0,
            "old_dirs": [],
            "old_stps": [],
            "ro": [],
            "H_diag": 1,
        }
        state.update(empty | state)
        last_call = state["func_evals"] + group["max_eval"]
        origin: list[Tensor] = []

        def probe(step: float) -> _Point:
            self._move(origin, state["d"], step)
            state["func_evals"] += 1
            loss, grad = self._to_minimize(evaluate())
            return _Point(step, loss, float(grad.dot(state["d"])), grad)

        first = evaluate()
        state["func_evals"] += 1
        loss, grad = self._to_minimize(first)
        for left in reversed(range(group["max_iter"])):
            if grad.abs().max() <= group["tolerance_grad"]:
                break
            step = float(group["lr"])
            if state["n_iter"]:
                self._remember(state, grad)
            else:
                step *= min(1.0, 1 / float(grad.abs().sum()))
            direction = _direction(grad, state)
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=step)
            state.update(prev_flat_grad=grad, prev_loss=loss)
            start, reach = (
                _Point(0, loss, float(grad.dot(direction)), grad),
                float(direction.abs().max()),
            )
            if start.slope > -least_change:
                break
            origin[:] = [param.clone() for param in group["params"]]
            if group["line_search_fn"]:
                budget = max(1, last_call - state["func_evals"])
                step, loss, _, grad = _strong_wolfe(
                    probe, start, step, budget, least_change / reach
                )
                state["t"] = step
            elif left:
                _, loss, _, grad = probe(step)
            self._move(origin, direction, step)
            stalled = step * reach <= least_change or abs(loss - start.loss) < least_change
            if stalled or state["func_evals"] >= last_call:
                break
        return first
