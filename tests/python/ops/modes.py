"""The modes that every row runs in.

A mode is a choice of cases, what to observe of each, and the two sides that must agree. To check
another way of running ops against eager OneFlow, add `Mode(cases, observe, ItsRunner, FLOW)`.
"""

import contextlib
import functools
import itertools
import logging
import os
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import oneflow as flow
from ops import differences, graphs, running
from ops.compare import FULL, Snapshot, difference, error_type
from ops.forms import forms
from ops.inputs import LAYOUTS
from ops.rows import FLOATS, INEXACT, packable
from ops.running import Case, Runner


class Cloning(Runner):
    def prepare(self, tensor):
        return tensor.clone() if packable(tensor.shape) else tensor


class Packing(Cloning):
    def context(self):
        return flow.backends.cpu.packing("always")


class Unfused(Runner):
    """PyTorch's fused attention has no second derivative."""

    def context(self):
        return sdpa_kernel(SDPBackend.MATH)


@dataclass(frozen=True)
class OnGpu(Runner):
    """Computes float32 in full, and waits at the end, where a kernel's fault is raised."""

    device: str = "cuda"

    @contextlib.contextmanager
    def context(self):
        cudnn = self.lib.backends.cudnn
        before, cudnn.allow_tf32 = cudnn.allow_tf32, False
        try:
            with super().context():
                yield
        finally:
            cudnn.allow_tf32 = before
            self.lib.cuda.synchronize()


class CloningOnGpu(OnGpu, Cloning):
    pass


class PackingOnGpu(OnGpu, Packing):
    pass


class TracingOnGpu(OnGpu, graphs.Tracing):
    pass


def dtypes(op, sample, among=None):
    return [dtype for dtype in sample.dtypes or op.dtypes if among is None or dtype in among]


def parts(sample):
    return ("all", "first", "rest") if len(sample.tensors) > 1 else ("all",)


def layouts(op, sample, form, among=LAYOUTS):
    rank = max((len(spec.shape) for spec in sample.tensors), default=0)
    useless = {
        "transposed": rank < 2,
        "channels_last": all(len(spec.shape) != 4 for spec in sample.tensors),
        "sliced": rank < 1,
        "offset": not sample.tensors,
        # Writes to overlapping memory have their own tests.
        "expanded": rank < 1 or form.in_place or not op.ties,
    }
    return [layout for layout in among if not useless.get(layout)]


def value_cases(op, sample):
    return [Case(op, sample, forms(op, sample)[0], dtype) for dtype in dtypes(op, sample)]


def strided_cases(op, sample):
    form, every = forms(op, sample)[0], dtypes(op, sample)
    # One dtype of each size.
    some = {every[0], *dtypes(op, sample, ("float64", "bfloat16", "uint8"))}
    variants = itertools.product(
        sorted(some), layouts(op, sample, form, LAYOUTS[1:]), parts(sample)
    )
    return [Case(op, sample, form, *variant) for variant in variants]


def form_cases(op, sample):
    some = sorted({dtypes(op, sample)[0], *dtypes(op, sample, ("float16", "int32"))})
    return [
        Case(op, sample, form, dtype, layout)
        for form in forms(op, sample)[1:]
        for dtype in some
        for layout in layouts(op, sample, form, LAYOUTS[: 3 if form.in_place else 1])
    ]


def meta_cases(op, sample):
    if not op.meta:
        return []
    first, *others = value_cases(op, sample)
    among = layouts(op, sample, first.form, ("transposed", "channels_last"))
    return [first, *others, *(replace(first, layout=layout) for layout in among)]


def gradient_cases(op, sample, among=("float32", "float64", "complex128"), seeded=False):
    if not (op.grad and (op.accuracy or seeded) and sample.differentiable):
        return []
    every = forms(op, sample)
    chosen = dict.fromkeys([every[0], *[form for form in every if form.in_place][:1]])
    cases = [
        Case(op, sample, form, dtype, layout)
        for dtype in dtypes(op, sample, [x for x in among if x in op.grad_dtypes])
        if any(spec.grad and (spec.dtype or dtype) in INEXACT for spec in sample.tensors)
        for form in chosen
        for layout in layouts(op, sample, form, [x for x in LAYOUTS if x != "offset"])
    ]
    plain = [case for case in cases if case.layout == "contiguous"]
    return cases + [replace(case, frozen=part) for case in plain for part in parts(sample)[1:]]


def float64_cases(op, sample):
    # A mixed sample rounds to its narrowest dtype on the way.
    named = [spec.dtype for spec in sample.tensors] + [str(sample.kwargs.get("dtype"))]
    if any(dtype in FLOATS and dtype != "float64" for dtype in named):
        return []
    return gradient_cases(op, sample, ("float64",))


