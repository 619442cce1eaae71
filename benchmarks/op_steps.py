"""The commonest ops, on a million elements."""

import itertools
import time
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.steps import Step

SIDE = 1000
LAYOUTS = ("contiguous", "transposed")
# A sample is the mean of as many calls as fill this time, and of at least three.
SAMPLE_SECONDS = 0.02

# `a` is normal and `p` positive, and both have the layout. The others are contiguous: `b` is
# normal, `mask` half true, `index` holds positions, and `row` and `order` are vectors.
OPS = {
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "div": "a / b",
    "add_": "a.add_(b)",
    "add-row": "a + row",
    "mul-scalar": "a * 2.5",
    "addcmul": "a.addcmul(b, b)",
    "maximum": "a.maximum(b)",
    "neg": "-a",
    "abs": "a.abs()",
    "pow": "a ** 2",
    "sqrt": "p.sqrt()",
    "rsqrt": "p.rsqrt()",
    "exp": "a.exp()",
    "log": "p.log()",
    "sin": "a.sin()",
    "cos": "a.cos()",
    "floor": "a.floor()",
    "clamp": "a.clamp(-1, 1)",
    "tanh": "a.tanh()",
    "sigmoid": "a.sigmoid()",
    "relu": "a.relu()",
    "leaky_relu": "F.leaky_relu(a)",
    "gelu": "F.gelu(a)",
    "silu": "F.silu(a)",
    "eq": "a == b",
    "gt": "a > 0",
    "where": "a.where(mask, b)",
    "masked_fill": "a.masked_fill(mask, 0.0)",
    "sum": "a.sum()",
    "sum-rows": "a.sum(0)",
    "mean": "a.mean(1)",
    "var": "a.var(1)",
    "norm": "a.norm()",
    "max": "a.max()",
    "max-dim": "a.max(1)",
    "argmax": "a.argmax(1)",
    "cumsum": "a.cumsum(1)",
    "topk": "a.topk(5)",
    "sort": "a.sort()",
    "softmax": "a.softmax(1)",
    "log_softmax": "a.log_softmax(1)",
    "layer_norm": "F.layer_norm(a, row.shape, row, row)",
    "cross_entropy": "F.cross_entropy(a, order)",
    "mse_loss": "F.mse_loss(a, b)",
    "dropout": "F.dropout(a, 0.1)",
    "matmul": "a @ b",
    "clone": "a.clone()",
    "copy_": "b.copy_(a)",
    "fill_": "a.fill_(1.5)",
    "to": "a.to(lib.bfloat16)",
    "cat": "lib.cat([a, b], 1)",
    "stack": "lib.stack([a, b])",
    "pad": "F.pad(a, (1, 1, 1, 1))",
    "tril": "a.tril()",
    "index": "a[order]",
    "embedding": "F.embedding(order, a)",
    "gather": "a.gather(1, index)",
    "randn_like": "lib.randn_like(a)",
}


def operands(framework: ModuleType, layout: str, side: int = SIDE) -> dict[str, Any]:
    random, shape = np.random.default_rng(0), (side, side)
    a, b = random.standard_normal((2, *shape), dtype=np.float32)
    arrays = {
        "a": a,
        "p": np.abs(a) + np.float32(0.1),
        "b": b,
        "mask": random.random(shape) < 0.5,
        "index": random.integers(0, side, shape),
        "row": b[0],
        "order": random.permutation(side),
    }
    found = {name: framework.tensor(array) for name, array in arrays.items()}
    if layout == "transposed":
        found |= {name: found[name].t() for name in ("a", "p")}
    return {**found, "lib": framework, "F": framework.nn.functional}


def ops_in_turn(framework: ModuleType, names: Sequence[str], layout: str) -> Step:
    """Each step times the next of the ops, so that they all share one process."""
    originals = operands(framework, layout)
    turns = itertools.cycle(names)

    def step() -> float:
        # Some ops write to these.
        namespace = originals | {name: originals[name].clone() for name in ("a", "b")}
        call = eval(f"lambda: {OPS[next(turns)]}", namespace)
        call()
        start, seconds, calls = time.perf_counter(), 0.0, 0
        while calls < 3 or seconds < SAMPLE_SECONDS:
            call()
            seconds, calls = time.perf_counter() - start, calls + 1
        return seconds / calls

    return step
