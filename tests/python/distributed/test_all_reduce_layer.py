import pytest
from ranks import on_ranks

import oneflow as flow


def check_sum():
    rank = flow.env.get_rank()
    x = flow.tensor([rank + 1.0], requires_grad=True)
    y = flow.nn.AllReduce('device_tag: "cpu", device_name: "0:0-1"')(x)
    (y * (rank + 2)).sum().backward()
    assert (x.item(), y.item(), x.grad.item()) == (rank + 1, 3, 5)
    with pytest.raises(ValueError, match="each of 2 ranks"):
        flow.nn.AllReduce('device_tag: "cpu", device_name: "0:0"')


def test_it_sums_values_and_gradients():
    on_ranks(2, check_sum)