def second_gradient_cases(op, sample):
    cases = float64_cases(op, sample) if sample.twice else []
    return [case for case in cases if case.layout in ("contiguous", "transposed")]


def difference_cases(op, sample):
    cases = float64_cases(op, sample) if differences.suits(sample) else []
    return [case for case in cases if case.layout == "contiguous" and not case.frozen]


def packed_cases(op, sample):
    if not any(packable(spec.shape) for spec in sample.tensors):
        return []
    return [
        Case(op, sample, form, dtype, "contiguous", which)
        for dtype in dtypes(op, sample, ("float32",)) or dtypes(op, sample)[:1]
        for i, form in enumerate(forms(op, sample))
        if i == 0 or form.name == op.name + "_" or form.out == "transposed"
        for which in parts(sample)
    ]


def packed_gradient_cases(op, sample):
    if not any(packable(spec.shape) for spec in sample.tensors):
        return []
    cases = [c for c in gradient_cases(op, sample, ("float32",)) if c.layout == "contiguous"]
    return [replace(case, which=which) for case in cases for which in parts(sample)]


def bad_cases(op, sample):
    every = [form for form in forms(op, sample) if op.name in form.name and not form.out]
    return [Case(op, sample, form, dtypes(op, sample)[0]) for form in every]


def graph_cases(op, sample):
    plain = value_cases(op, sample) + strided_cases(op, sample) + form_cases(op, sample)
    return graphs.fed(plain) + graphs.fed(packed_cases(op, sample), graphs.PACKED_FEEDS)


def graph_gradient_cases(op, sample):
    cases = gradient_cases(op, sample, seeded="dropout" in op.name)
    cases += [replace(case, second=True) for case in second_gradient_cases(op, sample)]
    return graphs.fed(cases) + graphs.fed(packed_gradient_cases(op, sample), graphs.PACKED_FEEDS)


def graph_bad_cases(op, sample):
    return graphs.fed(bad_cases(op, sample), graphs.FEEDS[:1])


FLOW, TORCH, GRAPH = Runner(flow), Runner(torch), graphs.Tracing(flow)
GPU, PACKED_GPU, GRAPH_GPU = OnGpu(flow), PackingOnGpu(flow), TracingOnGpu(flow)
# Calls that must raise, and graphs, are always compared with our CPU: a bad index ends PyTorch's
# use of a GPU, and its random numbers are not ours.
GPU_REFERENCE, CLONING_GPU_REFERENCE = {
    "cpu": (FLOW, Cloning(flow)),
    "torch": (OnGpu(torch), CloningOnGpu(torch)),
}[os.environ.get("ONEFLOW_TEST_CUDA_REFERENCE", "cpu")]


@dataclass(frozen=True)
class Mode:
    cases: Callable
    observe: Callable = running.results
    subject: Runner = FLOW
    reference: Runner = TORCH
    # Whether it runs the calls that must raise.
    refuses: bool = False
    # A limit on a row's cases in the default run. Emulation is slow, and it compiles fused groups.
    most: int | None = None

    @property
    def on_gpu(self):
        return self.subject.device == "cuda"


MODES = {
    "values": Mode(value_cases),
    "strided": Mode(strided_cases),
    "forms": Mode(form_cases),
    "meta": Mode(meta_cases, subject=Runner(flow, "meta"), reference=FLOW),
    "gradient": Mode(gradient_cases, running.gradients),
    "second_gradient": Mode(second_gradient_cases, running.second_gradients, FLOW, Unfused(torch)),
    "differences": Mode(difference_cases, differences.slopes, FLOW, differences.Differencing(flow)),
    "packed": Mode(packed_cases, running.results, Packing(flow), Cloning(torch)),
    "packed_gradient": Mode(
        packed_gradient_cases, running.gradients, Packing(flow), Cloning(torch)
    ),
    "bad": Mode(bad_cases, running.refusal, refuses=True),
    "graph": Mode(graph_cases, graphs.results, GRAPH, FLOW),
    "graph_gradient": Mode(graph_gradient_cases, graphs.gradients, GRAPH, FLOW),
    "graph_bad": Mode(graph_bad_cases, graphs.refusal, GRAPH, FLOW, refuses=True),
    "cuda_values": Mode(value_cases, running.results, GPU, GPU_REFERENCE),
    "cuda_strided": Mode(strided_cases, running.results, GPU, GPU_REFERENCE, most=5),
    "cuda_forms": Mode(form_cases, running.results, GPU, GPU_REFERENCE, most=3),
    "cuda_gradient": Mode(gradient_cases, running.gradients, GPU, GPU_REFERENCE, most=8),
    "cuda_packed": Mode(packed_cases, running.results, PACKED_GPU, CLONING_GPU_REFERENCE),
    "cuda_packed_gradient": Mode(
        packed_gradient_cases, running.gradients, PACKED_GPU, CLONING_GPU_REFERENCE
    ),
    "cuda_bad": Mode(bad_cases, running.refusal, GPU, FLOW, refuses=True),
    "cuda_graph": Mode(graph_cases, graphs.results, GRAPH_GPU, FLOW, most=2),
    "cuda_graph_gradient": Mode(graph_gradient_cases, graphs.gradients, GRAPH_GPU, FLOW, most=1),
    "cuda_graph_bad": Mode(graph_bad_cases, graphs.refusal, GRAPH_GPU, FLOW, refuses=True),
}


