"""ResNet-50 follows PyTorch over several SGD steps, from the same weights and data.

Float64 runs freely. Float32 is chaotic: a rounding that flips a ReLU moves gradients by a percent.
So each float32 step starts from the float64 state, and PyTorch takes the branches that OneFlow
took. What is left is rounding, which may be a small multiple of PyTorch's own in float32.
"""

import numpy as np
import pytest
import torch

import oneflow as flow
from benchmarks.resnet50 import resnet50

STEPS, BATCH, SIZE, CLASSES = 3, 4, 64, 10


class Trainer:
    def __init__(self, lib, dtype):
        self.lib, self.dtype = lib, getattr(lib, dtype)
        self.model = resnet50(lib, CLASSES).to(self.dtype)
        self.optimizer = lib.optim.SGD(
            self.model.parameters(), lr=1e-3, momentum=0.9, weight_decay=1e-4
        )

    def load(self, state):
        self.model.load_state_dict({key: self.lib.tensor(value) for key, value in state.items()})

    def step(self, images, labels):
        """What the step computed, by kind and name."""
        lib, model = self.lib, self.model
        self.optimizer.zero_grad()
        logits = model(lib.tensor(images).to(self.dtype))
        loss = lib.nn.functional.cross_entropy(logits, lib.tensor(labels))
        loss.backward()
        self.optimizer.step()
        return {
            "logits": arrays([("logits", logits)]),
            "loss": arrays([("loss", loss)]),
            "gradients": arrays((name, p.grad) for name, p in model.named_parameters()),
            "statistics": arrays(model.named_buffers()),
        }

    def state(self):
        return arrays(self.model.state_dict().items())


def arrays(named):
    return {name: np.array(tensor.detach().numpy()) for name, tensor in named}


def batches():
    rng = np.random.default_rng(0)
    for _ in range(STEPS):
        yield (
            rng.standard_normal((BATCH, 3, SIZE, SIZE), np.float32),
            rng.integers(CLASSES, size=BATCH),
        )


def errors(got, want):
    """The relative error of each tensor."""
    assert got.keys() == want.keys()
    norm = np.linalg.norm
    return {name: norm(got[name] - value) / max(norm(value), 1e-30) for name, value in want.items()}


def assert_within(found, bound, note):
    wrong = {name: f"{error:.1e}" for name, error in found.items() if not error <= bound}
    assert not wrong, f"{note}: {len(wrong)} beyond {bound:.1e}, the last {wrong.popitem()}"


def reference():
    torch.manual_seed(0)
    return Trainer(torch, "float64")


def test_float64_runs_freely():
    ours, theirs = Trainer(flow, "float64"), reference()
    ours.load(theirs.state())
    for step, batch in enumerate(batches()):
        got, want = ours.step(*batch), theirs.step(*batch)
        got["state"], want["state"] = ours.state(), theirs.state()
        # Each step magnifies a rounding about sixty times.
        bound = 1e-10 * 100**step
        for kind in want:
            assert_within(errors(got[kind], want[kind]), bound, f"step {step}, {kind}")


def follow(model, activations):
    """Makes a PyTorch model take the branches that these outputs of ReLU took."""
    masks = (torch.tensor(y > 0) for y in activations)
    _, winners = torch.nn.functional.max_pool2d_with_indices(torch.tensor(activations[0]), 3, 2, 1)

    def relu(x):
        mask = next(masks)
        assert (x[mask != (x > 0)].abs() < 1e-2).all(), "a ReLU differs by more than rounding"
        return x * mask

    for module in model.modules():
        if isinstance(module, torch.nn.ReLU):
            module.forward = relu
    model.maxpool.forward = lambda x: x.flatten(2).gather(2, winners.flatten(2)).view_as(winners)


def test_float32_errs_no_more_than_pytorch():
    ours, theirs, exact = Trainer(flow, "float32"), Trainer(torch, "float32"), reference()
    outputs = []
    for module in ours.model.modules():
        if isinstance(module, flow.nn.ReLU):
            # Reading the output itself would unpack it.
            module.register_forward_hook(lambda _, x, y: outputs.append(y.clone()))
    for step, (batch, mode) in enumerate(zip(batches(), ("auto", "off", "always"), strict=True)):
        exact.model.float().double()
        for trainer in (ours, theirs):
            trainer.load(exact.state())
        outputs.clear()
        with flow.backends.cpu.packing(mode):
            got = ours.step(*batch)
        for trainer in (theirs, exact):
            follow(trainer.model, [y.detach().numpy() for y in outputs])
        peer, truth = theirs.step(*batch), exact.step(*batch)
        usual = {kind: max(errors(peer[kind], truth[kind]).values()) for kind in truth}
        # One number can be right by luck; the logits say how wrong it could be.
        usual["loss"] = usual["logits"]
        for kind in truth:
            note = f"step {step}, packing {mode}, {kind}"
            assert_within(errors(got[kind], truth[kind]), 4 * usual[kind], note)


@pytest.mark.parametrize("layout", ["contiguous_format", "channels_last"])
def test_inference(layout):
    ours, theirs = Trainer(flow, "float32"), reference()
    images, _ = next(batches())
    ours.load(theirs.state())
    x = flow.tensor(images).contiguous(memory_format=getattr(flow, layout))
    with flow.no_grad(), torch.no_grad():
        got = arrays([("logits", ours.model.eval()(x))])
        want = arrays([("logits", theirs.model.eval()(torch.tensor(images).double()))])
    assert_within(errors(got, want), 1e-5, layout)
