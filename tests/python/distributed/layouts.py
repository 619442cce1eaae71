"""What the tests of global tensors share. All of it runs on a rank."""

import contextlib
import itertools

import numpy as np

import oneflow as flow
from oneflow.sbp import broadcast, partial_sum, split

B, P, S0, S1, S2 = broadcast, partial_sum, split(0), split(1), split(2)


def cpu(ranks=None):
    return flow.placement.all("cpu") if ranks is None else flow.placement("cpu", ranks)


def sbps_for(placement, dims):
    each = [*map(split, range(dims)), B, P]
    return list(itertools.product(each, repeat=placement.ranks.ndim))


def coordinates(placement):
    """This rank's, or None."""
    found = np.argwhere(placement.ranks == flow.env.get_rank())
    return found[0].tolist() if len(found) else None


def term(value, index, count):
    """One of ``count`` terms that add up to ``value`` exactly, and of which none is the sum."""
    if count == 1:
        return value
    if value.dtype == flow.bool:
        return value & (flow.arange(value.numel()).view(value.shape) % count == index)
    if value.is_floating_point():
        return value * 0.5 ** min(index + 1, count - 1)
    return flow.ones_like(value) if index else value - (count - 1)


def piece(value, placement, sbp):
    """This rank's, worked out without global tensors; None outside the placement."""
    own = coordinates(placement)
    for each, index, count in zip(sbp, own or (), placement.ranks.shape, strict=bool(own)):
        if each == P:
            value = term(value, index, count)
        elif each != B:
            dim = [split(d) for d in range(value.dim())].index(each)
            lengths = [len(part) for part in np.array_split(range(value.size(dim)), count)]
            value = value.split(lengths, dim)[index]
    return value if own else None


def spread(value, placement, sbp):
    """A global copy of ``value``, whose partial sums have more than one term."""
    sbp = sbp if isinstance(sbp, tuple) else (sbp,)
    whole = flow.tensor(value.detach(), placement=placement, sbp=sbp)
    if P in sbp and coordinates(placement):
        whole.to_local().copy_(piece(value.detach(), placement, sbp))
    return whole


def assert_equal(found, expected, **tolerance):
    assert found.is_global and found.shape == expected.shape and found.dtype == expected.dtype
    np.testing.assert_allclose(found.numpy(), expected.numpy(), **({"rtol": 0} | tolerance))


class Moved:
    calls = bytes = 0


@contextlib.contextmanager
def traffic():
    """What this rank sends meanwhile."""
    moved, before = Moved(), flow._C._traffic()
    yield moved
    moved.calls, moved.bytes = (
        now - then for now, then in zip(flow._C._traffic(), before, strict=True)
    )
