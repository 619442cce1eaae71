"""``oneflow.func``, the ``_foreach`` functions, and the trees that they work on."""

import collections
import importlib

import pytest


def test_vmap(lib):
    x, y = lib.arange(6.0).view(2, 3), lib.arange(12.0).view(3, 4)
    assert lib.vmap(lib.dot)(x, x).tolist() == [5, 50]
    table = lib.vmap(lib.vmap(lib.dot, (None, 1)), (0, None), 1)(x, y)
    assert table.tolist() == (x @ y).T.tolist()
    found = lib.vmap(lambda d, k: {"sum": d["a"] * k + d["b"]}, ({"b": None, "a": 1}, None))(
        {"b": x[:, 0], "a": x}, 2
    )
    assert found["sum"].tolist() == [[0, 9], [2, 11], [4, 13]]
    same = lib.vmap(lambda row: row + lib.rand(3), randomness="same")(x * 0)
    assert same[0].tolist() == same[1].tolist()
    with pytest.raises(ValueError):
        lib.vmap(lib.add)(x, y)


def test_gradients_of_each_sample(lib):
    model, x = lib.nn.Linear(2, 1), lib.tensor([[1.0, 2.0], [3.0, 4.0]])
    weights, before = {"weight": lib.ones(1, 2), "bias": lib.zeros(1)}, model.weight

    def loss(weights, row):
        return lib.func.functional_call(model, weights, (row,)).square().sum()

    grads = lib.vmap(lib.func.grad(loss), (None, 0))(weights, x)
    assert grads["weight"].tolist() == [[[6, 12]], [[42, 56]]] and model.weight is before
    assert lib.func.grad(lib.func.grad(lambda x: x**3))(lib.tensor(2.0)) == 12
    assert lib.func.grad_and_value(lib.mul, (0, 1))(x[0, 1], x[1, 0]) == ((3, 2), 6)
    with pytest.raises(RuntimeError):
        lib.func.functional_call(model, {"weight": x[:1]}, x, strict=True)


def test_foreach(lib):
    xs, ys = [lib.ones(2), lib.full((1,), 4.0)], [lib.full((2,), 2.0), lib.ones(1)]
    lib._foreach_add_(xs, ys, alpha=2)
    lib._foreach_addcmul_(xs, ys, ys, [1, -1])
    lib._foreach_maximum_(xs, 6)
    assert [x.tolist() for x in lib._foreach_div(xs, [3, 2])] == [[3, 3], [3]]
    assert [x.item() for x in lib._foreach_norm(xs, ord=1)] == [18, 6]
    assert not hasattr(lib, "_foreach_nothing")
    with pytest.raises(RuntimeError):
        lib._foreach_mul(xs, ys[:1])


def test_trees(lib):
    trees = importlib.import_module(f"{lib.__name__}.utils._pytree")
    Pair = collections.namedtuple("Pair", "a b")
    tree = {"x": [1, (2.0, None)], "y": Pair(3, collections.OrderedDict(z=4))}
    leaves, spec = trees.tree_flatten(tree)
    assert leaves == [1, 2.0, None, 3, 4] and trees.tree_unflatten(leaves, spec) == tree
    assert trees.tree_map_only(int, str, tree)["y"] == Pair("3", {"z": "4"})
    assert trees.tree_map(max, [1, 5], [2, 3]) == [2, 5]
    with pytest.raises(ValueError):
        trees.tree_unflatten([1], spec)
