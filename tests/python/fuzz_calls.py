"""Calls public functions with odd arguments. Any exception will do, but no crash and no hang.

    python fuzz_calls.py FIRST_SEED END_SEED [NAME...]

A row of the op table gives valid calls to spoil, which reach deep. Other calls are drawn blind.
"""

import contextlib
import functools
import mmap
import os
import random
import resource
import signal
import sys
import warnings
from pathlib import Path

from ops import running
from ops.forms import forms
from ops.rows import S, leaves
from ops.table import OPS

import oneflow as flow

# Of CPU time, for one call.
SECONDS = 5
# More than this fails at once, where filling it would take long.
SPARE_BYTES = 1 << 29
INTEGERS = "0 1 2 3 -1 -2 -7 64 65 2**31-1 2**31 2**40 2**62 2**63-1 -2**31 -2**63 2**64".split()
NUMBERS = [*INTEGERS, *"0.0 0.5 -0.5 1e-320 1e30 1e308 nan inf -inf True 1j".split()]
SHAPES = "() (0,) (1,) (3,) (2,3) (3,3) (0,3) (3,0) (2,0,3) (1,1,1) (1,2,4,4) (2,16,3,3)".split()
SHAPES += "(0,2,4,4) (1,0,4,4) (1,2,0,4) (1,1,2,2,2) (0,2**40) (2**40,0) (1,)*64".split()
DTYPES = "float32 float32 float32 int64 int64 bool uint8 int32 float16 float64 complex64".split()
OTHERS = "None '' 'mean' 'cpu' 'meta' b'x' ... {} [] [[]] [None] object() slice(None) len".split()
OTHERS += [f"flow.{name}" for name in ("int8", "bfloat16", "bool", "complex128", "channels_last")]

NAMESPACES = "flow flow.Tensor flow._C flow.nn.functional flow.nn.init flow.linalg flow.fft".split()
NAMESPACES += ["flow.special", "flow.autograd", "flow.nn.utils.rnn"]
# They take the names of files.
LEFT_OUT = {"flow.save", "flow.load"}


def odd_tensor(pick):
    dtype = pick.choice(DTYPES)
    value = pick.choice(["1", "0"] + {"float32": ["nan", "inf", "-1e30"]}.get(dtype, []))
    if dtype == "int64":
        value = pick.choice([value, "-1", "99", "2**40", "2**63-1", "-2**63"])
    ending = pick.choice(["", "", "", ".to('meta')", ".transpose(0,-1)", ".requires_grad_()"])
    return f"flow.full({pick.choice(SHAPES)},{value},dtype=flow.{dtype}){ending}"


def odd(pick, like=None):
    """The source of an odd argument, mostly of the same kind as `like`."""
    kind = type(like).__name__ if like is not None and pick.random() < 0.85 else None
    kind = kind or pick.choice(["T", "T", "T", "int", "int", "float", "list", "other", "tensors"])
    if kind == "tensors" or (kind in ("list", "tuple") and S(like).tensors):
        return f"[{','.join(odd_tensor(pick) for _ in range(pick.randrange(4)))}]"
    if kind in ("list", "tuple"):
        length = len(like) if like and pick.random() < 0.7 else pick.randrange(5)
        return f"[{','.join(pick.choices(INTEGERS, k=length))}]"
    if kind == "T":
        return odd_tensor(pick)
    return pick.choice({"int": INTEGERS, "float": NUMBERS, "bool": NUMBERS}.get(kind, OTHERS))


def value_of(source):
    return eval(source, {"flow": flow, "nan": float("nan"), "inf": float("inf")})


def differentiate(result):
    for each in leaves(result):
        if isinstance(each, flow.Tensor) and each.requires_grad and each.numel() < 1 << 20:
            each.backward(flow.ones_like(each), retain_graph=True)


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


def blind_call(name, pick, announce):
    arguments = [odd(pick) for _ in range(pick.choice([0, 1, 1, 2, 2, 3, 4]))]
    if name.startswith("flow.Tensor.") or pick.random() < 0.7:
        arguments.insert(0, odd_tensor(pick))
    source = f"{name}({', '.join(arguments)})"
    announce(source)
    return value_of(source)


def targets():
    """For each name, the ways to call it."""
    found = {}
    for op in OPS:
        found.setdefault(op.name, []).append(functools.partial(spoiled_call, op))
    for prefix in NAMESPACES:
        namespace = value_of(prefix)
        for member in dir(namespace):
            name = f"{prefix}.{member}"
            if not member.startswith("_") and name not in LEFT_OUT:
                if callable(getattr(namespace, member)):
                    found[name] = [functools.partial(blind_call, name)]
    return found


def run_calls(name, ways, seeds, board):
    def announce(text):
        board.seek(0)
        board.write(f"{seed} {text}"[: len(board) - 1].encode() + b"\n")

    used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for seed in seeds:
        pick = random.Random(f"{name} {seed}")
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        with contextlib.suppress(Exception):
            differentiate(pick.choice(ways)(pick, announce))


def fault_of(name, ways, seeds):
    """Each function gets a process of its own, which leaves its latest call on a shared board."""
    board = mmap.mmap(-1, 2048)
    if (child := os.fork()) == 0:
        status = 1
        try:
            run_calls(name, ways, seeds, board)
            status = 0
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == 0:
        return None
    ending = "hangs" if status == -signal.SIGPROF else f"ends with {status}"
    return f"{name} {ending} at seed {board.readline().decode().strip()}"


def main(first, end, *names):
    warnings.simplefilter("ignore")
    flow.set_num_threads(1)
    everything = targets()
    for name in names or everything:
        if fault := fault_of(name, everything[name], range(int(first), int(end))):
            print(fault, flush=True)
    print(f"called {len(names or everything)} functions")


if __name__ == "__main__":
    main(*sys.argv[1:])
