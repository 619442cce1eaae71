"""The ways to call one op: function, method, alias, operator, in-place and `out=`."""

import functools
from dataclasses import dataclass, replace

from ops.rows import T, leaves
from ops.schemas import SCHEMAS


def through_contiguous_out(function):
    """Some of PyTorch's kernels, such as `tril`, corrupt the heap when `out` is strided."""

    def call(*args, out, **kwargs):
        outs = leaves(out)
        dense = tuple(tensor.contiguous() for tensor in outs)
        returned = function(*args, out=dense if len(outs) > 1 else dense[0], **kwargs)
        filled = [tensor.copy_(source) for tensor, source in zip(outs, dense, strict=True)]
        return type(returned)(filled) if len(outs) > 1 else out

    return call


@dataclass(frozen=True)
class Form:
    # "function", "raw", "method" or "operator".
    kind: str
    name: str
    in_place: bool = False
    # "resized" for an empty `out`, or the layout of one that has the right shape.
    out: str | None = None

    def __str__(self):
        prefix = {"function": "flow.", "raw": "_C.", "method": "Tensor.", "operator": "operator."}
        return prefix[self.kind] + self.name + (f"[out {self.out}]" if self.out else "")

    def bind(self, lib, op):
        if self.kind == "operator":
            return op.operators[self.in_place]
        is_torch = lib.__name__ == "torch"
        if is_torch and op.reference:
            return op.reference
        if is_torch and self.out not in (None, "resized"):
            return through_contiguous_out(replace(self, out=None).bind(lib, op))
        package, _, member = self.name.partition("_")
        if self.kind == "raw" and package in ("fft", "linalg", "special"):
            return getattr(getattr(lib, package), member)
        if self.kind != "raw":
            return getattr(lib.Tensor if self.kind == "method" else lib, self.name)
        if not is_torch:
            return getattr(lib._C, self.name)
        function = getattr(lib.nn.functional, op.name)
        return functools.partial(function, inplace=True) if self.in_place else function


def forms(op, sample):
    """The forms that suit the sample, the plainest first."""
    schema = SCHEMAS[op.name]
    flags = set(op.flags.split()) if op.flags else schema.flags
    on_tensor = bool(sample.args) and isinstance(sample.args[0], T)
    kinds = [kind for kind in ("function", "raw", "method") if kind in flags]
    found = []
    for name in (op.name, *schema.aliases):
        usable = [kind for kind in kinds if kind != "method" or on_tensor]
        found += [Form(kind, name, name.endswith("_")) for kind in usable]
        if on_tensor and flags & {"inplace", "rebind"}:
            found.append(Form(kinds[-1], name + "_", True))
    if "out" in flags:
        found += [Form(kinds[0], op.name, out=out) for out in ("resized", "transposed", "sliced")]
    if not sample.kwargs:
        for in_place, function in enumerate(op.operators[: 1 + on_tensor]):
            found.append(Form("operator", function.__name__, bool(in_place)))
    return found
