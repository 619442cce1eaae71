"""Two network namespaces with a link between them, as two machines."""

import shutil
import subprocess

import numpy as np
import pytest
from test_ddp import Plain, train

import oneflow as flow

ADDRESSES = ("192.0.2.1", "192.0.2.2")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        pytest.skip(f"cannot set up network namespaces here: {done.stderr.strip()}")


@pytest.fixture
def machines(scripts):
    """For each, the words that run a command there. Nothing else can be reached from them."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs unshare, nsenter and ip")
    unshare, entries = ["unshare", "--user", "--map-root-user", "--net"], []
    run(*unshare, "true")
    for _ in ADDRESSES:
        holder = scripts.start([*unshare, "sh", "-c", "echo ready; exec cat"])
        holder.await_output("ready")
        entries.append(f"nsenter -t {holder.pid} --user --net --preserve-credentials".split())
        unshare = [*entries[0], "unshare", "--net"]
    run(*entries[0], *f"ip link add name wire type veth peer name wire netns {holder.pid}".split())
    for entry, address in zip(entries, ADDRESSES, strict=True):
        for setting in (f"address add {address}/24 dev wire", "link set wire up", "link set lo up"):
            run(*entry, "ip", *setting.split())
    return entries


def launch(scripts, machines, ranks_each, code, **variables):
    flags = f"--nnodes 2 --nproc_per_node {ranks_each} --master_addr {ADDRESSES[0]} --node_rank"
    return [
        scripts.launch(f"{flags} {node}", code, within, ONEFLOW_JOB_TOKEN="shared", **variables)
        for node, within in enumerate(machines)
    ]


def test_two_machines_reach_the_weights_of_one_process(scripts, machines, tmp_path):
    code = f"""
        from test_ddp import Plain, train
        flow.save(train(Plain, parallel=True), f"{tmp_path}/{{rank}}.pt")
        # Its own, and that of the other rank on its machine.
        assert open("/proc/self/maps").read().count("oneflow-inbox") == 2
    """
    for launcher in launch(scripts, machines, 2, code):
        launcher.ends_with(0)
    expected = train(Plain)
    for rank in range(4):
        for name, value in flow.load(tmp_path / f"{rank}.pt").items():
            np.testing.assert_allclose(value, expected[name], rtol=0, atol=1e-12)


def test_a_cut_link_is_an_error_on_both(scripts, machines):
    code = """
        dist.init_process_group(timeout=timedelta(seconds=60))
        group = dist.new_group(timeout=timedelta(seconds=2))
        model = nn.parallel.DistributedDataParallel(nn.Linear(999, 999), process_group=group)
        for step in range(10**9):
            model(flow.ones(999)).sum().backward()
            say("training") if step == 2 else None
    """
    launchers = launch(scripts, machines, 1, code, ONEFLOW_DIST_TIMEOUT=5)
    for launcher in launchers:
        launcher.await_output("training")
    subprocess.run([*machines[1], "ip", "link", "set", "wire", "down"], check=True)
    for rank, launcher in enumerate(launchers):
        expected = f"rank {rank} gave up after 2 s of waiting for rank {1 - rank} in Distributed"
        launcher.ends_with(1, expected)
