from collections import namedtuple

import numpy as np
import pytest
import torch

import oneflow as flow
from oneflow.utils import data

Pair = namedtuple("Pair", "x y")


def describe(value):
    if isinstance(value, (flow.Tensor, torch.Tensor)):
        return str(value.dtype).split(".")[1], value.tolist()
    if isinstance(value, dict):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value), [describe(item) for item in value]
    return value


def datasets(lib):
    class Stream(lib.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(5))

        def __len__(self):
            return 5

    rows = lib.utils.data.TensorDataset(lib.arange(14.0).view(7, 2), lib.arange(7))
    subset = lib.utils.data.Subset(rows, [5, -1, 0, 2])
    nested = [
        {"a": np.full(2, i, np.int32), "b": Pair(i / 2, str(i)), "c": (True, np.float32(i))}
        for i in range(4)
    ]
    grid = np.arange(14, dtype=np.int16).reshape(2, 7).T
    stack = lib.utils.data.StackDataset
    in_memory = [grid, lib.ones(3, 2), stack(rows, grid), stack(a=subset, b=lib.ones(4, 1))]
    in_memory += [lib.utils.data.Subset(rows, lib.tensor([3, 1, 2])), stack(subset, nested)]
    in_memory += [lib.utils.data.Subset(rows, each) for each in (np.arange(3), [[0, 1], [2, 3]])]
    return [*in_memory, rows, subset, rows + subset, nested, Stream(), Stream() + Stream()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 3},
        {"batch_size": 3, "drop_last": True},
        {"batch_size": None},
        {"batch_size": 2, "collate_fn": len},
    ],
    ids=str,
)
def test_batches_match(options):
    def load(lib):
        loaders = [lib.utils.data.DataLoader(dataset, **options) for dataset in datasets(lib)]
        return [(len(loader), describe(list(loader))) for loader in loaders]

    assert load(flow) == load(torch)


def test_an_overridden_getitem_is_used():
    class Negated(data.TensorDataset):
        def __getitem__(self, index):
            return -super().__getitem__(index)[0]

    assert next(iter(data.DataLoader(Negated(flow.arange(3)), 3))).tolist() == [0, -1, -2]


def test_shuffling_follows_the_generator():
    def epochs():
        generator = flow.Generator().manual_seed(1)
        loader = data.DataLoader(range(50), 50, shuffle=True, generator=generator)
        return [batch.tolist() for _ in range(2) for batch in loader]

    first, second = epochs()
    assert first != second and sorted(first) == sorted(second) == list(range(50))
    assert epochs() == [first, second]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [2, 9, 10])
def test_a_table_is_shuffled_and_resumed_as_any_dataset_is(size, drop_last):
    def epoch(dataset):
        flow.manual_seed(0)
        loader = data.DataLoader(dataset, 3, shuffle=True, drop_last=drop_last)
        first = next(iter(loader), flow.zeros(0))
        loader.load_state_dict(loader.state_dict())
        rest = list(loader) if len(first) else []
        return [batch.tolist() for batch in (first, *rest)]

    assert epoch(flow.arange(size)) == epoch(range(size))


def test_samplers():
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    drawn = list(data.RandomSampler(range(3), replacement=True, num_samples=5000))
    assert len(drawn) == 5000 and set(drawn) == {0, 1, 2}
    assert sorted(data.SubsetRandomSampler([9, 4])) == [4, 9]
    assert list(data.WeightedRandomSampler([0, 1, 0], 3)) == [1, 1, 1]


@pytest.mark.parametrize("lengths", [[3, 8], [0.3, 0.3, 0.4]])
def test_random_split(lengths):
    parts = data.random_split(range(11), lengths)
    expected = torch.utils.data.random_split(range(11), lengths)
    assert list(map(len, parts)) == list(map(len, expected))
    assert sorted(item for part in parts for item in part) == list(range(11))


def test_a_lone_process_gets_the_whole_dataset():
    assert list(data.DistributedSampler(range(3), shuffle=False)) == [0, 1, 2]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("size", "ranks"), [(10, 3), (9, 3), (2, 5), (0, 2)])
def test_distributed_sampler(size, ranks, drop_last):
    def shares(lib, shuffle, epoch=0):
        make = lib.utils.data.DistributedSampler
        samplers = [make(range(size), ranks, r, shuffle, 7, drop_last) for r in range(ranks)]
        for sampler in samplers:
            sampler.set_epoch(epoch)
        return [(len(sampler), list(sampler)) for sampler in samplers]

    assert shares(flow, False) == shares(torch, False)
    plain, shuffled = ([i for _, share in shares(flow, s) for i in share] for s in (False, True))
    assert len(set(shuffled)) == len(set(plain)) and len(shuffled) == len(plain)
    assert shares(flow, True) == shares(flow, True)
    assert size < 9 or shares(flow, True) != shares(flow, True, epoch=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda d, lib: d.DataLoader([1], batch_size=0),
        lambda d, lib: d.DataLoader([1], shuffle=True, sampler=[0]),
        lambda d, lib: d.DataLoader([1], batch_size=2, batch_sampler=[[0]]),
        lambda d, lib: d.DataLoader([], shuffle=True),
        lambda d, lib: d.DataLoader(datasets(lib)[-1], shuffle=True),
        lambda d, lib: list(d.DataLoader(datasets(lib)[0], sampler=[7])),
        lambda d, lib: setattr(d.DataLoader([1]), "batch_size", 2),
        lambda d, lib: d.TensorDataset(lib.ones(2), lib.ones(3)),
        lambda d, lib: d.default_collate([[1], [1, 2]]),
        lambda d, lib: d.default_collate([None]),
        lambda d, lib: d.StackDataset([1], [1, 2]),
        lambda d, lib: d.StackDataset([1], b=[1]),
        lambda d, lib: d.DistributedSampler([1], 2, 2),
        lambda d, lib: d.DataLoader([1], prefetch_factor=2),
        lambda d, lib: d.DataLoader([1], num_workers=1, prefetch_factor=-1),
        lambda d, lib: d.DataLoader([1], multiprocessing_context="fork"),
        lambda d, lib: d.DataLoader([1], num_workers=1, multiprocessing_context="thread"),
        lambda d, lib: d.DataLoader([1], num_workers=1, multiprocessing_context=3),
        lambda d, lib: d.random_split(range(3), [1, 1]),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(Exception) as expected:
        call(torch.utils.data, torch)
    with pytest.raises(expected.type):
        call(data, flow)
