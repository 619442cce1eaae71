"""Spoils the valid calls of the op table, which reach deep. Any exception will do."""

import contextlib
import functools

from ops import running
from ops.forms import forms
from ops.rows import S
from ops.table import OPS

import oneflow as flow
from fuzzing.oddities import differentiate, odd, odd_tensor, value_of


def spoiled_call(op, pick, announce):
    sample = pick.choice(op.samples)
    form = pick.choice(forms(op, sample))
    dtype = pick.choice([(sample.dtypes or op.dtypes)[0], pick.choice(op.dtypes)])
    given = dict(enumerate(sample.args)) | sample.kwargs
    changes = {key: odd(pick, given[key]) for key in pick.sample(list(given), min(len(given), 2))}
    if pick.random() < 0.6:
        changes = dict(list(changes.items())[:1])
    if pick.random() < 0.2:
        changes[len(sample.args)] = odd(pick)
    announce(f"{form}({sample}) in {dtype}, with {changes}")
    given |= {key: value_of(source) for key, source in changes.items()}
    args = [value for key, value in given.items() if isinstance(key, int)]
    spoiled = S(*args, **{key: value for key, value in given.items() if isinstance(key, str)})
    runner, case = running.Runner(flow), running.Case(op, spoiled, form, dtype)
    tensors, _ = running.build_inputs(runner, case)
    if form.out:
        overlapping = tensors and pick.random() < 0.7
        out = tensors[0].flatten()[1:] if overlapping else value_of(odd_tensor(pick))
        return running.invoke(runner, case, tensors, out=pick.choice([out, *tensors]))
    if not form.in_place:
        tensors = [x.requires_grad_(x.is_floating_point()) for x in tensors]
    return running.invoke(runner, case, tensors)


def attempt(op, pick, announce):
    with contextlib.suppress(Exception):
        differentiate(spoiled_call(op, pick, announce))


def targets():
    found = {}
    for op in OPS:
        found.setdefault(op.name, []).append(functools.partial(attempt, op))
    return found
