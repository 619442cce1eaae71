"""Draws programs of views, writes, pointwise ops and reductions, as lines of Python."""

import functools
from dataclasses import dataclass, field

import numpy as np
from ops.inputs import make
from ops.rows import T

import oneflow as flow

ARGUMENTS = {
    "x": T(3, 4, 2, dtype="float32"),
    "y": T(4, 2, dtype="float64"),
    "n": T(4, within=(-1, 1), dtype="int64"),
    "g": T(4, 1, dtype="float32"),
    # Longer than a tile of the pointwise loops.
    "big": T(33, 4, 9, dtype="float32"),
}
CAPTURED = {
    "c": T(2, 4, 2, dtype="float32"),
    "s": T(dtype="float32"),
    "w": T(4, 2, dtype="float32"),
}
# What gradients are taken for: an argument and a captured tensor.
LEAVES = ("g", "w")

UNARY = "-{0} {0}.abs() {0}.relu() {0}.sigmoid() {0}.tanh() {0}.sin() {0}*2 {0}+1 {0}*1 {0}+0"
UNARY += " 1-{0} {0}/4 {0}.clamp(-1,1) {0}.clone() {0}>0.3 {0}.float() {0}.double() {0}.long()"
UNARY += " flow.zeros_like({0}) flow.full_like({0},3) flow.rand_like({0}) F.dropout({0},0.4)"
UNARY += " F.gelu({0}) {0}.flip(0) {0}.cumsum(-1) {0}.softmax(0) {0}.detach()"
HALVES = "{0}.half() {0}.bfloat16()"
BINARY = "{0}+{1} {0}-{1} {0}*{1} {0}/({1}.abs()+1) flow.maximum({0},{1}) {0}<{1} {0}@{1}"
BINARY += " flow.where({0}>0.1,{0},{1}) flow.addcmul({0},{0},{1}) flow.cat([{0},{1}])"
BINARY += " flow.stack([{0},{1}],-1) {0}.masked_fill({1}>0.2,-1)"
REDUCTIONS = "{0}.sum() {0}.mean() {0}.sum(0) {0}.mean(-1,True) {0}.amax(-1) {0}.max(0).values"
WRITES = "{0}.add_({1}) {0}.copy_({1}) {0}.mul_({1}) {0}.sub_({1},alpha=2) {0}[...]={1}"
WRITES += " {0}.copy_({1}) flow.add({1},{0},out={0}) flow.mul({1},2,out={0}) {0}[0]={1}"
WRITES += " {0}.masked_fill_({1}>0.2,2) {0}.data.add_({1}.detach())"
OWN_WRITES = "{0}.mul_(-2) {0}.zero_() {0}.fill_(3) {0}.relu_() {0}.tanh_() {0}.clamp_(min=0)"
OWN_WRITES += " {0}[-1]=1 {0}[[0]]=2 {0}.uniform_() {0}.add_(1)"
# The source overlaps the destination.
OWN_WRITES += " {0}[1:].add_({0}[:-1]) {0}[:-1]={0}[1:] {0}.mul_({0}[0]) {0}.add_({0})"
OWN_WRITES += " {0}.copy_({0}.transpose(0,-1)) {0}[...,0].sub_({0}[...,-1])"


def draw_tensors(specs, layout, seed):
    """The tensors by name, and the memory under them."""
    made = {
        name: make(flow, spec, layout=layout, seed=seed + i)
        for i, (name, spec) in enumerate(specs.items())
    }
    tensors = {name: tensor for name, (tensor, _) in made.items()}
    return tensors, {f"memory of {name}": base for name, (_, base) in made.items()}


def with_alias(captured):
    """Adds a second way into the memory of one."""
    return captured | {"d": captured["c"][:, 1:].transpose(0, 1)}


@functools.lru_cache(maxsize=256)
def compiled(line):
    return compile(line, line, "exec")


class Lines(flow.nn.Module):
    def forward(self, lines, scope):
        for line in lines:
            exec(compiled(line), scope)


