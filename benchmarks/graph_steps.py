"""The work that is measured of graphs and their rivals. Each function sets up in a worker."""

import io
import math
import time
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.resnet50 import resnet50
from benchmarks.steps import Figures, Mean, Step, Task, resnet50_task, training


def first_call(framework: ModuleType, batch: int) -> Callable[[], Figures]:
    task = resnet50_task(framework, batch)
    inputs = task.draw()

    def measure() -> Figures:
        start = time.perf_counter()
        graph = task.graph(framework)
        graph._compile(*inputs)
        compiled = time.perf_counter()
        graph(*inputs).item()
        return {"compile": compiled - start, "total": time.perf_counter() - start}

    return measure


def compile_time_per_op(framework: ModuleType, ops: int, backward: bool) -> Step:
    framework.manual_seed(0)
    x = framework.randn(8, 16)
    weights = [framework.randn(16, 16, requires_grad=backward) for _ in range(ops // 50)]

    def chain(x: Any) -> Any:
        # Five ops a turn, which give each pass something to do.
        for turn in range(ops // 5):
            y = x @ weights[turn % len(weights)]
            y[:, :8].mul_(0.5)
            x = (x + y).tanh()
        return framework.autograd.grad(x.sum(), weights) if backward else x

    def step() -> float:
        graph = framework.nn.Graph.trace(chain)
        start = time.perf_counter()
        graph._compile(x)
        return (time.perf_counter() - start) / ops

    return step


def activation_memory(framework: ModuleType, batch: int, mode: str) -> Callable[[], Figures]:
    """`mode` is "eager", "graph" or "checkpointed"."""
    task = resnet50_task(framework, batch)
    if mode == "checkpointed":
        modules = task.model.named_modules()
        task.checkpointed = [name for name, module in modules if hasattr(module, "downsample")]
    return memory_of_steps(framework, task, graph=mode != "eager")


def memory_of_steps(framework: ModuleType, task: Task, graph: bool) -> Callable[[], Figures]:
    """The allocator's peak, less the weights and the optimizer's state."""
    step = training(framework, task, graph)

    def measure() -> Figures:
        # The optimizer's state is there throughout only from the second step on.
        step()
        step()
        state = [tensor for entry in task.optimizer.state.values() for tensor in entry.values()]
        lasting = sum(t.numel() * t.element_size() for t in (*task.model.parameters(), *state))
        return {"bytes": framework.backends.cpu.memory_stats()["peak_allocated_bytes"] - lasting}

    return measure


def inference(predict: Callable[[Any], Any], convert: Callable[[Any], Any]) -> Step:
    """Times `predict` on images that `convert` makes from NumPy's, outside the timing."""
    random = np.random.default_rng(0)

    def call() -> float:
        image = convert(random.standard_normal((1, 3, 224, 224), dtype=np.float32))
        start = time.perf_counter()
        logits = predict(image)
        seconds = time.perf_counter() - start
        if not math.isfinite(logits.sum().item()):
            raise FloatingPointError("the logits are not finite, so the timing would mean nothing")
        return seconds

    # Whatever compiles does so here.
    call()
    return Mean(call, 10)


def resnet50_inference(framework: ModuleType, graph: bool) -> Step:
    framework.manual_seed(0)
    framework.set_grad_enabled(False)
    model = resnet50(framework).eval()
    base: Any = framework.nn.Graph

    class Inference(base):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def build(self, images: Any) -> Any:
            return self.model(images)

    return inference(Inference() if graph else model, framework.tensor)


def frozen_inference(torch: ModuleType, layout: str) -> Step:
    """`torch.compile` with freezing, with weights and images in the memory format `layout`."""
    from torch._inductor import config

    config.freezing = True
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    memory_format = getattr(torch, layout)
    model = resnet50(torch).eval().to(memory_format=memory_format)
    return inference(
        torch.compile(model, fullgraph=True),
        lambda image: torch.tensor(image).contiguous(memory_format=memory_format),
    )


def onnx_inference(onnxruntime: ModuleType) -> Step:
    import torch

    torch.manual_seed(0)
    exported = io.BytesIO()
    example = (torch.zeros(1, 3, 224, 224),)
    with warnings.catch_warnings():
        # The newer exporter gives the same operators, and needs more packages.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            resnet50(torch).eval(), example, exported, input_names=["x"], dynamo=False
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(exported.getvalue(), options, ["CPUExecutionProvider"])
    return inference(lambda image: session.run(None, {"x": image})[0], lambda image: image)
