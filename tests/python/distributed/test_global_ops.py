"""Every row of the op table on global tensors, under each signature, against local tensors."""

import warnings
from dataclasses import dataclass, replace

import pytest
from layouts import B, P, cpu, sbps_for, spread
from ops import running
from ops.compare import FULL, Snapshot, difference, error_type, snapshot
from ops.forms import forms
from ops.rows import COMPLEX, FLOATS, leaves
from ops.table import OPS, complex_numbers, fft
from ranks import on_ranks

import oneflow as flow

# Three ranks cut most of the samples unevenly, and leave some pieces empty.
MESHES = {"line": [2, 0, 1], "square": [[0, 1], [2, 3]]}
MOST_ELEMENTS = 20_000
NEED_COMPLEX = [
    *complex_numbers.OPS,
    *fft.OPS,
    *(op for op in OPS if "eig" in op.name and "h" not in op.name),
]


@dataclass(frozen=True)
class Spreading(running.Runner):
    """Gives a call's tensors different layouts, which ``turn`` shifts; None makes all partial."""

    placement: object = None
    turn: int | None = 0

    def context(self):
        return flow.utils.global_view.global_mode(True, self.placement, self.whole)

    @property
    def whole(self):
        return [B] * self.placement.ranks.ndim

    def tensor(self, spec, dtype, layout, seed, picked=True):
        with flow.utils.global_view.global_mode(False):
            plain, base = super().tensor(spec, dtype, layout, seed, picked)
            if plain.numel() != base.numel() or 0 in plain.stride():
                base = spread(
                    base, self.placement, sbps_for(self.placement, 1)[(self.turn or 0) % 2]
                )
                return base.as_strided(
                    plain.shape, plain.stride(), plain.storage_offset()
                ).detach(), base
            options = sbps_for(self.placement, plain.dim())
            sbp = options[-1 if self.turn is None else (3 * self.turn + seed) % len(options)]
            # Halving loses the last bits of the smallest numbers.
            if P in sbp and not flow.equal(plain / 4 * 4, plain / 1):
                sbp = tuple(self.whole)
            made = spread(plain, self.placement, sbp)
        return made, made


def observe(runner, case, gradients):
    flow.manual_seed(5)
    try:
        with runner.context():
            tensors = running.build_inputs(runner, case)[0]
            if gradients:
                seen, named = running.gradient_tensors(runner, case, tensors, case.second)
            else:
                outs = running.build_outs(runner, case)[0] if case.form.out else []
                extra = {"out": outs[0] if len(outs) == 1 else tuple(outs)} if outs else {}
                results = leaves(running.invoke(runner, case, tensors, **extra))
                named = {f"result {i}": each for i, each in enumerate(results)}
                seen, named = {}, named | {f"input {i}": x for i, x in enumerate(tensors[:1])}
        forced = flow._C._force_signature(-1)
        for name, value in named.items():
            is_tensor = isinstance(value, flow.Tensor)
            assert not is_tensor or value.is_global == isinstance(runner, Spreading), name
            unset = "empty" in case.op.name
            seen[name] = (
                snapshot(value, strides=not gradients, values=not unset)
                if is_tensor
                else repr(value)
            )
        return seen, forced
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        return error, flow._C._force_signature(-1)


def disagreement(case, got, want):
    if isinstance(got, NotImplementedError) and "global tensor cannot be complex" in str(got):
        return None if case.op in NEED_COMPLEX or case.dtype in COMPLEX else repr(got)
    if isinstance(got, Exception) or isinstance(want, Exception):
        same = isinstance(got, Exception) and isinstance(want, Exception)
        return (
            None
            if same and error_type(got) is error_type(want)
            else f"{got!r}, expected {want!r}"[:300]
        )
    for name, expected in want.items():
        found = got.get(name)
        if not isinstance(expected, Snapshot):
            text = None if found == expected else f"{found}, expected {expected}"
        else:
            # Sums come in another order, which rounds differently.
            sums = case.op.accuracy not in ("exact", None) or "reduce" in case.sample.kwargs
            sums |= "gradient" in name or bool(case.form.in_place)
            sums |= case.op.name == "_sample_dirichlet"
            text = difference(found, expected, "summed" if sums else "exact")
        if text:
            return f"{name}: {text}"
    return None


def cases_of(op):
    for number, sample in enumerate(op.samples):
        if not FULL and sum(flow.Size(t.shape).numel() for t in sample.tensors) > MOST_ELEMENTS:
            continue
        dtypes, every = sample.dtypes or op.dtypes, forms(op, sample)
        dtype = "float64" if "float64" in dtypes else dtypes[0]
        plain = running.Case(op, sample, every[0], dtype)
        differentiable = op.grad and sample.differentiable and dtype in op.grad_dtypes
        differentiable &= any(t.grad and (t.dtype or dtype) in FLOATS for t in sample.tensors)
        yield plain, False
        if differentiable:
            yield plain, True
        if number == 0 or FULL:
            exact = [each for each in dtypes if each in ("int32", "bool")]
            yield from ((replace(plain, dtype=each), False) for each in exact)
            writing = [[f for f in every if f.in_place], [f for f in every if f.out == "resized"]]
            yield from ((replace(plain, form=some[0]), False) for some in writing if some)
            yield replace(plain, layout="transposed"), False
            if differentiable and sample.twice:
                yield replace(plain, second=True), True


def chosen(cases, count):
    """The first with gradients, which has the values too, and others from all over."""
    first = next((case for case in cases if case[1]), cases[0])
    return cases if FULL else [first, *cases[:: -max(1, len(cases) // count)][: count - 1]]


def check_row(name, mesh, count):
    warnings.simplefilter("ignore")
    placement, faults = cpu(mesh), []
    cases = chosen([case for op in OPS if op.name == name for case in cases_of(op)], count)
    for case, gradients in cases:
        want, _ = observe(running.Runner(flow), case, gradients)
        if isinstance(want, Exception) and case.form == forms(case.op, case.sample)[0]:
            faults.append(f"{case} fails on local tensors: {want!r}")
        # First the cheapest signatures for partial inputs, then each that is legal.
        turns = [None, 0]
        for turn in turns:
            flow._C._force_signature(-1 if turn is None else turn)
            got, legal = observe(Spreading(flow, placement=placement, turn=turn), case, gradients)
            turns.extend(range(len(turns) - 1, legal))
            if text := disagreement(case, got, want):
                faults.append(f"{case}, signature {turn}: {text}")
                break
    return len(cases), faults


@pytest.mark.parametrize("name", dict.fromkeys(op.name for op in OPS))
def test_row(name):
    runs = [(3, MESHES["line"], 3), (4, MESHES["square"], 1)]
    # A composite's parts have rows of their own, and it takes many collectives.
    if not FULL and all(op.composite for op in OPS if op.name == name):
        runs = [(3, MESHES["line"], 1)]
    for size, mesh, cases in runs:
        for count, faults in on_ranks(size, check_row, name, mesh, cases):
            assert count > 0
            assert not faults, "\n".join(faults[:8])
