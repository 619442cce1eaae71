"""The mock itself. Each program runs in a process of its own."""

import subprocess
import sys
import textwrap

import pytest

MOCK = [sys.executable, "-m", "oneflow.mock_torch"]


@pytest.fixture
def run(child_environment, tmp_path):
    def run(source, *command, status=0, **variables):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        done = subprocess.run(
            command or [sys.executable, "script.py"],
            env=child_environment | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def mocked(run):
    preamble = "import pytest, sys, oneflow, torch\n"
    return lambda source: run(preamble + textwrap.dedent(source), *MOCK, "run", "script.py")


def test_torch_is_oneflow_with_pytorchs_version(mocked):
    mocked("""
        import importlib.metadata, importlib.util
        import torch.nn.functional as F
        from torch.nn import *
        from torch.optim.adamw import AdamW
        from torch.utils.data import DataLoader
        assert torch.__package__ == "oneflow" and torch.Tensor is oneflow.Tensor
        assert Linear is oneflow.nn.Linear is vars(torch.nn)["Linear"]
        assert F.relu is oneflow.nn.functional.relu
        assert importlib.metadata.version("torch") == str(torch.__version__) == "2.14.1+oneflow"
        assert "2.9" < torch.__version__ < (2, 15) and oneflow.__version__ == "0.1.0"
        assert importlib.util.find_spec("torch.nn") and not importlib.util.find_spec("torch.none")
        assert (str(torch.half), repr(torch.ones(2).shape)) == ("torch.float16", "torch.Size([2])")
        assert not hasattr(torch, "none") and not hasattr(oneflow, "fx")
        import torch.autograd.gradcheck
        assert torch.autograd.gradcheck is oneflow.autograd.gradcheck
        assert "libtorch" not in open("/proc/self/maps").read()
    """)


def test_assignments_reach_oneflow(mocked):
    mocked("""
        torch.backends.cudnn.benchmark = True
        assert oneflow.backends.cudnn.benchmark
        oneflow.backends.cudnn.benchmark = False
        assert not torch.backends.cudnn.benchmark
        calls = []
        torch.nn.init.uniform_ = lambda *args, **kwargs: calls.append(args)
        torch.nn.Linear(2, 2)
        assert len(calls) == 2
    """)


def test_what_is_absent_imports_and_raises_when_used(mocked):
    mocked("""
        import typing
        from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
        from torch.fx.passes.infra import pass_base
        class Mine(torch.fx.Tracer):
            node: typing.Optional[torch.fx.Node] | torch.fx.Graph
        assert not isinstance(torch.nn.ReLU(), FSDP)
        uses = [
            Mine,
            lambda: FSDP(torch.nn.ReLU()),
            lambda: torch.onnx.export(),
            lambda: torch.jit.trace(abs, 1),
            lambda: torch.ops.aten.add.Tensor(1, 2),
            lambda: bool(torch._dynamo.config.suppress_errors),
        ]
        for use in uses:
            with pytest.raises(NotImplementedError, match="OneFlow does not have"):
                use()
        with pytest.raises(TypeError, match="dtype"):
            torch.zeros(1, dtype=torch.float8_e4m3fn)
        with pytest.raises(OSError):
            torch.ops.load_library("libextension.so")
    """)


def test_hints_leave_functions_as_they_are(mocked):
    mocked("""
        for hint in (
            torch.jit.script, torch.jit.unused, torch.jit.ignore, torch.jit.ignore(drop=True),
            torch.fx.wrap, torch._dynamo.disable, torch.compiler.disable(recursive=False),
            torch.compiler.allow_in_graph, torch.library.register_fake("some::op"),
        ):
            assert hint(abs) is abs
        graph = torch.nn.Graph.trace(lambda x: x + torch.compiler.is_compiling())
        assert graph(torch.zeros(())) == 1 and not torch.compiler.is_compiling()
    """)


def test_custom_ops_run_with_their_gradients(mocked):
    mocked("""
        @torch.library.custom_op("mine::scale", mutates_args=())
        def scale(x, *, factor=3.0):
            return torch.from_numpy(x.numpy() * factor)
        def remember(ctx, inputs, keyword_only_inputs, output):
            ctx.factor = keyword_only_inputs["factor"]
        backward = lambda ctx, grad: grad * ctx.factor
        torch.library.register_autograd("mine::scale", backward, setup_context=remember)
        x = torch.ones(2, requires_grad=True)
        (torch.ops.mine.scale(x) + scale(x, factor=2.0)).sum().backward()
        assert x.grad.tolist() == [5, 5]
    """)


def test_pytorch_and_the_mock_take_turns(run):
    run("""
        import importlib.metadata, oneflow, oneflow.mock_torch as mock
        import torch, torch.nn as nn
        real = [torch]
        with mock.enable():
            assert torch.__package__ == "oneflow" and nn.Linear is oneflow.nn.Linear
            with mock.disable():
                assert torch is real[0] and str(oneflow.int8) == "oneflow.int8"
                assert "oneflow" not in importlib.metadata.version("torch")
            from torch.optim import SGD
            assert torch is not real[0] and SGD is oneflow.optim.SGD
        assert torch is real[0] and isinstance(nn.ReLU()(torch.ones(1)), torch.Tensor)
    """)


def test_lazy_placeholders_and_other_packages(run):
    done = run("""
        import json, pytest, oneflow.mock_torch as mock
        with mock.enable(lazy=True, verbose=True, extra_dict={"simplejson": "json"}):
            import torch.none.other, simplejson.decoder
            assert simplejson.decoder.JSONDecoder is json.JSONDecoder
            made = torch.nn.Unknown(1).method()
            assert isinstance(made, mock.DummyModule) and not made
            assert not hasattr(torch.nn, "Unknown")
            with pytest.raises(RuntimeError), made:
                pass
        with mock.enable(), pytest.raises(ModuleNotFoundError):
            import torch.none
    """)
    assert "torch.nn.Unknown is a placeholder" in done.stderr


def test_a_variable_turns_it_off(run):
    source = "import oneflow.mock_torch as mock; mock.enable(); assert not mock.is_enabled()"
    run(source, ONEFLOW_DISABLE_MOCK_TORCH="Yes")


SPAWNING = """
    import sys, torch
    if __name__ == "__main__":
        assert torch.__package__ == "oneflow"
        rows = torch.utils.data.TensorDataset(torch.arange(4))
        options = {"num_workers": 1, "multiprocessing_context": "spawn"}
        loader = torch.utils.data.DataLoader(rows, 4, **options)
        print([batch.tolist() for batch, in loader], sys.argv[1:])
        sys.exit(3)
    assert torch.__package__ == "oneflow"
"""


@pytest.mark.parametrize("script", [["script.py"], ["-m", "script"]])
def test_run_passes_arguments_status_and_the_mock_on(run, script):
    done = run(SPAWNING, *MOCK, "run", *script, "--lazy", "-m", status=3)
    assert done.stdout == "[[0, 1, 2, 3]] ['--lazy', '-m']\n"


def test_the_shell_commands(run):
    mock = " ".join(MOCK)
    version = f"{sys.executable} -c 'import importlib.metadata as m; print(m.version(\"torch\"))'"
    steps = (
        f"eval $({mock}); {sys.executable} script.py; {version}; eval $({mock} disable); {version}"
    )
    lines = run(SPAWNING, "bash", "-c", steps).stdout.splitlines()
    assert lines[:2] == ["[[0, 1, 2, 3]] []", "2.14.1+oneflow"] and "oneflow" not in lines[2]
    assert "no file" in run("", *MOCK, "run", "none.py", status=2).stderr
