import copy
import os
import pickle
import resource
import signal
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler

import process_cases as cases
import pytest

import oneflow as flow
import oneflow.multiprocessing as mp


def test_sharing_keeps_values_and_views(lib):
    tensor = lib.arange(6.0)
    view = tensor[2:]
    assert not tensor.is_shared()
    assert view.share_memory_() is view and tensor.is_shared()
    address = tensor.data_ptr()
    view[0] = 9
    assert tensor.share_memory_().data_ptr() == address and tensor.tolist() == [0, 1, 9, 3, 4, 5]
    assert lib.empty(0).share_memory_().numel() == 0
    assert not copy.deepcopy(tensor).is_shared()
    assert not pickle.loads(pickle.dumps(tensor)).is_shared()


def test_an_array_made_before_sharing_stays_readable():
    tensor = flow.ones(1 << 16)
    array = tensor.numpy()
    tensor.share_memory_().add_(1)
    flow.zeros(1 << 16)
    assert array.sum() == 1 << 16


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_processes_write_to_one_tensor(method):
    tensor = flow.zeros(2).share_memory_()
    assert mp.start_processes(cases.add_rank, (tensor,), 2, start_method=method) is None
    assert tensor.tolist() == [1, 2]


def test_a_queue_shares_what_it_carries():
    def child(rank, inbox, outbox):
        parameter, view = inbox.get()
        view.add_(1)
        outbox.put((type(parameter), parameter.requires_grad, parameter.sum().item()))
        outbox.put(flow.full((2,), 7))
        inbox.get()

    inbox, outbox, parameter = mp.Queue(), mp.Queue(), flow.nn.Parameter(flow.zeros(3))
    context = mp.start_processes(child, (inbox, outbox), join=False, start_method="fork")
    inbox.put((parameter, parameter.detach()[1:]))
    assert outbox.get(timeout=60) == (flow.nn.Parameter, True, 2)
    assert outbox.get(timeout=60).tolist() == [7, 7] and parameter.tolist() == [0, 1, 1]
    assert not context.join(timeout=0)
    inbox.put(None)
    assert context.join()


def test_a_tensor_whose_sender_has_gone_is_explained():
    queue = mp.SimpleQueue()
    mp.start_processes(lambda rank: queue.put(flow.ones(2)), start_method="fork")
    with pytest.raises(ConnectionError, match="sent it has ended"):
        queue.get()


def test_training_a_shared_module_from_a_child():
    model = flow.nn.Linear(2, 1).share_memory()
    bias = model.bias.item()

    def step(rank):
        model(flow.ones(2)).sum().backward()
        flow.optim.SGD(model.parameters(), lr=1).step()

    mp.start_processes(step, start_method="fork")
    assert model.bias.item() == pytest.approx(bias - 1)


def test_descriptors_are_released_and_their_limit_is_explained():
    before = len(os.listdir("/proc/self/fd"))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before + 20, limits[1]))
    try:
        for _ in range(50):
            flow.ones(1).share_memory_()
        kept = []
        with pytest.raises(OSError, match="ulimit -n"):
            for _ in range(before + 50):
                kept.append(flow.ones(1).share_memory_())
        mp.set_sharing_strategy("file_system")
        assert flow.ones(1).share_memory_().is_shared()
    finally:
        mp.set_sharing_strategy("file_descriptor")
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_meta_and_empty_tensors_travel_by_value():
    sent = [flow.empty(2, device="meta"), flow.empty(0, 3)]
    meta, empty = pickle.loads(ForkingPickler.dumps(sent))
    assert meta.is_meta and empty.shape == (0, 3)


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        ("raise", mp.ProcessRaisedException, r"(?s)in fail.*ValueError: long"),
        ("exit", mp.ProcessExitedException, "exit code 3"),
        ("kill", mp.ProcessExitedException, "SIGKILL"),
    ],
)
def test_one_failure_ends_all(how, kind, message):
    context = mp.start_processes(cases.fail, (how,), 2, join=False, start_method="fork")
    with pytest.raises(kind, match=message) as caught:
        while not context.join():
            pass
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.error_index, error.pid) == (1, context.pids()[1])
    assert not any(process.is_alive() for process in context.processes)


def test_processes_die_with_their_parent(child_environment):
    script = "import oneflow, process_cases as c; oneflow.multiprocessing.spawn(c.sleep, nprocs=2)"
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=child_environment, stdout=subprocess.PIPE) as parent:
        children = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
        try:
            parent.communicate(timeout=60)  # The pipe ends when its last writer has.
        except subprocess.TimeoutExpired:
            for child in children:
                os.kill(child, signal.SIGKILL)
            raise
