"""Seeded random programs and networks give the same results in a graph as they do eagerly."""

import copy
import random

import numpy as np
import pytest
from ops.compare import FULL
from random_networks import Network
from random_programs import CAPTURED, Lines, draw_program, with_alias

import oneflow as flow
from oneflow.nn.graph import GraphModule

PROGRAMS_PER_SEED = 10


def assert_close(found, expected, tolerance, note):
    assert list(found) == list(expected), note
    for name, want in expected.items():
        got, message = found[name], f"{name}, {note}"
        if want is None or got is None:
            assert got is want, message
            continue
        assert (got.dtype, got.shape) == (want.dtype, want.shape), message
        got, want = got.numpy().astype(np.float64), want.numpy().astype(np.float64)
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=message)


class ProgramGraph(flow.nn.Graph):
    def __init__(self, body):
        super().__init__()
        self.body, self.segment = body, Lines()
        self.segment.to(GraphModule).activation_checkpointing = True

    def build(self, **arguments):
        return self.body(self.segment, arguments)


def observe(program, in_graph):
    """Calls the program twice, with new arguments and the captured tensors as it left them."""
    captured, captured_memory = program.captured()

    def body(checkpointed, arguments):
        return program.outputs(program.execute(arguments | captured, checkpointed), program.results)

    call = ProgramGraph(body) if in_graph else lambda **arguments: body(None, arguments)
    seen = {}
    flow.manual_seed(0)
    for turn in range(2):
        if not in_graph:
            # A graph leaves no history on what it writes.
            captured = with_alias({name: captured[name].detach() for name in CAPTURED})
        arguments, memory = program.arguments(10 * turn)
        for name, value in (call(**arguments) | memory | captured_memory).items():
            seen[f"{name} in call {turn}"] = None if value is None else value.detach().clone()
    return seen


@pytest.mark.parametrize("seed", range(500 if FULL else 30))
def test_programs(seed):
    for index in range(PROGRAMS_PER_SEED):
        program = draw_program(random.Random(seed * PROGRAMS_PER_SEED + index))
        expected = observe(program, in_graph=False)
        try:
            found = observe(program, in_graph=True)
        except Exception as error:
            raise AssertionError(f"a graph refuses\n{program}") from error
        assert_close(found, expected, 1e-5, f"of\n{program}")


def loss_of(results):
    return sum(result.square().mean() for result in results)


class NetworkGraph(flow.nn.Graph):
    def __init__(self, network, optimizer, checkpointed):
        super().__init__()
        self.network = network
        if optimizer:
            self.add_optimizer(optimizer)
        for index in checkpointed:
            self.network.blocks[index].to(GraphModule).activation_checkpointing = True

    def build(self, x):
        results = self.network(x)
        if self.training:
            loss_of(results).backward()
        return results


@pytest.mark.parametrize("mode", ["eval", "batch statistics", "training", "frozen norms"])
@pytest.mark.parametrize("seed", range(400 if FULL else 15))
def test_networks(seed, mode):
    rng, learns = random.Random(f"{seed} {mode}"), mode in ("training", "frozen norms")
    flow.manual_seed(seed)
    flow.backends.cpu.set_packing(rng.choice(["auto", "auto", "always", "off"]))
    eager = Network(rng).train(mode in ("training", "batch statistics"))
    traced = copy.deepcopy(eager)
    optimizers = [flow.optim.SGD(net.parameters(), 0.01, momentum=0.9) for net in (eager, traced)]
    checkpointed = [i for i in range(len(eager.blocks)) if learns and rng.random() < 0.4]
    graph = NetworkGraph(traced, optimizers[1] if learns else None, checkpointed)
    shape = (rng.randint(1, 3), eager.channels, rng.randint(9, 14), rng.randint(9, 14))
    layout = rng.choice([flow.contiguous_format] * 3 + [flow.channels_last])
    note = f"checkpointed {checkpointed}, input {shape} {layout}\n{eager}"
    for turn in range(3):
        x = flow.randn(shape).contiguous(memory_format=layout)
        expected = eager(x)
        if learns:
            optimizers[0].zero_grad()
            loss_of(expected).backward()
            optimizers[0].step()
        found = dict(enumerate(graph(x))) | traced.state_dict()
        expected = dict(enumerate(expected)) | eager.state_dict()
        assert_close(found, expected, 1e-4, f"call {turn}, {note}")
        # A change made eagerly must reach whatever the graph has folded or cached.
        name = rng.choice([name for name in eager.state_dict() if "num_batches" not in name])
        for network in (eager, traced):
            network.state_dict()[name].mul_(1.25)
