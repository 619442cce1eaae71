"""Global tensors. Each function sets up on every rank, and its step gives that rank's cost."""

import importlib
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from benchmarks.distributed_steps import on_ranks
from benchmarks.steps import Figures, Step, Task


def _mlp(flow: ModuleType, widths: list[int]) -> Any:
    nn = flow.nn
    pairs = zip(widths, widths[1:], strict=False)
    return nn.Sequential(*(nn.Sequential(nn.Linear(*pair), nn.GELU()) for pair in pairs))


def _graph(flow: ModuleType, model: Any, placement: Any, sbp: Any, rows: int) -> tuple[Any, Any]:
    """A training graph, and a batch for it."""

    def criterion(output: Any, target: Any) -> Any:
        return flow.nn.functional.mse_loss(output, target.to(output.device))

    def draw() -> Any:
        x = flow.randn(rows, model[0][0].in_features, placement=placement, sbp=sbp)
        return x, x.sin()

    task = Task(model, criterion, flow.optim.Adam(model.parameters()), draw)
    return task.graph(flow), draw()


def _peak_of_two_calls(flow: ModuleType, graph: Any, batch: Any) -> int:
    """The allocator's peak since the process began. The second call has all state throughout."""
    graph(*batch)
    graph(*batch)
    return int(flow.backends.cpu.memory_stats()["peak_allocated_bytes"])


def zero_memory(flow: ModuleType, stage: int, width: int) -> Step:
    """The batch is tiny, so all but nothing is parameters, gradients and Adam's state."""
    everywhere = flow.placement.all("cpu")
    model = _mlp(flow, [width] * 17).to_global(everywhere, flow.sbp.broadcast)
    graph, batch = _graph(flow, model, everywhere, flow.sbp.split(0), 8)
    graph.config.enable_zero(stage > 0, stage=stage or 1)
    return lambda: _peak_of_two_calls(flow, graph, batch)


def pipeline_memory(flow: ModuleType, micro_batches: int, width: int) -> Step:
    """Leaves out the batch, the parameters and Adam's state."""
    ranks, model = flow.env.get_world_size(), _mlp(flow, [width] * 9)
    stages = [flow.placement("cpu", [i * ranks // len(model)]) for i in range(len(model))]
    for layer, stage in zip(model, stages, strict=True):
        layer.to_global(stage, flow.sbp.broadcast)
    graph, batch = _graph(flow, model, stages[0], flow.sbp.broadcast, width * micro_batches)
    graph.config.set_gradient_accumulation_steps(micro_batches)
    for index, stage in enumerate(stages):
        graph.model[index].to(flow.nn.graph.GraphModule).set_stage(index, stage)

    def measure() -> float:
        peak = _peak_of_two_calls(flow, graph, batch)
        lasting = sum(each.to_local().nbytes for each in (*batch, *3 * [*model.parameters()]))
        return float(peak - lasting)

    return measure


def wide_mlp_traffic(flow: ModuleType, search: bool, width: int) -> Step:
    everywhere = flow.placement.all("cpu")
    model = _mlp(flow, [width // 4, 4 * width] * 2 + [width // 4])
    model.to_global(everywhere, flow.sbp.broadcast)
    graph, batch = _graph(flow, model, everywhere, flow.sbp.split(0), 64)
    graph.config.enable_auto_parallel(search)

    def measure() -> float:
        graph(*batch)
        before = flow._C._traffic()[1]
        graph(*batch)
        return float(flow._C._traffic()[1] - before)

    return measure


def _small_op(framework: ModuleType, op: str) -> Step:
    """On 8x8 tensors, of which the first is split by rows. Nothing is sent."""
    x, y = framework.randn(8, 8), framework.randn(8, 8)
    if framework.__name__ == "torch":
        dtensor = importlib.import_module("torch.distributed.tensor")
        mesh = dtensor.init_device_mesh("cpu", (2,))
        x = dtensor.distribute_tensor(x, mesh, [dtensor.Shard(0)])
        y = dtensor.distribute_tensor(y, mesh, [dtensor.Replicate()])
    else:
        everywhere, sbp = framework.placement.all("cpu"), framework.sbp
        x = framework.tensor(x, placement=everywhere, sbp=sbp.split(0))
        y = framework.tensor(y, placement=everywhere, sbp=sbp.broadcast)
    call = {"add": lambda: x + x, "relu": x.relu, "matmul": lambda: x @ y}[op]

    def step() -> float:
        start = time.perf_counter()
        for _ in range(2000):
            call()
        return (time.perf_counter() - start) / 2000

    return step


def small_op(framework: ModuleType, op: str) -> Step:
    return on_ranks(framework, 2, _small_op, op=op)


def bytes_on_four_ranks(flow: ModuleType, name: str, **options: Any) -> Callable[[], Figures]:
    """`name` is that of a function above."""
    measure = on_ranks(flow, 4, globals()[name], **options)
    return lambda: {"bytes": measure()}
