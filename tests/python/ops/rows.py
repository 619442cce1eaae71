"""The words that rows of the op table are written in."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
NUMBERS = FLOATS + INTEGERS
ALL = (*NUMBERS, "bool")
COMPLEX = ("complex64", "complex128")
INEXACT = FLOATS + COMPLEX

NAN, INF = math.nan, math.inf
SPECIALS = [NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, -3.5]
POSITIVE, UNIT, PROBABILITY = (0.3, 3.0), (-0.9, 0.9), (0.05, 0.95)
# Channels that divide by 16 let a 4-d tensor be packed.
IMAGES, BIG_IMAGES = (2, 16, 3, 5), (3, 32, 35, 33)


def packable(shape):
    return len(shape) == 4 and shape[1] % 16 == 0 and 0 not in shape


class T:
    """A random tensor of the case's dtype, or of `dtype` if that is given.

    `within` is a range, "nonzero", "distinct", or for matrices "definite" or "regular".
    `grad=False` keeps it out of gradients, and `layout` overrides the case's.
    """

    def __init__(self, *shape, within=(-2.0, 2.0), dtype=None, grad=True, layout=None):
        self.shape, self.within, self.dtype = shape, within, dtype
        self.grad, self.layout, self.values = grad, layout, None

    def __repr__(self):
        notes = [note for note in (self.dtype, self.layout) if note]
        if self.values is not None:
            text = str(self.values)
            notes.append(text if len(text) <= 40 else text[:37] + "...")
        return f"T({', '.join([*map(str, self.shape), *notes])})"


def V(values, dtype=None, grad=True):
    """A tensor with these values."""
    shape, inner = [], values
    while isinstance(inner, list):
        shape.append(len(inner))
        inner = inner[0] if inner else None
    spec = T(*shape, dtype=dtype, grad=grad)
    spec.values = values
    return spec


def Index(size, *shape, dtype="int64"):
    """Random indices below `size`."""
    return T(*shape, within=range(size), dtype=dtype)


def Ints(values):
    return V(values, "int64")


def Mask(*shape):
    return T(*shape, dtype="bool")


@dataclass(frozen=True)
class Lib:
    """An attribute of the framework under test, such as a dtype or a memory format."""

    name: str

    def __repr__(self):
        return self.name


CASE_DTYPE, CHANNELS_LAST = Lib("dtype"), Lib("channels_last")
# Passes the sample's first tensor again. A `T` that is named twice makes two tensors.
FIRST = Lib("first")


def leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


class S:
    """A sample: the arguments of one call."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs
        self.dtypes, self.differentiable, self.smooth, self.twice = None, True, True, True
        self.traceable = True
        self.tensors = [x for x in leaves([args, list(kwargs.values())]) if isinstance(x, T)]

    def only(self, *dtypes):
        self.dtypes = dtypes
        return self

    def rough(self):
        """Marks a gradient that finite differences cannot find, by design or by conditioning."""
        self.smooth = False
        return self

    def once(self):
        """Marks a sample for which PyTorch's second derivative is wrong."""
        self.twice = False
        return self

    def eager(self):
        """Marks a call whose result's shape, or Python result, depends on the data."""
        self.traceable = False
        return self

    def special(self):
        """Marks NaN, infinities or extremes: floating dtypes only, and no gradients."""
        self.dtypes, self.differentiable = self.dtypes or FLOATS, False
        return self

    def __repr__(self):
        return ", ".join([*map(repr, self.args), *(f"{k}={v!r}" for k, v in self.kwargs.items())])


@dataclass
class Op:
    """A row. Samples are valid, and `bad` ones raise, in the first of their dtypes.

    In another dtype or form, a call that PyTorch refuses must raise the same type of exception.
    """

    name: str
    samples: Sequence[S]
    bad: Sequence[S] = ()
    dtypes: Sequence[str] = ALL
    # A key of `compare.ACCURACIES`, or None where values are random or uninitialised.
    accuracy: str | None = "exact"
    # The Python operator and its augmented assignment.
    operators: Sequence[Callable] = ()
    # Replaces the schema's flags, where overloads differ in them.
    flags: str | None = None
    # False where the result's shape depends on the data.
    meta: bool = True
    # False where every sample is `eager()`: a graph must refuse it with a `TracingError`.
    traceable: bool = True
    # False where the result is unspecified or ill-conditioned on the repeats of an expanded input.
    ties: bool = True
    strides: bool = True
    grad: bool = True
    # The dtypes in which PyTorch's gradient is accurate.
    grad_dtypes: Sequence[str] = INEXACT
    # What PyTorch runs, where it has no such op.
    reference: Callable | None = None
    # Turns results that are defined only up to a sign, or an order, into ones that can be compared.
    then: Callable | None = None
    # Its parts have rows, so only a full run compiles it into a GPU's graphs, which is slow.
    composite: bool = False


def Composite(name, samples, bad=(), dtypes=ALL, accuracy="exact", **options):
    """A row for an op that is made of others, whose strides follow from theirs."""
    return Op(name, samples, bad, dtypes, accuracy, **{"strides": False, **options}, composite=True)
