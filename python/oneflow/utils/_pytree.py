"""Trees of containers: taking them apart into leaves, and putting them together again."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

Context: TypeAlias = Any
PyTree: TypeAlias = Any
IsLeaf = Callable[[Any], bool] | None


class NodeDef(NamedTuple):
    type: Any
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Context]]
    unflatten_fn: Callable[[list[Any], Context], Any]
    flatten_with_keys_fn: Any = None


class SequenceKey(NamedTuple):
    idx: int


class MappingKey(NamedTuple):
    key: Any


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(
    cls: Any, flatten_fn: Any, unflatten_fn: Any, *, flatten_with_keys_fn: Any = None, **naming: Any
) -> None:
    """``flatten_fn(node)`` gives children and a context, from which ``unflatten_fn`` makes a node.

    Other keywords, which say how to serialise the context, have no effect.
    """
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as a node")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


_register_pytree_node = register_pytree_node


def _dict_flatten(node: Any) -> tuple[list[Any], Context]:
    return list(node.values()), list(node)


def _dict_flatten_with_keys(node: Any) -> tuple[list[Any], Context]:
    return [(MappingKey(key), value) for key, value in node.items()], list(node)


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


for _kind in (tuple, list, collections.deque):
    register_pytree_node(_kind, lambda node: (node, type(node)), lambda values, cls: cls(values))
register_pytree_node(dict, _dict_flatten, _dict_unflatten)
register_pytree_node(
    collections.OrderedDict,
    _dict_flatten,
    lambda values, keys: collections.OrderedDict(_dict_unflatten(values, keys)),
)
register_pytree_node(
    collections.defaultdict,
    lambda node: (node.values(), (node.default_factory, list(node))),
    lambda values, both: collections.defaultdict(both[0], _dict_unflatten(values, both[1])),
)
register_pytree_node(
    collections.namedtuple,
    lambda node: (node, type(node)),
    lambda values, cls: cls._make(values) if hasattr(cls, "_make") else cls(values),
)


class TreeSpec(NamedTuple):
    """The shape of a tree. That of a leaf has no ``type``."""

    type: Any
    context: Context
    children_specs: list[Any]

    @property
    def num_leaves(self) -> int:
        return 1 if self.is_leaf() else sum(child.num_leaves for child in self.children_specs)

    def is_leaf(self) -> bool:
        return self.type is None


def _kind_of(tree: Any) -> Any:
    named = isinstance(tree, tuple) and (hasattr(tree, "_fields") or hasattr(tree, "n_fields"))
    return collections.namedtuple if named and type(tree) not in SUPPORTED_NODES else type(tree)


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    leaves = []

    def visit(node: Any) -> TreeSpec:
        definition = SUPPORTED_NODES.get(_kind_of(node))
        if definition is None or (is_leaf is not None and is_leaf(node)):
            leaves.append(node)
            return TreeSpec(None, None, [])
        children, context = definition.flatten_fn(node)
        return TreeSpec(definition.type, context, [visit(child) for child in children])

    return leaves, visit(tree)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    pending = collections.deque(leaves)
    if len(pending) != treespec.num_leaves:
        raise ValueError(f"the tree has {treespec.num_leaves} leaves, got {len(pending)}")

    def build(spec: TreeSpec) -> Any:
        if spec.is_leaf():
            return pending.popleft()
        children = [build(child) for child in spec.children_specs]
        return SUPPORTED_NODES[spec.type].unflatten_fn(children, spec.context)

    return build(treespec)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> Any:
    """A tree of ``func`` of the leaves that lie in the same place in each tree."""
    (leaves, spec), *others = (tree_flatten(each, is_leaf) for each in (tree, *rests))
    if any(other != spec for _, other in others):
        raise ValueError("tree_map: the trees differ in structure")
    return tree_unflatten(map(func, leaves, *(each for each, _ in others)), spec)


def tree_map_only(
    kinds: Any, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None
) -> Any:
    """``kinds`` is what ``isinstance`` takes, or a test. Other leaves stay."""

    def convert(leaf: Any) -> Any:
        tests = callable(kinds) and not isinstance(kinds, type)
        return func(leaf) if (kinds(leaf) if tests else isinstance(leaf, kinds)) else leaf

    return tree_map(convert, tree, is_leaf=is_leaf)
