import numpy as np
import pytest

import oneflow as flow


class Base(flow.Tensor):
    pass


class Derived(Base):
    pass


class Unrelated(flow.Tensor):
    pass


def test_results_take_the_most_derived_class():
    base, derived = flow.ones(2).as_subclass(Base), flow.ones(2).as_subclass(Derived)
    assert type(base + 1) is type(flow.ones(2) * base) is Base
    assert type(base + derived) is type(flow.cat([base, derived])) is Derived
    assert [type(item) for item in base] == [Base, Base]
    assert type(base.shape) is flow.Size
    assert base.add_(1) is base
    with pytest.raises(TypeError):
        flow.add(base, flow.ones(2).as_subclass(Unrelated))


def test_gradients_pass_through_a_subclass():
    x = flow.ones(2, requires_grad=True)
    (x.as_subclass(Base) * 3).sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_an_override_sees_the_call():
    calls = []

    class Logged(flow.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            calls.append((func, types, kwargs))
            return super().__torch_function__(func, types, args, kwargs)

    x = flow.ones(2).as_subclass(Logged)
    assert type(flow.add(x, x, alpha=2)) is Logged
    assert calls == [(flow.add, (Logged,), {"alpha": 2})]


def test_parameters_give_plain_results():
    data = flow.ones(2)
    param = flow.nn.Parameter(data)
    assert type(param * 2) is flow.Tensor
    assert param.data_ptr() == data.data_ptr() and not data.requires_grad
    kept = flow.nn.Parameter(data.as_subclass(Base))
    assert type(kept) is Base and isinstance(kept, flow.nn.Parameter)
    assert not isinstance(data, flow.nn.Parameter)


def test_python_protocols():
    x = flow.arange(3)
    assert [item.item() for item in x] == [0, 1, 2]
    assert reversed(x).tolist() == [2, 1, 0]
    assert 2 in x and 5 not in x
    with pytest.raises(TypeError):
        iter(x[0])
    np.asarray(x)[0] = 7
    np.array(x)[1] = 8
    assert x.tolist() == [7, 1, 2]
    assert np.asarray(x, dtype=np.float32).dtype == np.float32
