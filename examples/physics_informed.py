"""Fits a network to Poisson's equation on the unit square, with no samples of the solution.

The equation is u_xx + u_yy = -5 pi^2 sin(pi x) sin(2 pi y), with u = 0 on the boundary. The loss is
its squared residual at random points, so each step differentiates second derivatives.
"""

import argparse
import math
import time
from collections.abc import Callable
from typing import Any

import oneflow as flow
from oneflow import Tensor, nn

WIDTH = 32
POINTS = 256
EIGENVALUE = 5 * math.pi**2


def exact_solution(points: Tensor) -> Tensor:
    x, y = points.unbind(1)
    return flow.sin(math.pi * x) * flow.sin(2 * math.pi * y)


class Snake(flow.autograd.Function):
    """The activation x + sin(x)^2, which saves only its input.

    Its backward is made of ordinary ops, so it can be differentiated again.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return x + x.sin().square()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return grad * (1 + flow.sin(2 * x))


class Solution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(inputs, WIDTH) for inputs in (2, WIDTH, WIDTH))
        self.output = nn.Linear(WIDTH, 1)

    def forward(self, points: Tensor) -> Tensor:
        features = 4 * points - 2
        for layer in self.hidden:
            features = Snake.apply(layer(features))
        x, y = points.unbind(1)
        # This factor meets the boundary condition, whatever the weights.
        u: Tensor = 16 * x * (1 - x) * y * (1 - y) * self.output(features).squeeze(1)
        return u


def laplacian(u: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    points = points.detach().requires_grad_()
    # Each value depends on its own point alone, so one product with ones gives every gradient.
    ones = points.new_ones(len(points))
    _, gradient = flow.autograd.functional.vjp(u, points, ones, create_graph=True)
    u_xx, u_yy = (
        flow.autograd.grad(gradient[:, axis], points, ones, create_graph=True)[0][:, axis]
        for axis in range(2)
    )
    return flow.add(u_xx, u_yy)


@flow.no_grad()
def relative_error(model: Solution) -> float:
    """In the L2 norm, on a 101 x 101 grid."""
    ticks = flow.linspace(0, 1, 101)
    grid = flow.stack([ticks[:, None].expand(101, 101), ticks.expand(101, 101)], 2).view(-1, 2)
    exact = exact_solution(grid)
    return float((model(grid) - exact).norm() / exact.norm())


def fit(steps: int) -> None:
    model = Solution()
    decay = 0.003 ** (1 / steps)
    optimizer = flow.optim.Adam(model.parameters(), lr=0.01 * decay)
    scheduler = flow.optim.lr_scheduler.ExponentialLR(optimizer, decay)
    start = time.perf_counter()
    for step in range(1, steps + 1):
        points = flow.rand(POINTS, 2)
        residual = laplacian(model, points) / EIGENVALUE + exact_solution(points)
        loss = residual.square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        if step % math.ceil(steps / 10) == 0:
            seconds = time.perf_counter() - start
            print(f"step {step}/{steps}: loss {loss.item():.2e}, {seconds:.0f} s", flush=True)
    print(f"relative error against the exact solution: {relative_error(model):.2e}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=5000, help="optimizer steps")
    parser.add_argument("--seed", type=int, default=0, help="seeds the weights and the points")
    args = parser.parse_args()
    if args.steps < 1:
        parser.error(f"--steps must be positive, got {args.steps}")
    if not 0 <= args.seed < 2**63:
        parser.error(f"--seed must be from 0 to 2**63 - 1, got {args.seed}")
    flow.manual_seed(args.seed)
    fit(args.steps)


if __name__ == "__main__":
    main()
