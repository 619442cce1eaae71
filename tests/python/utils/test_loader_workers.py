import collections
import copy
import errno
import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time

import loader_cases as cases
import numpy as np
import pytest
import torch
from loader_cases import Calls, is_in_shared_memory, is_running, shared_mappings, wait_until

import oneflow as flow
from oneflow import _shared_memory
from oneflow.utils.data import DataLoader, TensorDataset, default_collate, get_worker_info


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    """With the collector off, so that a reference cycle counts as a leak."""

    def resources():
        return set(multiprocessing.active_children()), len(shared_mappings())

    gc.collect()
    before = resources()
    gc.disable()
    try:
        yield
        assert resources() == before
    finally:
        gc.enable()


def rows(loader):
    return [[column.tolist() for column in batch] for batch in loader]


def check_images(batches):
    for images, labels in batches:
        assert flow.equal(images, labels.view(-1, 1, 1).float().expand_as(images))


@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_workers_give_what_one_process_gives(context):
    dataset = TensorDataset(flow.randn(300, 4096), flow.arange(300))

    def epoch(**options):
        flow.manual_seed(0)
        return list(DataLoader(dataset, 64, shuffle=True, **options))

    ours = epoch(num_workers=2, multiprocessing_context=context)
    for batch, expected in zip(ours, epoch(), strict=True):
        assert all(map(flow.equal, batch, expected))
    assert dataset.tensors[0].is_shared() == (context != "fork")


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("options", [{"batch_size": 2}, {"batch_size": 2, "drop_last": True}, {}])
def test_a_stream_is_interleaved_as_in_pytorch(options):
    def load(lib):
        class Stream(lib.utils.data.IterableDataset):
            def __iter__(self):
                worker = lib.utils.data.get_worker_info().id
                return iter(range(10 * worker, 10 * worker + (5, 0, 9)[worker]))

        loader = lib.utils.data.DataLoader(Stream(), num_workers=3, **options)
        return [batch.tolist() for batch in loader]

    assert load(flow) == load(torch)


@pytest.mark.parametrize("persistent", [False, True])
def test_every_generator_differs_by_worker_and_epoch_and_follows_the_seed(persistent):
    def two_epochs():
        flow.manual_seed(11)
        loader = DataLoader(Calls(cases.draws, 4), 2, num_workers=2, persistent_workers=persistent)
        batches = rows(loader) + rows(loader)
        return [value for batch in batches for column in batch[1:] for value in column]

    np.random.seed(0)
    values = two_epochs()
    assert len(set(values)) == len(values) == 24
    assert two_epochs() == values


def test_worker_info_and_init():
    def init(worker):
        get_worker_info().dataset.initialized_by = worker
        random.seed(5)

    def sample(index):
        info = get_worker_info()
        facts = info.id, info.num_workers, info.dataset.initialized_by, flow.get_num_threads()
        return facts, info.seed == flow.initial_seed(), random.random()

    first = random.Random(5).random()
    loader = DataLoader(Calls(sample, 2), None, num_workers=2, worker_init_fn=init)
    assert list(loader) == [[[worker, 2, worker, 1], True, first] for worker in (0, 1)]
    assert get_worker_info() is None


def test_persistent_workers_stay_and_drop_what_was_abandoned():
    dataset = Calls(lambda index: (*cases.image(index), os.getpid()), 12)
    loader = DataLoader(dataset, 2, num_workers=2, persistent_workers=True)
    abandoned, pids = iter(loader), set()
    next(abandoned)
    for _ in range(3):
        next(iter(loader))
        batches = list(loader)
        check_images(batch[:2] for batch in batches)
        assert flow.cat([batch[1] for batch in batches]).tolist() == list(range(12))
        pids.update(batch[2][0].item() for batch in batches)
    assert len(pids) == 2
    assert [batch[1][0].item() for batch in abandoned] == [2, 4, 6, 8, 10]
    assert copy.copy(loader)._workers is None


def test_an_index_that_is_a_view_travels_alone():
    dataset = Calls(lambda index: (int(index), index.untyped_storage().nbytes()))
    loader = DataLoader(dataset, None, sampler=flow.arange(1000)[:2], num_workers=1)
    assert list(loader) == [[0, 8], [1, 8]]


def test_prefetching_is_bounded():
    drawn = []
    sampler = (drawn.append(index) or index for index in range(100))
    batches = iter(DataLoader(range(100), sampler=sampler, num_workers=2, prefetch_factor=3))
    assert len(drawn) == 6
    next(batches)
    assert len(drawn) == 7


def test_out_of_order_delivery_passes_a_slow_batch():
    released = multiprocessing.Event()
    dataset = Calls(lambda index: index if index or released.wait(60) else None)
    batches = iter(DataLoader(dataset, None, num_workers=2, prefetch_factor=1, in_order=False))
    assert [next(batches) for _ in range(7)] == [1, 2, 3, 4, 5, 6, 7]
    released.set()
    assert list(batches) == [0]


