"""Runs one case under one framework and records all that can be compared."""

import contextlib
from dataclasses import dataclass, replace
from types import ModuleType

from ops.compare import snapshot
from ops.forms import Form
from ops.inputs import make
from ops.rows import CASE_DTYPE, FIRST, INEXACT, Lib, Op, S, T, leaves
from ops.schemas import SCHEMAS


@dataclass(frozen=True)
class Case:
    op: Op
    sample: S
    form: Form
    dtype: str
    layout: str = "contiguous"
    # Which tensors a layout other than contiguous, or packing, applies to: "all", "first", "rest".
    which: str = "all"
    # Which inputs do not require grad: None, "first" or "rest".
    frozen: str | None = None
    # In graph modes: one of `graphs.FEEDS`, and whether gradients are differentiated again.
    feed: str | None = None
    second: bool = False

    def picks(self, position):
        return self.which == "all" or (position == 0) == (self.which == "first")

    def __str__(self):
        which = "" if self.which == "all" else f" ({self.which})"
        frozen = f", no grad for {self.frozen}" if self.frozen else ""
        feed = f", {self.feed}{', twice' * self.second}" if self.feed else ""
        return f"{self.form}({self.sample}) {self.dtype} {self.layout}{which}{frozen}{feed}"


@dataclass(frozen=True)
class Runner:
    """How one side runs. A new way to run ops overrides `context`, `prepare` or `run`."""

    lib: ModuleType
    device: str = "cpu"
    widen: bool = False

    def context(self):
        return contextlib.nullcontext()

    def prepare(self, tensor):
        return tensor

    def run(self, body, tensors):
        return body(*tensors)

    def tensor(self, spec, dtype, layout, seed, picked=True):
        layout = layout if picked else "contiguous"
        plain, base = make(
            self.lib, spec, dtype, layout, seed, device=self.device, widen=self.widen
        )
        tensor = self.prepare(plain) if picked else plain
        return tensor, base if tensor is plain else tensor

    def like(self, tensor, layout, seed):
        dtype = str(tensor.dtype).split(".")[-1]
        # Drawn in float32, so that a widened run gets the same values.
        narrow = "complex64" if tensor.is_complex() else "float32"
        made, _ = self.tensor(T(*tensor.shape), narrow, layout, seed)
        return made if dtype == narrow else made.to(tensor.dtype)


def build_inputs(runner, case):
    specs = enumerate(case.sample.tensors)
    made = [runner.tensor(s, case.dtype, case.layout, i, case.picks(i)) for i, s in specs]
    return [tensor for tensor, _ in made], [base for _, base in made]


def invoke(runner, case, tensors, **extra):
    remaining = iter(tensors)

    def fill(value):
        if isinstance(value, T):
            return next(remaining)
        if value is FIRST:
            return tensors[0]
        if isinstance(value, Lib):
            return getattr(runner.lib, case.dtype if value is CASE_DTYPE else value.name)
        return type(value)(map(fill, value)) if isinstance(value, list | tuple) else value

    args = fill(case.sample.args)
    kwargs = {key: fill(value) for key, value in case.sample.kwargs.items()} | extra
    if runner.device != "cpu" and SCHEMAS[case.op.name].takes_device and not tensors:
        kwargs["device"] = runner.device
    result = case.form.bind(runner.lib, case.op)(*args, **kwargs)
    return case.op.then(result) if case.op.then else result


def build_outs(runner, case):
    plain = replace(case, form=replace(case.form, out=None))
    made = []
    for result in leaves(invoke(runner, plain, build_inputs(runner, case)[0])):
        resized = case.form.out == "resized"
        spec = T(*((0,) if resized else result.shape), dtype=str(result.dtype).split(".")[-1])
        made.append(runner.tensor(spec, None, "contiguous" if resized else case.form.out, 9))
    return [tensor for tensor, _ in made], [base for _, base in made]


def aliasing(result, tensors):
    address = result.untyped_storage().data_ptr()
    for position, tensor in enumerate(tensors):
        if tensor.numel() and tensor.untyped_storage().data_ptr() == address:
            return f"a view of input {position} at offset {result.storage_offset()}"
    return "new memory"


