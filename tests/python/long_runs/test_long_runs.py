"""What a run of a week relies on: flat memory, Ctrl-C, a clean exit and repeatable results."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = f"""
import os, signal, sys, threading, time
sys.path.append({str(Path(__file__).parent)!r})
import oneflow as flow, soak
from oneflow import distributed as dist, nn
# A shell's background job hands on its deafness to Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
batch = flow.randn(8, 3, 32, 32), flow.randint(4, (8,))
"""


@pytest.fixture
def run(child_environment):
    def run(code, **variables):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
        environment = child_environment | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    return run


@pytest.mark.uninstrumented
@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_memory_stays_flat_when_shapes_vary(run, mode):
    done = run(f"soak.main({mode!r}, 10_000)", OMP_NUM_THREADS="1")
    assert done.returncode == 0, done.stderr
    readings = [[*map(int, line.split())] for line in done.stdout.splitlines()]
    resident, heap, objects = zip(*readings, strict=True)
    # The caches fill in the first half. What they hold varies a little with the shapes.
    assert resident[-1] - resident[4] < 4 << 20, resident
    assert heap[-1] - heap[4] < 1 << 19, heap
    assert objects[-1] - objects[4] < 500, objects


CHAINS = {
    "dlpack": "flow.from_dlpack(x)",
    "numpy": "flow.from_numpy(x.numpy())",
    "views": "x.t()",
    "hooks": "(y := x.detach().requires_grad_(), y.register_hook(lambda _, kept=x: None))[0]",
}


@pytest.mark.parametrize("link", CHAINS)
def test_a_tensor_made_from_the_last_one_at_each_step_can_be_freed(run, link):
    done = run(f"x = flow.ones(1, 1)\nfor _ in range(200_000): x = {CHAINS[link]}\ndel x")
    assert done.returncode == 0, done.stderr


INTERRUPTED = """
def interrupt(call, is_under_way):
    def watch():
        while not is_under_way():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=watch).start()
    try:
        call()
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_ctrl_c_interrupts_backward(run):
    done = run(
        INTERRUPTED
        + """
first, last = (flow.ones(512, 512, requires_grad=True) for _ in range(2))
y, identity = first, flow.eye(512)
for _ in range(300):
    y = y @ identity
loss = (y + last).sum()
interrupt(lambda: loss.backward(retain_graph=True), lambda: last.grad is not None)
print(first.grad)
(first * 2).sum().backward()
print(first.grad.mean().item())
"""
    )
    assert done.stdout.split() == ["interrupted", "None", "2.0"], done.stderr


def test_ctrl_c_interrupts_a_training_graph_before_its_update(run):
    done = run(
        INTERRUPTED
        + """
model = soak.Network()
before, graph = model.head.weight.clone(), soak.stepper("graph", model)
graph.config.set_gradient_accumulation_steps(5000)
def batch(size):
    return flow.ones(1, 3, size, size).expand(5000, -1, -1, -1), flow.zeros(5000).long()
interrupt(lambda: graph(*batch(64)), lambda: model.stem[1].num_batches_tracked.item() > 0)
print(flow.equal(model.head.weight, before), model.stem[1].num_batches_tracked.item() < 5000)
graph(*batch(2))
print(flow.equal(model.head.weight, before))
"""
    )
    assert done.stdout.split() == ["interrupted", "True", "True", "False"], done.stderr


LEFT_ALIVE = {
    "tensors": """
        x = flow.ones(1000, 1000, requires_grad=True)
        x.register_hook(lambda grad: x)
        x.cycle, array, shared = (x * x).sum(), x.detach().numpy(), flow.ones(9).share_memory_()
        sys.modules["os"].kept = flow.from_numpy(array), flow.to_dlpack(shared)
    """,
    "graphs": """
        graph, compiled = soak.stepper("graph", soak.Network()), flow.compile(soak.Network())
        graph.cycle = graph, graph(*batch), flow.no_grad()(compiled)(*batch)
        flow.profiler.profile().start()
    """,
    "threads": """
        def train(mode, started):
            step = soak.stepper(mode, soak.Network())
            while step(*batch) is not None:
                started.set()
        for mode in ("eager", "graph"):
            started = threading.Event()
            threading.Thread(target=train, args=(mode, started), daemon=True).start()
            started.wait()
    """,
    "workers": """
        data = flow.utils.data
        loader = data.DataLoader(data.TensorDataset(*batch), num_workers=2, persistent_workers=True)
        kept = next(unfinished := iter(loader))
    """,
    "a process group": """
        store = dist.TCPStore("127.0.0.1", 0, is_master=True)
        dist.init_process_group("gloo", store=store, rank=0, world_size=1)
        model = nn.parallel.DistributedDataParallel(soak.Network())
        model(*batch).backward()
        work = dist.all_reduce(batch[0], group=dist.new_group([0]), async_op=True)
    """,
}


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(3)", 3)])
@pytest.mark.parametrize("what", LEFT_ALIVE)
def test_exit_is_clean(run, what, ending, status):
    # The pipes stay open, and the test waits, for as long as any child process lives.
    done = run(textwrap.dedent(LEFT_ALIVE[what]) + ending)
    assert (done.returncode, done.stdout, done.stderr) == (status, "", "")


DIGEST = """
    import hashlib
    flow.set_num_threads(int(os.environ["THREADS"]))
    flow.manual_seed(int(os.environ["SEED"]))
    digest, data = hashlib.sha256(), flow.utils.data
    images = data.TensorDataset(flow.randn(48, 3, 32, 32), flow.randint(4, (48,)))
    for mode in ("eager", "graph"):
        model = soak.Network()
        wide = nn.Conv2d(16, 64, 3), nn.Conv2d(64, 64, 3), nn.Conv2d(64, 64, 3, groups=64)
        model.stem.extend([*wide, nn.Conv2d(64, 16, 1)])
        step = soak.stepper(mode, model)
        for each in data.DataLoader(images, 16, shuffle=True, num_workers=2):
            step(*each)
        for value in model.state_dict().values():
            digest.update(value.numpy().tobytes())
    table = nn.Embedding(10, 64)
    table(flow.randint(10, (50_000,))).sin().sum().backward()
    sums = flow.zeros(7).index_add_(0, flow.randint(7, (500_000,)), flow.randn(500_000))
    digest.update(table.weight.grad.numpy().tobytes() + sums.numpy().tobytes())
    print(digest.hexdigest())
"""


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_seed_and_a_thread_count_give_the_same_bits(run, threads):
    runs = [run(DIGEST, THREADS=threads, SEED=seed) for seed in "001"]
    assert not any(done.stderr for done in runs), runs
    assert runs[0].stdout == runs[1].stdout != runs[2].stdout
