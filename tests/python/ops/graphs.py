"""Runs a case as the body of an `nn.Graph`, or the same body eagerly."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import oneflow as flow
from ops.compare import snapshot
from ops.rows import leaves, packable
from ops.running import Runner, build_inputs, build_outs, gradient_tensors, invoke
from ops.schemas import SCHEMAS

# How the tensors reach the body: as the graph's arguments, by closure, or as views that the body
# takes of its arguments.
FEEDS = ("arguments", "captured", "views")
# With packing forced on, the tensors are packed before the call, or by the body.
PACKED_FEEDS = ("packed arguments", "packed captured", "packed inside")


class Call(flow.nn.Graph):
    def __init__(self, body):
        super().__init__()
        self.body = Sealed(body)

    def build(self, *tensors):
        return self.body.call(*tensors)


@dataclass(slots=True)
class Sealed:
    """Keeps a graph from searching the whole harness for tensors, which takes milliseconds."""

    call: Callable


class Tracing(Runner):
    def run(self, body, tensors):
        return Call(body)(*tensors)


def keeps_layouts(case):
    """A graph sees each argument as dense, and at the start of its memory."""
    gapped = {case.layout, case.form.out} & {"sliced", "expanded"}
    return case.feed != "arguments" or not gapped


def pack(case, tensors):
    picked = [case.picks(i) and packable(x.shape) for i, x in enumerate(tensors)]
    return [x.clone() if clone else x for x, clone in zip(tensors, picked, strict=True)]


def run_fed(runner, case, body, tensors, bases):
    """Returns `body(tensors)`, and the memory that it may have written."""
    packed = case.feed in PACKED_FEEDS
    with flow.backends.cpu.packing("always") if packed else contextlib.nullcontext():
        if packed and case.feed != "packed inside":
            tensors = pack(case, tensors)
            bases = [x.detach() for x in tensors]
        places = [(x.shape, x.stride(), x.storage_offset()) for x in tensors]

        def build(*given):
            if case.feed == "views":
                given = [base.as_strided(*at) for base, at in zip(given, places, strict=True)]
            elif case.feed == "packed inside":
                given = pack(case, given)
            return body(list(tensors if case.feed.endswith("captured") else given))

        fed = bases if case.feed == "views" else () if case.feed.endswith("captured") else tensors
        flow.manual_seed(7)
        return runner.run(build, fed), bases


def results(runner, case):
    """The results, what the body sees of them, and the memory under the inputs and `out`."""
    tensors, bases = build_inputs(runner, case)
    count, seen = len(tensors), {}
    outs, out_bases = build_outs(runner, case) if case.form.out else ([], [])
    resized = case.form.out == "resized"

    def body(given):
        targets = [out.new_empty(0) for out in outs] if resized else given[count:]
        extra = {"out": targets[0] if len(outs) == 1 else tuple(targets)} if outs else {}
        found = leaves(invoke(runner, case, given[:count], **extra))
        written = targets or given[: case.form.in_place]
        seen["results"] = len(found)
        seen["destinations"] = [y is x for y, x in zip(found, written, strict=False)]
        for i, y in enumerate(found):
            if not isinstance(y, flow.Tensor):
                seen[f"result {i}"] = repr(y)
            elif keeps_layouts(case):
                seen[f"layout of result {i}"] = snapshot(y, values=False)
        return {f"result {i}": y for i, y in enumerate(found) if isinstance(y, flow.Tensor)}

    if not resized:
        tensors, bases = tensors + outs, bases + out_bases
    named, bases = run_fed(runner, case, body, tensors, bases)
    for i, base in enumerate(bases):
        named[f"memory of input {i}" if i < count else f"memory of out {i - count}"] = base
    seen["the next random number"] = flow.rand((), device=runner.device).item()
    # Under one seed only uninitialised memory is unknown.
    known = "empty" not in case.op.name
    return seen | {name: snapshot(x, strides=False, values=known) for name, x in named.items()}


def gradients(runner, case):
    seen = {}

    def body(given):
        facts, named = gradient_tensors(runner, case, given, case.second)
        seen.update(facts)
        return named

    named, _ = run_fed(runner, case, body, *build_inputs(runner, case))
    return seen | {name: snapshot(tensor, strides=False) for name, tensor in named.items()}


def refusal(runner, case):
    """Makes a call that should raise, as it is traced or as it runs."""
    run_fed(runner, case, lambda given: invoke(runner, case, given), *build_inputs(runner, case))
    return {}


def suits(case):
    if case.feed == "arguments" and case.op.name in ("view", "view_as", "as_strided"):
        # Strides decide whether these succeed, or what they read.
        return keeps_layouts(case) and case.layout != "offset"
    # A captured tensor cannot change its shape on every call.
    reshapes = case.form.in_place and "rebind" in SCHEMAS[case.op.name].flags
    return not (reshapes and case.feed.endswith("captured"))


def fed(cases, feeds=FEEDS):
    return list(filter(suits, (replace(case, feed=feed) for case in cases for feed in feeds)))