def results(runner, case):
    """The results, what they alias, and the memory under the inputs and `out` afterwards."""
    op, seen = case.op, {}
    tensors, bases = build_inputs(runner, case)
    outs, out_bases = build_outs(runner, case) if case.form.out else ([], [])
    written = outs or tensors[: case.form.in_place]
    extra = {"out": outs[0] if len(outs) == 1 else tuple(outs)} if outs else {}
    returned = invoke(runner, case, tensors, **extra)
    found, known = leaves(returned), op.accuracy is not None
    seen["results"] = len(found) if isinstance(returned, list | tuple) else "one"
    for name in ("values", "indices"):
        if isinstance(returned, tuple) and hasattr(returned, name):
            seen[f"position of .{name}"] = [x is getattr(returned, name) for x in found]
    for i, result in enumerate(found):
        if not isinstance(result, runner.lib.Tensor):
            seen[f"result {i}"] = repr(result)
            continue
        seen[f"result {i}"] = snapshot(result, strides=op.strides, values=known)
        seen[f"result {i} is on the device"] = result.device.type == runner.device
        seen[f"result {i} requires grad"] = result.requires_grad
        if written:
            seen[f"result {i} is the destination"] = result is written[i]
        elif result.numel() and runner.device != "meta":
            seen[f"result {i} is"] = aliasing(result, tensors)
    for i, base in enumerate(bases):
        readable = known or i > 0 or not case.form.in_place
        seen[f"memory of input {i}"] = snapshot(base, strides=False, values=readable)
    if known and case.form.out != "resized":
        for i, base in enumerate(out_bases):
            seen[f"memory of out {i}"] = snapshot(base, strides=False)
    return seen


def differentiate(runner, outputs, inputs, weights, create_graph):
    """Gradients, with zeros standing for any that is missing."""
    lib, found = runner.lib, [None] * len(inputs)
    if pairs := [(y, w) for y, w in zip(outputs, weights, strict=True) if y.requires_grad]:
        ys, ws = map(list, zip(*pairs, strict=True))
        found = lib.autograd.grad(ys, inputs, ws, create_graph=create_graph, allow_unused=True)
    return [lib.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def gradient_tensors(runner, case, tensors, second):
    """Products of the Jacobian with random vectors, and with `second`, of their Jacobians too."""
    specs = case.sample.tensors
    wanted = [i for i, s in enumerate(specs) if s.grad and (s.dtype or case.dtype) in INEXACT]
    if case.frozen and len(wanted) > 1:
        wanted = wanted[1:] if case.frozen == "first" else wanted[:1]
    inputs = [tensors[i].requires_grad_() for i in wanted]
    if case.form.in_place:
        tensors[0] = tensors[0].clone()
    outputs = [y for y in leaves(invoke(runner, case, tensors)) if isinstance(y, runner.lib.Tensor)]
    seen = {"which results require grad": [y.requires_grad for y in outputs]}
    outputs = [y for y in outputs if y.requires_grad]
    weights = [runner.like(y, case.layout, 20 + i) for i, y in enumerate(outputs)]
    weights = [weight.requires_grad_(second) for weight in weights]
    first = differentiate(runner, outputs, inputs, weights, second)
    named = dict(zip([f"gradient of input {i}" for i in wanted], first, strict=True))
    if case.dtype == "float32":
        # A float64 operand of a float32 op gets a gradient of float32's accuracy.
        seen["gradient dtypes"] = [str(g.dtype).split(".")[-1] for g in first]
        named = {
            name: g if runner.widen or g.is_complex() else g.float() for name, g in named.items()
        }
    if second:
        vectors = [runner.like(g, "contiguous", 40 + i) for i, g in enumerate(first)]
        names = [f"input {i}" for i in wanted] + [f"output grad {i}" for i in range(len(weights))]
        again = differentiate(runner, first, inputs + weights, vectors, False)
        named |= {f"second gradient of {n}": g for n, g in zip(names, again, strict=True)}
    named |= {f"output grad {i} afterwards": weight for i, weight in enumerate(weights)}
    return seen, {f"result {i}": y for i, y in enumerate(outputs)} | named


def gradients(runner, case, second=False):
    seen, named = gradient_tensors(runner, case, build_inputs(runner, case)[0], second)
    return seen | {name: snapshot(tensor, strides=False) for name, tensor in named.items()}


def second_gradients(runner, case):
    return gradients(runner, case, second=True)


def refusal(runner, case):
    """Makes a call that should raise. If it does, the inputs must be as they were."""
    tensors, bases = build_inputs(runner, case)
    before = [snapshot(base).values.tobytes() for base in bases]
    try:
        invoke(runner, case, tensors)
    except Exception:
        after = [snapshot(base).values.tobytes() for base in bases]
        assert after == before or runner.lib.__name__ == "torch", "it raised, but changed an input"
        raise
    return {}