def test_slots_are_reused_and_kept_labels_hold_none():
    loader = DataLoader(Calls(cases.image, 200), 4, num_workers=1)
    before, addresses, kept = len(shared_mappings()), set(), []
    for images, labels in loader:
        check_images([(images, labels)])
        assert is_in_shared_memory(images)
        addresses.add(images.data_ptr())
        kept.append(labels)
    del images
    assert len(addresses) <= 4 and len(shared_mappings()) == before


@pytest.mark.parametrize("has_memfd", [True, False])
def test_collation_is_straight_into_the_slot(monkeypatch, has_memfd):
    if not has_memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)

    def collate(samples):
        return is_in_shared_memory(default_collate(samples)[0])

    assert all(DataLoader(Calls(cases.image), 2, num_workers=1, collate_fn=collate))


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[:, :], flow.Tensor.numpy])
def test_a_batch_that_is_kept_is_never_overwritten(keep):
    before = len(shared_mappings())
    loader = DataLoader(Calls(cases.image, 100), 2, num_workers=1)
    kept = [(keep(images), labels) for images, labels in loader]
    check_images((flow.as_tensor(images), labels) for images, labels in kept)
    assert len(shared_mappings()) - before <= 4


def test_nor_is_one_that_the_worker_keeps():
    kept = []

    def collate(samples):
        kept.append(default_collate(samples))
        check_images(kept)
        return kept[-1]

    check_images(DataLoader(Calls(cases.image, 40), 2, num_workers=1, collate_fn=collate))


def test_nor_one_that_a_fork_has():
    batches, done = iter(DataLoader(Calls(cases.image, 40), 2, num_workers=1)), os.pipe()
    batch = next(batches)
    child = os.fork()
    if child == 0:
        os.read(done[0], 1)
        os._exit(batch[0].max().item() != 1)
    del batch
    check_images(batches)
    os.write(done[1], b".")
    assert os.waitpid(child, 0)[1] == 0


Pair = collections.namedtuple("Pair", "x y")


def test_batches_of_any_form_and_of_changing_size():
    table = flow.arange(1 << 20).view(1024, 1024)

    def sample(index):
        size = 40 * (index * 7 % 10)
        tagged = flow.nn.Parameter(flow.full((size, size), 1.0 + index))
        tagged.tag = index
        views = [table[index], table[:size, ::2], table[:size].t(), table[0, :1].expand(size, 99)]
        rest = flow.ones(size, 99, dtype=flow.bfloat16), flow.empty(2, device="meta").shape
        return {"pair": Pair(tagged, "text" * size * 200), "views": views, "rest": rest}

    for index, batch in enumerate(DataLoader(Calls(sample, 20), None, num_workers=1)):
        expected, (tagged, text) = sample(index), batch["pair"]
        assert type(tagged) is flow.nn.Parameter and tagged.requires_grad and tagged.tag == index
        assert flow.equal(tagged, expected["pair"].x) and text == expected["pair"].y
        assert all(map(flow.equal, batch["views"], expected["views"]))
        assert batch["views"][0].untyped_storage().nbytes() == 8192
        assert flow.equal(batch["rest"][0], expected["rest"][0])


def test_without_shared_memory_batches_go_through_the_socket(monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(_shared_memory.os, "posix_fallocate", full)
    # The tasks overfill a socket too, so each side sends while the other does.
    indices = [[index] * 20 + [None] * 300_000 for index in range(6)]
    dataset = Calls(cases.image)
    dataset.__getitems__ = lambda indices: list(map(cases.image, indices[:20]))
    batches = list(DataLoader(dataset, batch_sampler=indices, num_workers=2))
    check_images(batches)
    assert len(batches) == 6 and not is_in_shared_memory(batches[0][0])


class Fussy(Exception):
    def __init__(self, first, second):
        super().__init__(first, second)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (KeyError("k"), KeyError),
        (OSError(2, "gone"), FileNotFoundError),
        (Fussy(1, 2), RuntimeError),
    ],
)
def test_an_exception_arrives_with_its_traceback_and_the_pass_goes_on(error, kind):
    def broken_sample(index):
        if index == 1:
            raise error
        return index

    batches = iter(DataLoader(Calls(broken_sample, 4), None, num_workers=2))
    assert next(batches) == 0
    with pytest.raises(kind, match=r"(?s)worker 1\.\nTraceback.*in broken_sample"):
        next(batches)
    assert list(batches) == [2, 3]


