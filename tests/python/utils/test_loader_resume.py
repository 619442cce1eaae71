import io
import itertools
import random

import loader_cases as cases
import numpy as np
import pytest
import torch

import oneflow as flow
from oneflow.utils import data


class ShuffledBy:
    """A user's sampler, which draws as it goes."""

    def __init__(self, generator):
        self.generator = generator

    def __iter__(self):
        return (int(self.generator.random() * 14) for _ in range(14))


class ShuffledByModule:
    def __iter__(self):
        return iter(np.random.permutation(14).tolist())


ORDERS = {
    "shuffle": lambda: {"shuffle": True},
    "generator": lambda: {"shuffle": True, "generator": flow.Generator().manual_seed(3)},
    "replacement": lambda: {"sampler": data.RandomSampler(range(14), replacement=True)},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler([1] * 14, 14)},
    "distributed": lambda: {"sampler": data.DistributedSampler(range(14), 1, 0)},
    "python": lambda: {"sampler": ShuffledBy(random.Random(1))},
    "numpy": lambda: {"sampler": ShuffledBy(np.random.default_rng(1))},
    "numpy's global": lambda: {"sampler": ShuffledByModule()},
}


def through_a_file(state):
    flow.save(state, buffer := io.BytesIO())
    torch.load(io.BytesIO(buffer.getvalue()))
    return flow.load(io.BytesIO(buffer.getvalue()))


def seed_all(seed):
    flow.manual_seed(seed), random.seed(seed), np.random.seed(seed)


def check_resuming(make, stops):
    """A training loop, which draws numbers of its own, is resumed from each of ``stops``."""

    def train(loader, first_epoch):
        def checkpoint(epoch):
            generators = flow.get_rng_state(), random.getstate(), np.random.get_state()
            return epoch, through_a_file(loader.state_dict()), generators

        for epoch in range(first_epoch, 3):
            yield None, checkpoint(epoch)
            for batch in loader:
                step = [column.tolist() for column in batch], flow.rand(()).item()
                yield step, checkpoint(epoch)

    seed_all(0)
    run = list(train(make(), 0))
    for stop in stops:
        seed_all(99)
        epoch, state, (ours, python, numpy) = run[stop][1]
        loader = make()
        loader.load_state_dict(state)
        flow.set_rng_state(ours), random.setstate(python), np.random.set_state(numpy)
        steps = [step for step, _ in train(loader, epoch) if step]
        assert steps == [step for step, _ in run[stop + 1 :] if step]


@pytest.mark.parametrize("order", ORDERS)
def test_one_process(order):
    dataset = cases.Calls(cases.draws, 14)
    check_resuming(lambda: data.DataLoader(dataset, 3, **ORDERS[order]()), [0, 1, 5, 6, 8])


@pytest.mark.parametrize(("order", "persistent"), [("shuffle", False), ("numpy", True)])
def test_workers_resume_their_random_draws_too(order, persistent):
    def make():
        options = {"num_workers": 2, "persistent_workers": persistent, **ORDERS[order]()}
        return data.DataLoader(cases.Calls(cases.draws, 14), 2, **options)

    check_resuming(make, [9, 14, 15])


def test_a_stream_with_workers():
    check_resuming(lambda: data.DataLoader(cases.Shards(), 2, num_workers=2), [10, 16])


def test_a_stream_in_one_process():
    class Shuffled(data.IterableDataset):
        def __iter__(self):
            return ([value] for value in flow.randperm(9).tolist())

    check_resuming(lambda: data.DataLoader(Shuffled(), 2), [2, 5, 8])


@pytest.mark.parametrize(("before", "after"), [(2, 0), (0, 2), (3, 1)])
def test_the_number_of_workers_may_change_and_a_resumed_pass_can_be_saved(before, after):
    def make(workers):
        return data.DataLoader(range(20), None, shuffle=True, num_workers=workers)

    flow.manual_seed(0)
    expected, seen, state = list(make(0)), [], None
    flow.manual_seed(0)
    for workers, count in ((before, 3), (after, 2), (after, 0), (before, None)):
        loader = make(workers)
        if state:
            loader.load_state_dict(state)
        seen += itertools.islice(loader, count)
        state = loader.state_dict()
    assert seen == expected


def test_out_of_order_delivery_misses_nothing():
    first, second = (data.DataLoader(range(30), None, num_workers=3, in_order=False) for _ in "ab")
    seen = list(itertools.islice(first, 11))
    second.load_state_dict(first.state_dict())
    assert sorted(seen + list(second)) == list(range(30))


def test_a_batch_that_was_interrupted_is_not_lost():
    def interrupted(index):
        if index == 1:
            raise KeyboardInterrupt
        return index

    first, second = (data.DataLoader(cases.Calls(f, 3), None) for f in (interrupted, int))
    with pytest.raises(KeyboardInterrupt):
        list(first)
    second.load_state_dict(first.state_dict())
    assert list(second) == [1, 2]


def test_a_state_that_does_not_fit():
    loader = data.DataLoader(range(8), 2, sampler=data.DistributedSampler(range(8), 1, 0))
    next(iter(loader))
    state = loader.state_dict()
    for other, message in (
        (data.DataLoader(range(8), 4), "batch_size"),
        (data.DataLoader([1], 2), "length"),
    ):
        with pytest.raises(ValueError, match=message):
            other.load_state_dict(state)
    for junk in ({}, None, {**state, "format": 2}, {**state, "epoch": {}}):
        with pytest.raises(ValueError, match="not a loader's state"):
            loader.load_state_dict(junk)
    loader.load_state_dict(state)
    loader.sampler.set_epoch(1)
    with pytest.warns(UserWarning, match="set_epoch"):
        list(loader)
