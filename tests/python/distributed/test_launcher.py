"""The launcher, and other programs that start ranks."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from ranks import environment, free_port
from scripts import LAUNCH, eventually, is_alive, python

import oneflow as flow
from oneflow.distributed._launcher.options import parse

PLACE = """
    dist.all_reduce(x := flow.tensor(rank + 1))
    say("place", rank, flow.env.get_world_size(), flow.env.get_local_rank(),
        flow.env.get_node_size(), x.item())
"""
# Each rank starts a process too.
WITH_CHILDREN = """
    say("pids", os.getpid(), subprocess.Popen(["sleep", "600"]).pid)
    dist.barrier()
"""


def places(output):
    return sorted(re.findall(r"^place (.*)", output, re.M))


def assert_none_left(output, count):
    pids = " ".join(re.findall(r"^pids (.*)", output, re.M)).split()
    assert len(pids) == count, output
    eventually(lambda: not any(map(is_alive, pids)), lambda: f"some of {pids} are left")


def test_ranks_get_their_places_and_arguments(scripts, tmp_path):
    (tmp_path / "show.py").write_text(
        "import os, sys\n"
        "names = 'RANK LOCAL_RANK WORLD_SIZE MASTER_ADDR OMP_NUM_THREADS'.split()\n"
        "print(*(os.environ[name] for name in names), *sys.argv[1:])\n"
    )
    variables = environment()
    del variables["OMP_NUM_THREADS"]
    flags = ["--standalone", "--nproc-per-node=2", "--redirect_stdout_and_stderr"]
    for logs, script in (("a", ["show.py"]), ("b", ["-m", "show"])):
        command = [*LAUNCH, *flags, "--logdir", logs, *script, "--nnodes", "x"]
        assert scripts.start(command, variables, cwd=tmp_path).ends_with(0) == ""
        for rank in (0, 1):
            log = tmp_path / logs / f"local_rank_{rank}" / "stdout"
            assert log.read_text() == f"{rank} {rank} 2 127.0.0.1 1 --nnodes x\n"


@pytest.mark.parametrize("numbered", [True, False])
def test_two_launchers_make_one_job(scripts, numbered):
    endpoint = f"--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:{scripts.port}"
    flags = [f"--node_rank {node}" if numbered else endpoint for node in (1, 0)]
    launchers = [scripts.launch(f"--nnodes 2 --nproc_per_node 2 {each}", PLACE) for each in flags]
    output = "".join(launcher.ends_with(0) for launcher in launchers)
    assert places(output) == [f"{rank} 4 {rank % 2} 2 10" for rank in range(4)]


def test_a_machine_that_never_comes_is_named(scripts):
    launcher = scripts.launch("--nnodes 3", "pass", ONEFLOW_DIST_TIMEOUT=0.5)
    launcher.ends_with(1, "gave up after 0.5 s of waiting for the machines [1, 2]")


@pytest.mark.parametrize(
    ("end", "status", "first_words"),
    [
        ("raise KeyError('no such sample')", 1, "KeyError: 'no such sample'"),
        pytest.param(
            "os.kill(os.getpid(), signal.SIGSEGV)",
            139,
            "Segmentation fault",
            marks=pytest.mark.uninstrumented,
        ),
    ],
    ids=["raises", "crashes"],
)
def test_a_failure_ends_the_job_and_is_shown_first(scripts, end, status, first_words):
    code = f"""{WITH_CHILDREN}
    if rank == 1:
        time.sleep(0.2)
        {end}
    if rank == 2:
        signal.signal(signal.SIGTERM, signal.SIG_IGN if {status} == 1 else signal.SIG_DFL)
        time.sleep(600)
    dist.barrier()
    """
    output = scripts.launch("--nproc_per_node 3", code).ends_with(status)
    assert output.index(first_words) < output.index("DistBackendError"), output
    assert "the job has failed, first because rank 1 (process" in output.splitlines()[-1]
    assert_none_left(output, 6)


def test_a_failure_ends_the_other_machine(scripts):
    code = f"{WITH_CHILDREN}\n    sys.exit(7) if rank else time.sleep(600)"
    first, second = (scripts.launch(f"--nnodes 2 --node_rank {node}", code) for node in (0, 1))
    second.ends_with(7)
    assert_none_left(first.ends_with(1, "because rank 1", "exited with status 7"), 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_launcher_leaves_no_rank(scripts, number):
    start = "\n    say('pids', os.getpid())" if number == signal.SIGKILL else WITH_CHILDREN
    code = f"{start}\n    say('waiting')\n    dist.barrier() if rank else time.sleep(600)"
    launcher = scripts.launch("--nproc_per_node 2", code)
    launcher.await_output("waiting\n", 2)
    launcher.popen.send_signal(number)
    if number == signal.SIGKILL:
        assert_none_left(launcher.ends_with(-number), 2)
    else:
        assert_none_left(launcher.ends_with(128 + number, f"stopped by {number.name}"), 4)


@pytest.mark.parametrize(("machines", "restarts", "status"), [(1, 1, 1), (2, 2, 0)])
def test_max_restarts(scripts, machines, restarts, status):
    code = f"""
    dist.barrier()
    assert rank == 0 or os.environ["TORCHELASTIC_RESTART_COUNT"] == "2"
    {PLACE}"""
    flags = f"--nnodes {machines} --nproc_per_node {2 // machines} --max_restarts {restarts}"
    launchers = [scripts.launch(f"{flags} --node_rank {node}", code) for node in range(machines)]
    for launcher in launchers:
        output = launcher.ends_with(status)
        assert output.count("starting again") == restarts
        assert len(places(output)) == (status == 0)


def test_one_machine_listens_on_loopback_only(scripts):
    if not shutil.which("ss"):
        pytest.skip("needs ss, of iproute2")
    code = "dist.barrier(); say('pids', os.getpid()); sys.stdin.read()"
    launcher = scripts.launch("--nproc_per_node 2", code)
    launcher.await_output("pids", 2)
    pids = [launcher.pid, *re.findall(r"pids (\d+)", launcher.output)]
    lines = subprocess.run(["ss", "-Htanp"], capture_output=True, text=True, check=True).stdout
    ours = [line.split() for line in lines.splitlines() if any(f"pid={p}," in line for p in pids)]
    assert ["LISTEN", f"127.0.0.1:{scripts.port}"] in [[line[0], line[3]] for line in ours]
    assert len(ours) >= 7 and all(line[3].startswith("127.0.0.1:") for line in ours), ours
    launcher.go_on()
    launcher.ends_with(0)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--nproc_per_node 0", "expected 1 to"),
        ("--nnodes 1:4", "cannot be a range"),
        ("--nnodes 2 --node_rank 2", "must be below --nnodes"),
        ("--nnodes 2 --standalone", "need a fixed port"),
        ("--rdzv_endpoint host:port", "must be HOST[:PORT]"),
        ("-m --no_python", "exclude each other"),
        ("absent.py", "there is no script 'absent.py'"),
    ],
)
def test_bad_flags(flags, expected, capsys):
    with pytest.raises(SystemExit):
        parse([*flags.split(), __file__])
    assert expected in capsys.readouterr().err


def test_slurms_variables(scripts):
    # The port follows from the numbers of the job and the step.
    port = next(port for port in range(20001, 29000, 16) if free_port(port))
    step = {"JOB_ID": (port - 20001) // 16, "STEP_ID": 0, "STEP_NUM_TASKS": 3}
    step |= {"STEP_NUM_NODES": 2, "STEP_NODELIST": "127.0.0.[1-2]"}
    processes = []
    for rank in range(3):
        task = step | {"PROCID": rank, "LOCALID": rank % 2}
        variables = environment(**{f"SLURM_{name}": value for name, value in task.items()})
        processes.append(scripts.start(python(PLACE), variables))
    output = "".join(process.ends_with(0) for process in processes)
    assert places(output) == [f"{rank} 3 {rank % 2} 2 6" for rank in range(3)]

    # A batch script is one process, however many tasks it has been allotted.
    batch = environment(SLURM_JOB_ID=1, SLURM_PROCID=0, SLURM_NTASKS=4)
    assert places(scripts.start(python(PLACE), batch).ends_with(0)) == ["0 1 0 1 1"]


def test_mpirun(scripts):
    if not shutil.which("mpirun"):
        pytest.skip("needs Open MPI's mpirun")
    command, variables = python(PLACE), environment(MASTER_PORT=scripts.port)
    with tempfile.TemporaryDirectory() as folder:
        user = {}
        if os.geteuid() == 0:
            # mpirun is not to be run by root, whose Python and checkout others may not read.
            command[0] = f"/usr/bin/python3.{sys.version_info.minor}"
            if not os.path.exists(command[0]):
                pytest.skip(f"as root, this needs {command[0]} to run mpirun as another user")
            shutil.copytree(Path(flow.__file__).parent, Path(folder, "oneflow"))
            shutil.chown(folder, "nobody")
            user = {"user": "nobody"}
            variables |= {"PYTHONPATH": folder, "HOME": folder, "PATH": os.defpath}
        flags = ["-np", 3, "--host", "localhost:3", "--mca", "oob_tcp_if_include", "lo"]
        mpirun = scripts.start(["mpirun", *flags, *command], variables, cwd=folder, **user)
        assert places(mpirun.ends_with(0)) == [f"{rank} 3 {rank} 1 6" for rank in range(3)]