@pytest.mark.parametrize("dataset", [range(4), cases.Shards()])
def test_a_failing_init_is_reported_and_the_pass_ends(dataset):
    batches = iter(DataLoader(dataset, num_workers=1, worker_init_fn=lambda worker: 1 / 0))
    with pytest.raises(ZeroDivisionError, match="worker 0"):
        next(batches)
    for _ in range(4):
        try:
            next(batches)
        except ZeroDivisionError:
            continue
        except StopIteration:
            return
    pytest.fail("the pass did not end")


def test_a_batch_that_cannot_be_pickled_is_reported():
    with pytest.raises(TypeError, match="(?s)worker 0.*lock"):
        list(DataLoader(Calls(lambda index: threading.Lock()), None, num_workers=1))


@pytest.mark.parametrize(
    ("sample", "message"),
    [(cases.dies_at_5, "worker 1 .* killed by SIGKILL"), (sys.exit, "exited unexpectedly")],
)
def test_a_dead_worker_raises_and_the_others_are_stopped(sample, message):
    batches = iter(DataLoader(Calls(sample, 50), num_workers=2))
    with pytest.raises(RuntimeError, match=message):
        list(batches)
    assert not multiprocessing.active_children()


def test_after_a_timeout_the_pass_can_go_on(tmp_path):
    def sample(index):
        if index == 2 and not (tmp_path / "awake").exists():
            time.sleep(600)
        return index

    loader = DataLoader(Calls(sample, 5), None, num_workers=2)
    batches = iter(loader)
    assert [next(batches), next(batches)] == [0, 1]
    batches._pool._timeout = 0.05  # Only now, as a busy machine may be slow to start workers.
    with pytest.raises(RuntimeError, match="timed out after 0.05 seconds"):
        next(batches)
    (tmp_path / "awake").touch()
    assert list(batches) == [2, 3, 4]
    with pytest.raises(RuntimeError, match="timed out"):
        list(DataLoader(Calls(lambda index: time.sleep(600)), num_workers=1, timeout=0.05))


def test_breaking_out_stops_the_workers():
    for batch in DataLoader(Calls(cases.pid, 100), None, num_workers=2):
        assert is_running(batch)
        break
    assert not is_running(batch)


def test_workers_outlive_the_thread_that_started_them():
    made = []
    thread = threading.Thread(
        target=lambda: made.append(iter(DataLoader(range(20), num_workers=1)))
    )
    thread.start()
    thread.join()
    assert len(list(made[0])) == 20


def test_forking_after_threaded_kernels():
    layer, images = flow.nn.Conv2d(16, 16, 3).requires_grad_(False), flow.randn(4, 16, 32, 32)

    def work(index):
        return layer(images).sum() + (images.view(256, -1) @ images.view(256, -1).t()).mean()

    expected = work(0).item()
    results = [each.item() for each in DataLoader(Calls(work, 2), num_workers=2, timeout=60)]
    assert results == pytest.approx([expected] * 2, rel=1e-3, abs=0.1)


STUCK = """
import os, re, sys
from oneflow.utils.data import DataLoader

class Stuck:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        os.write(1, b"%d\\n" % os.getpid())
        re.match("(a*)*b", "a" * 99)  # Never returns.

if __name__ == "__main__":
    list(DataLoader(Stuck(), num_workers=2, multiprocessing_context=sys.argv[1]))
"""


@pytest.mark.parametrize(
    ("context", "number"),
    [("fork", signal.SIGINT), ("fork", signal.SIGKILL), ("spawn", signal.SIGKILL)],
)
def test_stuck_workers_end_with_their_parent(tmp_path, child_environment, context, number):
    (tmp_path / "main.py").write_text(STUCK)
    with subprocess.Popen(
        [sys.executable, tmp_path / "main.py", context],
        env=child_environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        try:
            (os.killpg if number == signal.SIGINT else os.kill)(parent.pid, number)
            wait_until(lambda: not any(map(is_running, workers)))
        finally:
            for worker in filter(is_running, workers):
                os.kill(worker, signal.SIGKILL)
        assert parent.stderr.read().count(b"Traceback") == (number == signal.SIGINT)


def test_a_spawned_worker_that_cannot_start_is_reported(tmp_path, child_environment):
    (tmp_path / "main.py").write_text(
        "from oneflow.utils.data import DataLoader\n"
        "list(DataLoader(['x' * 10**6], num_workers=1, multiprocessing_context='spawn'))\n"
    )
    command = [sys.executable, tmp_path / "main.py"]
    done = subprocess.run(command, env=child_environment, capture_output=True, timeout=120)
    assert b"__main__" in done.stderr and b"exited unexpectedly" in done.stderr


@pytest.mark.cuda
def test_workers_beside_a_gpu_give_pinned_batches():
    flow.ones(1, device="cuda")
    for images, labels in DataLoader(Calls(cases.image), 2, num_workers=1, pin_memory=True):
        assert images.is_pinned() and labels.is_pinned()
        check_images([(images.cuda(), labels.cuda())])
