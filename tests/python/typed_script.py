"""mypy checks this, and nothing runs it. Each `ignore` marks a wrong call that it must report."""

from typing_extensions import assert_type

import oneflow as flow
from oneflow import Tensor, nn
from oneflow.nn import functional as F
from oneflow.utils.data import DataLoader, TensorDataset

x = flow.randn(4, 3)
assert_type((x @ x.T + 1).sum(dim=0), Tensor)
assert_type(x.max(1).indices, Tensor)
assert_type(x.shape[0], int)
assert_type(F.relu(x), Tensor)
assert_type(flow.linalg.norm(x), Tensor)
assert_type(DataLoader(TensorDataset(x)), DataLoader[tuple[Tensor, ...]])
assert_type(DataLoader([1, 2]), DataLoader[int])

flow.cat([x, "x"])  # type: ignore[list-item]
x.sum(dims=0)  # type: ignore[call-arg]
x.no_such_method()  # type: ignore[attr-defined]
flow.no_such_op(x)  # type: ignore[attr-defined]
nn.Linear("3", 2)  # type: ignore[arg-type]
F.cross_entropy(x)  # type: ignore[call-arg]
flow.optim.SGD([x], lr="0.1")  # type: ignore[arg-type]
DataLoader(TensorDataset(x), batch_size=2.5)  # type: ignore[arg-type]