@dataclass
class Program:
    layout: str
    backward: bool
    halves: bool
    lines: list = field(default_factory=list)
    results: list = field(default_factory=list)
    # Pairs of positions in `lines`, between which a graph checkpoints.
    segments: list = field(default_factory=list)

    def arguments(self, seed):
        return draw_tensors(ARGUMENTS, self.layout, seed)

    def captured(self):
        tensors, memory = draw_tensors(CAPTURED, self.layout, 100)
        return with_alias(tensors), memory

    def execute(self, tensors, checkpointed=None):
        scope, done, plain = {"flow": flow, "F": flow.nn.functional, **tensors}, 0, Lines()
        for name in LEAVES:
            scope[name].requires_grad_(self.backward)
        for start, stop in self.segments if checkpointed else ():
            plain(self.lines[done:start], scope)
            checkpointed(self.lines[start:stop], scope)
            done = stop
        plain(self.lines[done:], scope)
        return {name: value for name, value in scope.items() if isinstance(value, flow.Tensor)}

    def outputs(self, scope, names):
        found = {name: scope[name] for name in names}
        tracked = [value for value in found.values() if value.requires_grad]
        if tracked:
            loss = sum((value * ramp(value.shape)).sum() for value in tracked)
            grads = flow.autograd.grad(loss, [scope[name] for name in LEAVES], allow_unused=True)
            found |= {f"gradient of {name}": g for name, g in zip(LEAVES, grads, strict=True)}
        return found

    def __str__(self):
        lines = [
            line + "  # checkpointed" * any(start <= i < stop for start, stop in self.segments)
            for i, line in enumerate(self.lines)
        ]
        heading = f"# {self.layout}, backward={self.backward}"
        return "\n".join([heading, *lines, f"return {', '.join(self.results)}"])


def ramp(shape):
    return flow.linspace(0.5, 1.5, shape.numel()).view(shape)


def draw_view(rng, name, shape):
    choices = [f"unsqueeze({rng.randint(0, len(shape))})", "squeeze()", f"expand({(2, *shape)})"]
    choices += ["reshape(-1)", f"reshape({shape[::-1]})", "contiguous()"]
    if shape:
        dim = rng.randrange(len(shape))
        size, start = shape[dim], rng.randrange(shape[dim])
        choices += [
            f"select({dim}, {start})",
            f"narrow({dim}, {start}, {rng.randint(1, size - start)})",
            f"chunk(2, {dim})[{rng.choice([0, -1])}]",
            f"unbind({dim})[{start}]",
            f"permute({rng.sample(range(len(shape)), len(shape))})",
            f"unfold({dim}, {min(size, 2)}, {rng.choice([1, 2])})",
            "transpose(0, -1)",
            "diagonal(0, 0, -1)",
        ]
    return f"{name}[..., ::2]" if rng.random() < 0.08 else f"{name}.{rng.choice(choices)}"


def draw_line(rng, program, scope):
    names, fresh = list(scope), f"v{len(program.lines)}"
    tracked = [name for name in names if scope[name].requires_grad]
    # Recent values make chains, which fuse.
    pools = [names[-1:], names[-3:], names, *[tracked, tracked[-2:]] * program.backward]
    name = rng.choice(rng.choice(pools))
    shape, kind = tuple(scope[name].shape), rng.random()
    fitting = [other for other in names if broadcasts(scope[other].shape, shape)]
    others = rng.choice([fitting, fitting, [x for x in fitting if x in tracked], names])
    other = rng.choice(others or fitting)
    if kind < 0.25:
        return f"{fresh} = {draw_view(rng, name, shape)}"
    if kind < 0.65:
        unary = f"{UNARY} {f' {HALVES}' * 3 * program.halves}"
        forms = rng.choices([unary, BINARY, REDUCTIONS], [4, 4, 1])[0]
        operands = rng.sample([name, other], 2) if forms is BINARY else [name]
        return f"{fresh} = {rng.choice(forms.split()).format(*operands)}"
    return rng.choice(rng.choice([WRITES, OWN_WRITES]).split()).format(name, other)


def broadcasts(shape, to):
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(size in (1, wanted) for size, wanted in pairs)


def rehearse(program):
    """The program's tensors, or None if eager refuses it or they grow too large."""
    try:
        scope = program.execute(program.arguments(0)[0] | program.captured()[0])
        program.outputs(scope, scope)
    except (RuntimeError, IndexError, TypeError, ValueError):
        return None
    tame = all(
        0 < x.numel() < 10_000 and x.dim() < 6 and np.abs(x.numpy()).max() < 200
        for x in scope.values()
    )
    return scope if tame else None


def draw_program(rng):
    layout = rng.choice(["contiguous", "contiguous", "transposed", "sliced", "offset"])
    program = Program(layout, backward=rng.random() < 0.5, halves=rng.random() < 0.15)
    scope, length = rehearse(program), rng.randint(3, 20)
    while len(program.lines) < length:
        program.lines.append(draw_line(rng, program, scope))
        longer = rehearse(program)
        # `out=` may resize its tensor, which a graph cannot do to one from outside.
        if longer and all(longer[name].shape == x.shape for name, x in scope.items()):
            scope = longer
        else:
            program.lines.pop()
    names = list(scope)
    # The rest are left for the compiler to drop, fuse away or overwrite.
    tracked = [name for name in names if scope[name].requires_grad]
    program.results = sorted({names[-1], *tracked[-1:], *rng.sample(names, rng.randint(0, 3))})
    if program.backward and rng.random() < 0.6:
        cuts = sorted(rng.choices(range(length + 1), k=rng.choice([2, 4])))
        program.segments = list(zip(cuts[::2], cuts[1::2], strict=True))
    return program