def samples_of(op, mode):
    if op.composite and mode.subject is GRAPH_GPU and not FULL:
        return ()
    return op.bad if mode.refuses else op.samples


def choose(op, mode):
    """All cases, or a fixed few that have each sample and each variant at least once."""
    cases = [case for sample in samples_of(op, mode) for case in mode.cases(op, sample)]
    if FULL:
        return cases
    random.Random(op.name).shuffle(cases)
    covered, chosen = set(), []
    for case in cases:
        # Float32 has the tuned kernels, so each sample runs in it.
        sample = (case.sample, case.dtype == "float32")
        features = {sample, case.dtype, case.form, (case.layout, case.which), case.frozen}
        features.add((case.feed, case.second))
        if not features <= covered:
            covered |= features
            chosen.append(case)
    return chosen[: mode.most]


def outcome(mode, runner, case):
    try:
        with runner.context():
            return mode.observe(runner, case)
    except Exception as error:
        return error


def describe(result):
    if not isinstance(result, Exception):
        return "no error"
    return f"{type(result).__name__}: {str(result).partition(chr(10))[0][:160]}"


GAPS = (
    "not implemented",
    "does not support automatic differentiation for outputs with complex dtype",
    "grad_input must be contiguous",
    "cannot reshape tensor of 0 elements",
    "Expected a proper Tensor but got None",
    "'memory_format' argument is incompatible with 'out'",
)


def is_gap(error, case):
    """Whether the reference merely lacks this dtype, layout, derivative or overload."""
    if isinstance(error, TypeError) and (case.form.out or case.form.kind == "method"):
        return case.form != forms(case.op, case.sample)[0]
    return isinstance(error, NotImplementedError) or any(gap in str(error) for gap in GAPS)


def accuracy_of(name, case, mode):
    # Under one seed, two devices draw the same numbers up to rounding.
    accuracy = case.op.accuracy or ("pointwise" if mode.on_gpu else "exact")
    if name.startswith("slope of"):
        return "differenced"
    if "gradient of" in name:
        return "summed"
    untouched = name.startswith("memory of input") and not case.form.in_place
    return "exact" if untouched and accuracy != "summed" else accuracy


def check(mode, case):
    """One line on how the two sides disagree about a case, or None."""
    logging.debug("%s", case)
    want, got = outcome(mode, mode.reference, case), outcome(mode, mode.subject, case)
    traced = isinstance(mode.subject, graphs.Tracing)
    if traced:
        traceable = case.op.traceable and case.sample.traceable
        if isinstance(got, flow.TracingError):
            return describe(got) if traceable else None
        if not traceable and not isinstance(want, Exception):
            return f"{describe(got)}; expected TracingError"
    if isinstance(want, Exception):
        strict = mode.refuses or traced or (mode.on_gpu and mode.reference.lib is flow)
        if not strict and is_gap(want, case):
            return None
        if isinstance(got, Exception) and error_type(got) is error_type(want):
            return None
    if isinstance(want, Exception) or isinstance(got, Exception):
        return f"{describe(got)}; expected {describe(want)}"

    @functools.cache
    def widened():
        exact = outcome(mode, replace(mode.reference, widen=True), case)
        return {} if isinstance(exact, Exception) else exact

    for name, expected in want.items():
        # Addresses, and so aliasing, mean nothing on the meta device.
        if name.endswith(" is") and mode.subject.device == "meta":
            continue
        found = got.get(name)
        if isinstance(found, Snapshot) and isinstance(expected, Snapshot):
            accuracy = accuracy_of(name, case, mode)
            if name.startswith("second gradient") and found.shape == expected.shape:
                # Where no second derivative exists, PyTorch may give NaN and we a one-sided value.
                found.values[np.isnan(expected.values)] = np.nan
            if text := difference(found, expected, accuracy, lambda n=name: widened().get(n)):
                return f"{name}: {text}"
        elif found != expected:
            return f"{name}: {found}, expected {expected}"
    return None
